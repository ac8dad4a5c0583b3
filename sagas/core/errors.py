"""The errors that the library raises to its callers."""


class SagaError(Exception):
    """The base of every error that the library raises."""


class Conflict(SagaError):
    """Someone else decided first, or a start key was reused with another input."""


class Refused(SagaError):
    """The run's state does not allow this. Nothing was changed."""


class NotFound(SagaError):
    """There is no such run, step or approval request."""


class InvalidPlan(SagaError):
    """A declaration or a plan is wrong. Nothing has run."""


class InvalidInput(SagaError):
    """A value that the caller gave is wrong. Nothing was stored."""


class StoreUnavailable(SagaError):
    """The store did not answer. A change that was being sent may have been recorded."""


class WaitTimeout(SagaError, TimeoutError):
    """The wait ran out. The run goes on."""
