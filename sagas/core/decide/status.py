"""A run's status follows from its operations; nothing sets it directly."""

from msgspec import Struct

from sagas.core.enums import UNDO_FAILURES, Operation, ReasonCode, Status
from sagas.core.state import AT_REST, Cause, Flow, Header, Hold, Op, Phase, State

_RUNNING = (Status.RUNNING, None)
_NOT_AT_WORK = AT_REST | {Phase.AWAITING_APPROVAL}


def is_passed_over(state: State, step_id: str, operation: Operation, op: Op) -> bool:
    """Whether this compensation has failed, and its `on_failure="continue"` lets others go on."""
    if operation is Operation.DO or op.trouble not in UNDO_FAILURES:
        return False
    # Once the rest of its set is undone, there is nothing left to let go on.
    flow = state.step(undoing.id).flow if (undoing := state.undo_set(step_id)) else None
    last = flow is not None and flow.finished == flow.count
    return not last and state.policy(step_id, operation).on_failure == "continue"


class ActiveWork(Struct, frozen=True):
    """What is active in a state, gathered once for all the rules that ask."""

    state: State
    ops: list[tuple[str, Operation, Op]]
    flows: list[tuple[str, Flow]]
    blocker: Cause | None
    """What stops the run from starting anything new, if anything does."""


def active_work(state: State) -> ActiveWork:
    ops, causes = state.active_ops(), []
    # A step has operations or a flow, and most runs have one step under way.
    flows = [] if len(ops) == len(state.header.active) == 1 else state.active_flows()
    for step_id, operation, op in ops:
        if (trouble := op.trouble) and not is_passed_over(state, step_id, operation, op):
            causes.append(Cause(trouble, step_id, operation, op.note))
    for _, flow in flows:
        if flow.cause:
            causes.append(flow.cause)
    return ActiveWork(state, ops, flows, _most_serious(causes) if causes else None)


def _most_serious(causes: list[Cause]) -> Cause:
    return next((cause for cause in causes if cause.code is ReasonCode.LATE_REPORT), causes[0])


def derive(found: ActiveWork) -> tuple[Status, Cause | None]:
    """The run's status, and the reason for it."""
    status, cause = _ignoring_pause(found)
    paused = found.state.header.paused and not status.ended and status is not Status.NEEDS_HUMAN
    return Status.PAUSED if paused else status, cause


def _ignoring_pause(found: ActiveWork) -> tuple[Status, Cause | None]:
    header, cause = found.state.header, found.blocker
    if header.abandoned:
        if header.reopened and cause and cause.code is ReasonCode.LATE_REPORT:
            return Status.NEEDS_HUMAN, cause
        return Status.ABANDONED, header.abandoned
    if cause := header.held or cause:
        return Status.NEEDS_HUMAN, cause
    if header.undoing:
        if header.hold is Hold.OVERDUE:
            return Status.NEEDS_HUMAN, Cause(ReasonCode.LOCK_TIMEOUT)
        # A workflow that undoes some of its steps is still going forward.
        if header.unwinding or not found.state.plan.workflow:
            return Status.COMPENSATING, header.unwinding or _why_undoing(found.state)
    if not header.unwinding:
        for _, _, op in found.ops:
            # A workflow's function that has had every outcome only waits.
            if op.phase not in _NOT_AT_WORK and op.seen != header.delivered:
                return _RUNNING
    ops = [entry for entry in found.ops if entry[2].phase not in AT_REST]
    if header.unwinding:
        if header.hold is Hold.OVERDUE and header.cursor >= header.floor:
            return Status.NEEDS_HUMAN, Cause(ReasonCode.LOCK_TIMEOUT)
        if header.cursor >= header.floor or any(op.phase is not Phase.PARKED for _, _, op in ops):
            return Status.COMPENSATING, header.unwinding
        for step_id, operation, op in ops:
            assert op.parked
            return Status.NEEDS_HUMAN, Cause(op.parked, step_id, operation, op.note)
        return _status_after_unwinding(header), header.unwinding
    if header.open and not (ops or found.flows or header.ready):
        return (Status.NEEDS_HUMAN, header.leaving) if header.leaving else (Status.OPEN, None)
    if not (ops or found.flows or header.ready):
        # Every effect of a completed run stands.
        return (
            _status_after_unwinding(header) if header.undo_cause else Status.COMPLETED
        ), header.undo_cause
    # A sleep in another branch must not hide the approval request, which could expire unseen.
    asking = any(op.phase is Phase.AWAITING_APPROVAL for _, _, op in ops)
    return (Status.AWAITING_APPROVAL, None) if asking else _RUNNING


def _why_undoing(state: State) -> Cause | None:
    oldest = state.undo_sets()[0]
    if oldest.why == "presumed":
        return Cause(ReasonCode.STEP_FAILED, oldest.steps[0])
    return state.header.undo_cause


def _status_after_unwinding(header: Header) -> Status:
    return Status.PARTLY_COMPENSATED if header.traces else Status.COMPENSATED
