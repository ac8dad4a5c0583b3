"""A run's status follows from its operations; nothing sets it directly."""

from sagas.core.state import AT_REST, Cause, Header, Hold, Op, Phase, State
from sagas.core.words import Operation, ReasonCode, Status

_FAILED_UNDO = (ReasonCode.COMPENSATION_FAILED, ReasonCode.UNKNOWN_OUTCOME)


def is_passed_over(state: State, step_id: str, operation: Operation, op: Op) -> bool:
    """An undo that failed for good, and was declared not to hold the others up."""
    return (
        operation is not Operation.DO
        and op.trouble in _FAILED_UNDO
        and state.policy(step_id, operation).on_failure == "continue"
    )


def blocker(state: State) -> Cause | None:
    """What stops the run from starting anything new, if anything does."""
    causes = [
        Cause(trouble, step_id, operation, op.note)
        for step_id, operation, op in state.active_ops()
        if (trouble := op.trouble) and not is_passed_over(state, step_id, operation, op)
    ]
    causes += (flow.cause for _, flow in state.active_flows() if flow.cause)
    disputes = (cause for cause in causes if cause.code is ReasonCode.LATE_REPORT)
    return next(disputes, causes[0]) if causes else None


def derive(state: State) -> tuple[Status, Cause | None]:
    status, cause = _unpaused(state)
    held = state.header.paused and not status.ended and status is not Status.NEEDS_HUMAN
    return Status.PAUSED if held else status, cause


def _unpaused(state: State) -> tuple[Status, Cause | None]:
    header, cause = state.header, blocker(state)
    if header.abandoned:
        if header.reopened and cause and cause.code is ReasonCode.LATE_REPORT:
            return Status.NEEDS_HUMAN, cause
        return Status.ABANDONED, header.abandoned
    if cause:
        return Status.NEEDS_HUMAN, cause
    ops = [entry for entry in state.active_ops() if entry[2].phase not in AT_REST]
    flows = state.active_flows()
    if header.unwinding:
        if header.hold is Hold.OVERDUE and header.cursor >= header.floor:
            return Status.NEEDS_HUMAN, Cause(ReasonCode.LOCK_TIMEOUT)
        if header.cursor >= header.floor or any(op.phase is not Phase.PARKED for _, _, op in ops):
            return Status.COMPENSATING, header.unwinding
        for step_id, operation, op in ops:
            assert op.parked
            return Status.NEEDS_HUMAN, Cause(op.parked, step_id, operation, op.note)
        return _taken_back(header), header.unwinding
    if not ops and header.open:
        return (Status.NEEDS_HUMAN, header.leaving) if header.leaving else (Status.OPEN, None)
    if not (ops or flows or header.ready):
        # Every effect of a completed run stands.
        return (_taken_back(header) if header.undo_cause else Status.COMPLETED), header.undo_cause
    # A sleep or a wait beside it does not count: it could outlast the request, with nobody told.
    if ops and all(op.phase is Phase.AWAITING_APPROVAL for _, _, op in ops):
        return Status.AWAITING_APPROVAL, None
    return Status.RUNNING, None


def _taken_back(header: Header) -> Status:
    return Status.PARTLY_COMPENSATED if header.traces else Status.COMPENSATED
