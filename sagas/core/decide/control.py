"""People's decisions about a whole run: approve, deny, cancel, pause and abandon."""

from sagas.core import events as e
from sagas.core.commands import Abandon, Approve, Cancel, Deny, Pause, Redact, Resume
from sagas.core.decide.draft import Draft
from sagas.core.decide.operation import give_up_claim, start_unwinding
from sagas.core.enums import Operation, ReasonCode, Status
from sagas.core.errors import Conflict, NotFound, Refused
from sagas.core.ids import request_id, step_of_request
from sagas.core.state import AT_REST, Cause, Hold, Phase, Wall


def answer_request(draft: Draft, command: Approve | Deny) -> None:
    plan, request = draft.state.plan, command.request
    step_id = step_of_request(plan, request)
    op = draft.state.step(step_id).do if step_id else None
    numbers = range(1, op.approval.number + 1) if op and op.approval else ()
    made = [request_id(plan, draft.header.run_id, step_id or "", number) for number in numbers]
    if request not in made:
        raise NotFound(f"this run has no approval request {request!r:.80}.")
    assert step_id and op and op.approval
    if request != made[-1]:
        raise Conflict(f"request {request} is over; a newer one, {made[-1]}, took its place.")
    if op.phase is not Phase.AWAITING_APPROVAL:
        if op.approval.granted:
            fate = "was already approved"
        elif op.refusal is ReasonCode.APPROVAL_DENIED:
            fate = "was already denied"
        elif op.refusal is ReasonCode.APPROVAL_EXPIRED:
            fate = "has expired"
        else:
            fate = "is no longer pending"
        raise Conflict(f"request {request} for {step_id} {fate}.")
    event = e.Approved if isinstance(command, Approve) else e.Denied
    draft.emit(event(draft.now, step_id, Operation.DO, command.by, command.reason, request))


def cancel(draft: Draft, command: Cancel) -> None:
    header = draft.header
    if header.status.ended or header.abandoned:
        raise Refused(f"the run has ended ({header.status}), so there is nothing to cancel.")
    if header.open:
        if header.leaving:
            raise Conflict("the session was already cancelled, or has gone idle.")
        draft.emit(e.Cancelled(draft.now, command.by, command.reason))
        draft.emit(e.Left(draft.now, Cause(ReasonCode.CANCELLED, note=command.reason)))
        return
    if header.unwinding:
        raise Refused("the run is already unwinding, and a cancel never stops an undo.")
    if header.wall is not Wall.AHEAD:
        verb = "has landed" if header.wall is Wall.PASSED else "may have landed"
        raise Refused(
            f"{draft.state.plan.wall or 'a pivot'} {verb}, and nothing is undone automatically "
            "past that wall. Let the run finish, or abandon it."
        )
    draft.emit(e.Cancelled(draft.now, command.by, command.reason))
    start_unwinding(draft, Cause(ReasonCode.CANCELLED, note=command.reason))


def abandon(draft: Draft, command: Abandon) -> None:
    status = draft.header.status
    if status is Status.ABANDONED:
        raise Conflict("the run was already abandoned.")
    if status.ended:
        raise Refused(f"the run has ended ({status}), so there is nothing to abandon.")
    for step_id, _, op in draft.state.active_ops() if draft.header.hold is Hold.HELD else ():
        if op.phase is Phase.RUNNING or (op.in_doubt and draft.now < op.quiet_at):
            raise Refused(
                f"a call of {step_id} may still land, and the next run must not have the locks "
                "before then. Pause this run, and abandon it when that call is quiet."
            )
    draft.emit(e.Abandoned(draft.now, command.by, command.reason))
    for step_id, _ in draft.state.active_flows():
        draft.emit(e.Stopped(draft.now, step_id))
    for step_id, operation, op in draft.state.active_ops():
        if op.claim:
            give_up_claim(draft, step_id, operation, op)
    for step_id, operation, op in draft.state.active_ops():
        if op.phase in AT_REST or op.phase is Phase.PARKED:
            continue
        if op.in_doubt:
            draft.emit(e.Parked(draft.now, step_id, operation, ReasonCode.UNKNOWN_OUTCOME))
        else:
            draft.emit(e.Withdrawn(draft.now, step_id, operation))


def pause(draft: Draft, command: Pause | Resume) -> None:
    header, pausing = draft.header, isinstance(command, Pause)
    if header.status.ended or header.abandoned:
        raise Refused(f"the run has ended ({header.status}), so it can't be paused or resumed.")
    if header.held and not pausing:
        # If it was paused as well, it stays so.
        draft.emit(e.Released(draft.now, command.by, command.reason))
        return
    if header.paused == pausing:
        raise Conflict(f"the run is {'already' if pausing else 'not'} paused.")
    draft.emit((e.Paused if pausing else e.Resumed)(draft.now, command.by, command.reason))


def redact(draft: Draft, command: Redact) -> None:
    header = draft.header
    if not header.status.ended:
        raise Refused(f"the run is {header.status}, and only an ended run can be redacted.")
    if header.redacted != header.version:
        draft.emit(e.Redacted(draft.now, command.by, command.reason))
