"""Why a run has stopped or unwound, in one sentence."""

from sagas.core.enums import ReasonCode
from sagas.core.ids import call_name
from sagas.core.notes import plain
from sagas.core.state import Cause
from sagas.reports.models import Reason

_SENTENCES = {
    ReasonCode.STEP_FAILED: "{call} failed",
    ReasonCode.INVALID_ARGUMENTS: "the arguments of {call} are not valid",
    ReasonCode.APPROVAL_DENIED: "approval for {call} was denied",
    ReasonCode.APPROVAL_EXPIRED: "the request to approve {call} expired",
    ReasonCode.CANCELLED: "the run was cancelled",
    ReasonCode.DEADLINE_PASSED: "the run's deadline passed",
    ReasonCode.UNKNOWN_OUTCOME: "the outcome of {call} is unknown",
    ReasonCode.HUNG: "{call} is still running after twice its timeout",
    ReasonCode.LATE_REPORT: "a late report on {call} contradicts what the run has done since",
    ReasonCode.COMPENSATION_FAILED: "{call} failed, so the step's effect was not taken back",
    ReasonCode.INVALID_OUTPUT: "{call} returned, but its output can't be kept",
    ReasonCode.INVALID_RECORD: "recorded data does not fit the code of {call}",
    ReasonCode.STEP_MISSING: "no worker has {call} as the plan declares it",
    ReasonCode.ABANDONED: "the run was abandoned",
    ReasonCode.UNDO_REQUESTED: "an undo was asked for",
    ReasonCode.IDLE: "the session was idle for too long",
    ReasonCode.REQUIREMENT_FAILED: "a requirement was not met",
    ReasonCode.TOO_MANY_STEPS: "{call} is too long",
    ReasonCode.SIGNAL_TIMEOUT: "{call} got no signal in time",
    ReasonCode.LOCK_TIMEOUT: "the run did not get its locks, or its turn, in time",
    ReasonCode.START_CONFLICT: (
        "a start from the outbox was dropped: a run with another saga or input has its key"
    ),
    ReasonCode.WRITES_LOST: (
        "the run is held, since Redis may have forgotten calls that the run made"
    ),
    ReasonCode.REJECTED: "the workflow gave up",
    ReasonCode.WORKFLOW_ERROR: "the workflow's function raised an error, or never came back",
    ReasonCode.DIVERGED: "the workflow's code does not do what the run has recorded",
    ReasonCode.EFFECT_STANDS: "{call} failed, and some of its steps could not be taken back",
    ReasonCode.LATE_EFFECT: "{call} is in effect, though the workflow was told that it is not",
    ReasonCode.STEP_ERROR: "{call} raised an error before it made its call",
    ReasonCode.EFFECT_LOST: "{call} is not in effect, though the run has gone on as if it were",
    ReasonCode.CHILD_INCOMPLETE: "the child run of {call} ended neither completed nor compensated",
}


def describe(cause: Cause, note: object) -> Reason:
    """Put a cause into one sentence, with its error or the reason that a person gave."""
    withdrawn = cause.code is ReasonCode.CANCELLED and cause.step
    template = "{call} was withdrawn" if withdrawn else _SENTENCES[cause.code]
    text = template.format(call=call_name(cause.step or "", cause.operation))
    if note := plain(note) or cause.detail:
        text += f" ({note})"
    return Reason(code=cause.code, text=text, step_id=cause.step)
