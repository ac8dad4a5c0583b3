"""A cause, in one sentence."""

from sagas.core.enums import ReasonCode
from sagas.core.ids import call_name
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
    ReasonCode.INVALID_OUTPUT: "{call} landed, but its output can't be kept",
    ReasonCode.INVALID_RECORD: "recorded data does not fit the code of {call}",
    ReasonCode.STEP_MISSING: "no worker has {call} as the plan declares it",
    ReasonCode.ABANDONED: "the run was abandoned",
    ReasonCode.UNDO_REQUESTED: "an undo was asked for",
    ReasonCode.IDLE: "the session was idle for too long",
    ReasonCode.REQUIREMENT_FAILED: "a requirement was not met",
    ReasonCode.TOO_MANY_STEPS: "{call} is too long",
    ReasonCode.SIGNAL_TIMEOUT: "{call} got no signal in time",
    ReasonCode.LOCK_TIMEOUT: "the run did not get its locks in time",
    ReasonCode.START_CONFLICT: "a committed start was not made: its key has another saga or input",
    ReasonCode.WRITES_LOST: "the run is held, since Redis may have forgotten calls that it made",
}


def describe(cause: Cause, note: object) -> Reason:
    text = _SENTENCES[cause.code].format(call=call_name(cause.step or "", cause.operation))
    if note := note or cause.detail:
        text += f" ({note})"
    return Reason(code=cause.code, text=text, step_id=cause.step)
