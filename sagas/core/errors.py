"""The errors that the library raises to its callers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sagas.reports.models import Reason, Review


class SagaError(Exception):
    """The base of every error that the library raises."""


class Conflict(SagaError):
    """Someone else decided first, or a start key was reused with another input."""

    keys: Sequence[str] = ()
    """From `start_many`: each key that had already started a run with another saga or input."""


class Refused(SagaError):
    """The run's state does not allow this. Nothing was changed."""


class NotFound(SagaError):
    """There is no such run, step or approval request."""


class InvalidPlan(SagaError):
    """A declaration or a plan is wrong. Nothing has run."""

    review: "Review | None" = None
    """If it was an agent's proposal, all that was found wrong with it."""


class InvalidInput(SagaError):
    """A value that the caller gave is wrong. Nothing was stored."""


class StoreUnavailable(SagaError):
    """The store did not answer. A change that was being sent may have been recorded."""


class StoreRefusal(StoreUnavailable):
    """The store answered with a refusal, and trying again at once would not help."""


class NotDurable(StoreRefusal):
    """Redis is not known to persist its writes, so no run starts and no call is claimed."""


class StoreFull(StoreRefusal):
    """Redis has no room for a new run beside the unfinished ones."""


class WaitTimeout(SagaError, TimeoutError):
    """The time to wait for a run has passed. The run itself goes on."""


class _StepError(SagaError):
    def __init__(self, message: str, step_id: str = "", reason: "Reason | None" = None) -> None:
        super().__init__(message)
        self.step_id, self.reason = step_id, reason


class StepFailed(_StepError):
    """A session's step failed, and left no effect. The session is still open.

    Attributes:
        step_id: The id of the step.
        reason: Why it failed, as a report would give it.
    """


class Pending(_StepError):
    """A session's step has no outcome yet: it is unknown, unapproved or still under way.

    Attributes:
        step_id: The id of the step.
        reason: Why the session waits for a person, if it does.
    """
