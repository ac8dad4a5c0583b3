"""What people decide, about a whole run or about one of its steps."""

import difflib

from sagas.core import events as e
from sagas.core.commands import (
    Abandon,
    Approve,
    Cancel,
    Deny,
    Pause,
    Probe,
    Redact,
    Resolve,
    Resume,
    Retry,
    Skip,
)
from sagas.core.context import to_datetime
from sagas.core.decide.draft import Draft
from sagas.core.decide.operation import give_up_claim, key_outlasts, start_unwinding
from sagas.core.enums import Operation, ReasonCode, Status
from sagas.core.errors import Conflict, NotFound, Refused
from sagas.core.ids import call_name, request_id, step_of_request
from sagas.core.positions import instance
from sagas.core.state import AT_REST, Cause, Hold, Op, Phase, State, Wall

_BAD_DATA = (ReasonCode.INVALID_RECORD, ReasonCode.INVALID_ARGUMENTS)
_REFUSED_BY_PROVIDER = (ReasonCode.STEP_FAILED, ReasonCode.COMPENSATION_FAILED)


# Decisions about a whole run.


def answer_request(draft: Draft, command: Approve | Deny) -> str:
    """Returns the id of the step that asked."""
    plan, request = draft.state.plan, command.request
    step_id = step_of_request(plan, request)
    op = draft.state.step(step_id).do if step_id else None
    numbers = range(1, op.approval.number + 1) if op and op.approval else ()
    made = [request_id(plan, draft.header.run_id, step_id or "", number) for number in numbers]
    if request not in made:
        raise NotFound(f"this run has no approval request {request!r:.80}.")
    assert step_id and op and op.approval
    if request != made[-1]:
        raise Conflict(f"request {request} was replaced by a newer one, {made[-1]}.")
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
    return step_id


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
        raise Refused(
            "the run is already unwinding, so there is nothing to cancel. "
            "To stop its undos, pause or abandon it."
        )
    if header.wall is not Wall.AHEAD:
        verb = "has landed" if header.wall is Wall.PASSED else "may have landed"
        raise Refused(
            f"{draft.state.plan.wall or 'a pivot or a retriable step'} {verb}, and it is the "
            "point of no return, so the run can't be cancelled. "
            "`sagas why` says what can be done."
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
        if op.accepted or draft.now < op.answer_by:
            is_child = draft.state.plan.declaration(step_id).child
            way_out = "End its child run" if is_child else "Stop it at its provider and reject it"
            raise Refused(
                f"{step_id} may still land, and abandoning the run would give its locks or its "
                f"place to the next run. {way_out} first."
            )
        if op.phase is Phase.RUNNING or (op.in_doubt and draft.now < op.quiet_at):
            raise Refused(
                f"a call of {step_id} may still land, and abandoning the run would give its locks "
                "or its place to the next run first. Pause this run, and abandon it once that call "
                "has ended and the step's settle time has passed."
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


# Decisions about one step.


def retry(draft: Draft, command: Retry) -> None:
    waives = draft.overdue and draft.header.wall is Wall.PASSED
    if _is_parked_flow(draft, command.step):
        draft.emit(e.WaitRetried(draft.now, command.step, command.by, command.reason, waives))
        return
    operation, op, name = _target_of_repair(draft, command.step, settling=False)
    if op.hung:
        _require_no_call(draft, command.step)
    if op.phase is not Phase.PARKED:
        raise Conflict(f"{name} is not waiting for a retry: it is {op.phase}.")
    if op.parked is ReasonCode.EFFECT_LOST:
        raise Refused(
            f"the run has gone on from the first output of {name}, so it can't be made again. "
            "Skip it, or undo the run."
        )
    if op.unconfirmed and draft.state.plan.declaration(command.step).child:
        raise Refused(
            f"a retry of {name} would start another child, and some of the first may be in effect. "
            "Undo that one or, if nothing of it remains, resolve the step as not landed again."
        )
    if op.parked is ReasonCode.CHILD_INCOMPLETE:
        raise Refused(f"a retry of {name} would find the same child. Undo that, or resolve this.")
    policy = draft.state.policy(command.step, operation)
    if op.in_doubt and not (
        policy.idempotent and key_outlasts(draft.header, op, policy, draft.now + draft.lookups.leap)
    ):
        if not policy.key_ttl:
            why = "a repeat would not return the first call's result, which its undo needs"
        elif policy.idempotent:
            why = "the provider may forget its idempotency key (key_ttl) before a repeat arrives"
        else:
            why = "it is not idempotent in this run's plan"
        raise Refused(
            f"{name} may have landed, and a retry is not safe: {why}. "
            "Probe it, or check the provider and resolve it."
        )
    # Providers replay a rejection for its key, so a call that certainly failed gets a new one.
    refused = op.parked in _REFUSED_BY_PROVIDER or (op.generation, False) in op.answers
    fresh_key = refused and not op.in_doubt
    decision = (draft.now, command.step, operation, command.by, command.reason)
    draft.emit(e.Retried(*decision, op.generation + fresh_key, waives))


def require_progress(before: State, after: State, step_id: str) -> None:
    """Refuse a retry that has only parked the step again, as it does a false requirement."""
    parked = _parked_for(after, step_id)
    if parked and parked == _parked_for(before, step_id):
        raise Refused(
            f"a retry of {step_id} would change nothing: it would park again at once, for the "
            f"same reason ({parked[0].code}). `sagas why` says what else to do."
        )


def _parked_for(state: State, step_id: str) -> list[Cause]:
    step = state.step(step_id)
    if step.flow:
        return [step.flow.cause] if step.flow.phase is Phase.PARKED and step.flow.cause else []
    return [Cause(op.parked, step_id, operation) for operation, op in step.ops() if op.parked]


def probe(draft: Draft, command: Probe) -> None:
    operation, op, name = _target_of_repair(draft, command.step, settling=True)
    _require_no_call(draft, command.step)
    if draft.state.plan.declaration(command.step).child:
        raise Refused(f"{name} needs no probe, since its child run reports to it.")
    if not op.in_doubt:
        raise Conflict(f"{name} is not in doubt, so there is nothing to probe.")
    if op.phase in (Phase.PROBE_QUEUED, Phase.PROBING):
        raise Conflict(f"a probe of {name} is already under way.")
    draft.emit(e.ProbeRequested(draft.now, command.step, operation, command.by, command.reason))


def resolve(draft: Draft, command: Resolve) -> None:
    _target_of_repair(draft, command.step, settling=True, disputes=True)
    _require_not_function(draft, command.step, "resolved")
    operation, op = target_of_resolve(draft.state, command.step)
    name = call_name(command.step, operation)
    _require_no_call(draft, command.step)
    _require_child_ended(draft, command.step, op)
    if not (op.unknown or op.unconfirmed):
        _require_output_to_mend(draft, command, op, name)
    elif not op.unknown and draft.header.unwinding and not draft.header.status.ended:
        # What the undo takes back was chosen without this effect.
        raise Refused(f"an undo is under way. Resolve {name} once that has ended.")
    if command.landed:
        needed = operation is Operation.DO and draft.state.plan.needs_output(command.step)
        if needed and not (command.output or op.output):
            raise Refused(f"the plan uses the output of {name}, so give that output too.")
    # Besides the late call, an attempt whose worker died may yet land, and nobody would report it.
    doubled = op.dispute and any(d.silent and draft.now < d.quiet_at for d in op.doubts)
    if not command.landed and draft.now < op.answer_by:
        raise Refused(
            f"{name} may still be answered until {to_datetime(op.answer_by):%Y-%m-%d %H:%M:%S} "
            "UTC. If its provider says that it has failed for good, give that answer with reject."
        )
    if (doubled or not command.landed) and draft.now < op.arrived_by:
        raise Refused(
            f"a request for {name} may still reach the provider until "
            f"{to_datetime(op.arrived_by):%H:%M:%S} UTC, {(op.arrived_by - draft.now) / 1000:.1f}"
            " s from now. Wait until then, and check the provider again."
        )
    decision = (draft.now, command.step, operation, command.by, command.reason)
    took_back = command.landed if draft.state.step(command.step).may_be_gone(operation) else None
    draft.emit(e.Resolved(*decision, command.landed, command.output, took_back))


def _require_child_ended(draft: Draft, step_id: str, op: Op) -> None:
    """A child's own record is the truth about it, for as long as that can change by itself."""
    if not draft.state.plan.declaration(step_id).child:
        return
    for child in draft.state.step(step_id).children:
        if not child.status.ended:
            raise Refused(f"the child run {child.run_id} is {child.status}. Decide on that run.")
    disputed = draft.state.step(step_id).disputed
    if op.parked is ReasonCode.UNKNOWN_OUTCOME and not (op.refusal or disputed):
        raise Refused(
            f"the child run of {step_id} may be under way. Retry the step, which finds that child "
            "and never starts a second."
        )
    if op.in_doubt and op.phase is not Phase.PARKED:
        raise Refused(f"{step_id} is waiting for its child run, so there is nothing to resolve.")


def _require_output_to_mend(draft: Draft, command: Resolve, op: Op, name: str) -> None:
    """Refuse a resolve when nothing is in doubt, unless it corrects a landed call's output."""
    cause = draft.header.cause if not draft.header.status.ended else None
    stuck_on_data = cause is not None and cause.code in _BAD_DATA and command.output is not None
    mends = op.bad_output or stuck_on_data if op.landed else op.parked is ReasonCode.INVALID_OUTPUT
    if not (command.landed and mends):
        known = "landed" if op.landed else "has not landed"
        raise Conflict(f"{name} is not in doubt: it {known}.")


def skip(draft: Draft, command: Skip) -> None:
    if _is_parked_flow(draft, command.step):
        _require_unused(draft, command.step)
        draft.emit(e.WaitSkipped(draft.now, command.step, command.by, command.reason))
        return
    operation, op, name = _target_of_repair(draft, command.step, settling=True)
    _require_not_function(draft, command.step, "skipped")
    if draft.state.op(command.step, Operation.DO).stray and not op.unknown:
        signed = (command.by, command.reason)
        draft.emit(e.LateEffectSettled(draft.now, command.step, Operation.DO, True, *signed))
        return
    if op.unknown:
        raise Refused(f"{name} may have landed, so it can't be skipped. Probe or resolve it.")
    if op.phase is not Phase.PARKED:
        raise Conflict(f"{name} is not waiting for a decision: it is {op.phase}.")
    if operation is Operation.DO and not (draft.state.plan.session or op.revoked):
        if draft.header.wall is not Wall.PASSED:
            raise Refused(
                f"{name} can't be skipped before the point of no return. "
                "Retry it, or cancel the run."
            )
        _require_unused(draft, command.step)
    draft.emit(e.Skipped(draft.now, command.step, operation, command.by, command.reason))


# Which of a step's operations a decision is about, and the checks that decisions share.


def require_step(state: State, step_id: str) -> None:
    layout = state.plan.layout
    if step_id not in layout:
        known = (instance(name, (0,) * len(at.strides)) for name, at in layout.places.items())
        nearest = difflib.get_close_matches(step_id[:200], list(known), n=1)
        hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
        raise NotFound(f"this run has no step {step_id!r:.120}.{hint}")


def target(state: State, step_id: str, *, settling: bool) -> tuple[Operation, Op]:
    """The operation that a repair of this step applies to.

    That is its newest. With `settling`, one with an unknown outcome or a missing output goes first.
    """
    require_step(state, step_id)
    if not state.plan.is_step(step_id):
        raise Refused(f"{step_id} makes no call, so there is nothing to probe or resolve.")
    ops = state.step(step_id).ops()
    if not ops:
        raise Refused(f"{step_id} has not begun, so there is nothing to repair.")
    if not settling and ops[-1][1].phase is Phase.WITHDRAWN and ops[0][1].phase is Phase.PARKED:
        return ops[0]
    if ops[0][1].parked is ReasonCode.EFFECT_LOST and not any(op.unknown for _, op in ops):
        return ops[0]
    if settling and ops[0][1].dispute and ops[0][1].dispute.denies and ops[-1][1].accepted:
        # The person is asked about the step, and its undo only waits for an answer.
        return ops[0]
    unsettled = [entry for entry in ops if entry[1].unknown or entry[1].bad_output]
    return unsettled[-1] if settling and unsettled else ops[-1]


def target_of_resolve(state: State, step_id: str) -> tuple[Operation, Op]:
    """Like `target`, but if a compensation can't read the step's output, the step is resolved."""
    operation, op = target(state, step_id, settling=True)
    if op.parked is ReasonCode.INVALID_RECORD and not op.unknown:
        return Operation.DO, state.op(step_id, Operation.DO)
    return operation, op


def _target_of_repair(
    draft: Draft, step_id: str, *, settling: bool, disputes: bool = False
) -> tuple[Operation, Op, str]:
    """The operation to repair, and its name. Refuses if the run or the step allows no repair."""
    operation, op = target(draft.state, step_id, settling=settling)
    name = call_name(step_id, operation)
    disputed = any(other.dispute for _, other in draft.state.step(step_id).ops())
    if draft.header.abandoned and not (disputed and draft.header.reopened):
        raise Refused("the run was abandoned, so it can't be repaired.")
    if disputed and not disputes:
        raise Refused(f"a late report contradicts the record of {step_id}. Resolve it first.")
    return operation, op, name


def _require_not_function(draft: Draft, step_id: str, done: str) -> None:
    if draft.state.plan.is_function(step_id):
        raise Refused(f"a workflow's function can't be {done}. Mend its code, and retry it.")


def _require_no_call(draft: Draft, step_id: str) -> None:
    for operation, op in draft.state.step(step_id).ops():
        if op.phase is Phase.RUNNING and op.claim:
            raise Refused(
                f"{call_name(step_id, operation)} is still running on {op.claim.worker}. "
                "Wait for its report, or stop that worker."
            )


def _is_parked_flow(draft: Draft, step_id: str) -> bool:
    require_step(draft.state, step_id)
    if draft.state.plan.is_step(step_id):
        return False
    flow = draft.state.step(step_id).flow
    if not flow or flow.phase is not Phase.PARKED:
        raise Conflict(f"{step_id} is not waiting for a decision.")
    return True


def _require_unused(draft: Draft, step_id: str) -> None:
    if draft.state.plan.is_referenced(step_id):
        raise Refused(
            f"the plan uses the output of {step_id}, so it can't be skipped. "
            "Retry it, or abandon the run."
        )
