"""Moving one operation on: timers, leases, and the move that the ladder chose."""

from sagas.core import events as e
from sagas.core.commands import Slot, Tick
from sagas.core.decide.draft import Draft
from sagas.core.decide.moves import Act, Move, next_move
from sagas.core.decide.timing import backoff, quiet_after
from sagas.core.enums import READONLY, Answer, Operation, ReasonCode
from sagas.core.ids import lease_name
from sagas.core.state import AT_REST, Cause, Op, Phase, Wall

_QUEUED_FOR = {Phase.QUEUED: Act.CALL, Phase.PROBE_QUEUED: Act.PROBE}


def drive(draft: Draft, step_id: str, operation: Operation, op: Op, tick: Tick | None) -> None:
    if op.claim:
        _watch(draft, step_id, operation, op, tick)
        return
    if op.phase in AT_REST:
        return
    move = next_move(draft, step_id, operation, op)
    if move.act is _QUEUED_FOR.get(op.phase) and move.at <= draft.now:
        return
    if op.phase is Phase.PENDING or move.act is Act.WITHDRAW:
        _make(draft, step_id, operation, op, move)
    elif op.presumed and op.parked is ReasonCode.UNKNOWN_OUTCOME and move.act is Act.FAIL:
        # Its undo has landed after all, which ends the doubt that it was parked for.
        _make(draft, step_id, operation, op, move)
    elif op.phase in _QUEUED_FOR:
        draft.emit(e.Recalled(draft.now, step_id, operation))
    elif op.phase is Phase.AWAITING_APPROVAL:
        assert op.approval
        if move.act is Act.PARK:
            _make(draft, step_id, operation, op, move)
        elif draft.reached(op.approval.expires_at):
            draft.emit(e.ApprovalExpired(draft.now, step_id, operation))


def _make(draft: Draft, step_id: str, operation: Operation, op: Op, move: Move) -> None:
    if not draft.reached(move.at):
        return
    where = (draft.now, step_id, operation)
    match move.act:
        case Act.CALL:
            draft.emit(e.Intent(*where, op.attempts + 1))
        case Act.PROBE:
            draft.emit(e.ProbeIntent(*where, op.probes + 1))
        case Act.WITHDRAW:
            draft.emit(e.Withdrawn(*where))
            park_if_presumed(draft, step_id)
        case Act.PARK:
            draft.emit(e.Parked(*where, move.code))
        case Act.PRESUME:
            draft.emit(e.PresumedFailed(*where))
            only = step_id if draft.state.plan.session else None
            start_unwinding(draft, Cause(ReasonCode.STEP_FAILED, step_id, note=op.note), only)
        case Act.FAIL if operation is not Operation.DO:
            _fail_counter(draft, step_id, operation, op)
        case Act.FAIL if draft.state.plan.session:
            # What a failure means is for the session's caller to say.
            draft.emit(e.Failed(*where, move.code))
        case Act.FAIL if draft.header.wall is Wall.AHEAD or draft.header.unwinding:
            draft.emit(e.Failed(*where, move.code))
            start_unwinding(draft, Cause(move.code, step_id, note=op.note))
        case Act.FAIL:
            draft.emit(e.Parked(*where, move.code))


def park_if_presumed(draft: Draft, step_id: str) -> bool:
    """For a step that won't be undone after all, since a wall turned up. Its doubt is back."""
    do = draft.state.op(step_id, Operation.DO)
    if unsettled := do.phase is Phase.PRESUMED_FAILED and do.in_doubt:
        draft.emit(e.Parked(draft.now, step_id, Operation.DO, ReasonCode.UNKNOWN_OUTCOME))
    return unsettled


def _fail_counter(draft: Draft, step_id: str, operation: Operation, op: Op) -> None:
    falls_to_remedy = (
        operation is Operation.UNDO
        and op.refusal is not None
        and draft.state.plan.declaration(step_id).remedy is not None
        # A remedy is never safe to run on the mere chance that the step happened.
        and draft.state.op(step_id, Operation.DO).landed
    )
    if falls_to_remedy:
        draft.emit(e.Failed(draft.now, step_id, operation, ReasonCode.STEP_FAILED))
    else:
        draft.emit(e.Parked(draft.now, step_id, operation, ReasonCode.COMPENSATION_FAILED))


def start_unwinding(draft: Draft, cause: Cause, only: str | None = None) -> None:
    if not draft.header.unwinding:
        draft.emit(e.Unwinding(draft.now, cause, only))


def claimed_slot(step_id: str, operation: Operation, op: Op) -> Slot:
    assert op.claim
    return Slot(step_id, operation, op.claim.number, op.phase is Phase.PROBING)


def _lease_end(draft: Draft, step_id: str, operation: Operation, op: Op) -> int:
    assert op.claim
    unrenewed = op.claim.at + draft.header.lease
    if not draft.leases:
        return unrenewed
    return draft.leases.get(lease_name(claimed_slot(step_id, operation, op)), unrenewed)


def _watch(draft: Draft, step_id: str, operation: Operation, op: Op, tick: Tick | None) -> None:
    assert op.claim
    lease, lease_end = draft.header.lease, _lease_end(draft, step_id, operation, op)
    hung_at = op.claim.at + 2 * draft.state.policy(step_id, operation).timeout
    if tick is None:
        # Only a keeper knows whether workers have had their chance to renew.
        draft.wake(lease_end)
    elif draft.reached(max(lease_end, tick.calm_until + draft.header.skew)):
        give_up_claim(draft, step_id, operation, op)
        return
    if op.claim.hung:
        return
    # A renewal after the limit tells a call that hangs from a worker that died.
    if lease_end - lease < hung_at:
        draft.wake(max(hung_at, draft.now) + lease // 2)
    elif op.phase is Phase.PROBING:
        give_up_claim(draft, step_id, operation, op)
    else:
        draft.emit(e.Hung(draft.now, step_id, operation, op.claim.number))


def give_up_claim(draft: Draft, step_id: str, operation: Operation, op: Op) -> None:
    """Stop waiting for the worker. Whatever it says from now on is a late report."""
    assert op.claim
    where, policy = (draft.now, step_id, operation), draft.state.policy(step_id, operation)
    if op.phase is Phase.PROBING:
        wait = backoff(draft.header, step_id, policy, op.probe_failures + 1)
        draft.emit(
            e.ProbeAnswered(*where, op.claim.number, Answer.ERROR, retry_at=draft.now + wait)
        )
        return
    lease_end = _lease_end(draft, step_id, operation, op)
    quiet_at = quiet_after(max(op.claim.at + policy.timeout, lease_end), policy)
    draft.emit(
        e.LeaseLost(
            *where,
            op.claim.number,
            silent_at=lease_end - draft.header.lease,
            retry_at=lease_end + backoff(draft.header, step_id, policy, op.attempts - op.spent),
            quiet_at=quiet_at,
        )
    )
    check_key(draft, step_id, operation, op, quiet_at)


def check_key(draft: Draft, step_id: str, operation: Operation, op: Op, landed_by: int) -> None:
    """A repeat is claimed only if its key will outlast it, but it can overrun its timeout.

    `op` is as it was while the attempt, which may have landed, held its claim.
    """
    assert op.claim
    if not (op.in_doubt or op.landed) or draft.state.plan.declaration(step_id).kind is READONLY:
        return
    expires_at = op.first_claim + draft.state.policy(step_id, operation).key_ttl
    if landed_by + draft.lookups.leap > expires_at:
        draft.emit(e.KeyExpired(draft.now, step_id, operation, op.claim.number))
