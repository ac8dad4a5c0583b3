"""Choosing an operation's next move and making it: attempts, probes, timers and leases."""

from enum import Enum, auto

from msgspec import Struct

from sagas.core import events as e
from sagas.core.commands import Slot, Tick
from sagas.core.decide.draft import Draft
from sagas.core.enums import DO, READONLY, Answer, Kind, Operation, ReasonCode
from sagas.core.evolve import NO_MORE_PROBES
from sagas.core.ids import digest, lease_name
from sagas.core.late_answers import POLL_QUEUED, is_poll_queued, is_polled, poll_name
from sagas.core.limits import FORMAT
from sagas.core.plan import Policy
from sagas.core.state import AT_REST, INCOMPLETE, Cause, Header, Op, Phase, Wall


class MoveKind(Enum):
    CALL = auto()
    PROBE = auto()
    PRESUME = auto()
    FAIL = auto()
    WITHDRAW = auto()
    PARK = auto()
    HOLD = auto()
    AWAIT = auto()
    """Wait for the answer to an accepted call, until that is overdue."""
    REKEY = auto()


class Move(Struct, frozen=True):
    """What to do next, no sooner than `at`. `code` is the reason for failing or parking."""

    kind: MoveKind
    at: int = 0
    code: ReasonCode = ReasonCode.STEP_FAILED


_QUEUED_FOR = {Phase.QUEUED: MoveKind.CALL, Phase.PROBE_QUEUED: MoveKind.PROBE}
_SHORTEST_POLL = 100


def drive(draft: Draft, step_id: str, operation: Operation, op: Op, tick: Tick | None) -> None:
    """Move one operation on: watch its lease if a call is in flight, or make its next move."""
    if op.claim and draft.header.unwinding and draft.state.plan.is_function(step_id):
        # Unwinding needs no replay, so it waits for none.
        draft.emit(e.Withdrawn(draft.now, step_id, operation))
        return
    if op.stray and draft.header.unwinding and _is_in_reach(draft, step_id):
        draft.emit(e.LateEffectSettled(draft.now, step_id, operation, kept=False))
        return
    if op.claim:
        _watch_lease(draft, step_id, operation, op, tick)
        return
    if op.phase in AT_REST:
        return
    if op.doubts and is_polled(draft.state, step_id, operation, op):
        _time_poll(draft, step_id, operation, op, tick)
    move = next_move(draft, step_id, operation, op)
    if move.kind is _QUEUED_FOR.get(op.phase) and move.at <= draft.now:
        return
    if op.phase is Phase.PENDING or move.kind is MoveKind.WITHDRAW:
        _make_move(draft, step_id, operation, op, move)
    elif op.presumed and op.parked is ReasonCode.UNKNOWN_OUTCOME and move.kind is MoveKind.FAIL:
        # Its undo has landed after all, which ends the doubt that it was parked for.
        _make_move(draft, step_id, operation, op, move)
    elif op.phase in _QUEUED_FOR:
        draft.emit(e.Recalled(draft.now, step_id, operation))
    elif op.phase is Phase.AWAITING_APPROVAL:
        assert op.approval
        if move.kind is MoveKind.PARK:
            _make_move(draft, step_id, operation, op, move)
        elif draft.reached(op.approval.expires_at):
            draft.emit(e.ApprovalExpired(draft.now, step_id, operation))


def _is_in_reach(draft: Draft, step_id: str) -> bool:
    """Whether the unwinding that is under way will come to this step."""
    position = draft.state.plan.position(step_id)
    return position >= draft.header.floor and not _is_past_wall(draft, step_id)


# Choosing the next move of an operation that has no call in flight.


def next_move(draft: Draft, step_id: str, operation: Operation, op: Op) -> Move:
    """Choose the operation's next move. A held run makes none, and a paused run makes no call."""
    if draft.header.held:
        return Move(MoveKind.HOLD)
    move = _choose_move(draft, step_id, operation, op)
    return (
        Move(MoveKind.HOLD)
        if draft.header.paused and move.kind in (MoveKind.CALL, MoveKind.PROBE)
        else move
    )


def _choose_move(draft: Draft, step_id: str, operation: Operation, op: Op) -> Move:
    step = draft.state.step(step_id)
    if step.disputed:
        return Move(MoveKind.HOLD)
    policy = draft.state.policy(step_id, operation)
    if draft.state.plan.is_function(step_id):
        return _function_move(draft, op, policy)
    if op.in_doubt:
        return _move_in_doubt(draft, step_id, operation, op, policy)
    if _is_out_of_attempts(op, policy):
        move = Move(MoveKind.FAIL, code=op.refusal or ReasonCode.STEP_FAILED)
    elif draft.blocker:
        move = Move(MoveKind.HOLD)
    else:
        move = _call_move(draft, step_id, operation, op)
        if policy.accepts and move.kind is MoveKind.CALL and _needs_own_key(draft, op, policy):
            move = Move(MoveKind.REKEY)
    if operation is not DO:
        assert step.do
        needed = (step.do.landed or step.do.in_doubt) and not _is_past_wall(draft, step_id)
        return move if needed else Move(MoveKind.WITHDRAW)
    if move.kind is MoveKind.FAIL and op.parked in (None, ReasonCode.UNKNOWN_OUTCOME):
        return move
    if draft.state.is_given_up(step_id):
        return Move(MoveKind.WITHDRAW)
    if draft.overdue and draft.header.wall is Wall.PASSED:
        return Move(MoveKind.PARK, code=ReasonCode.DEADLINE_PASSED)
    return move


def _needs_own_key(draft: Draft, op: Op, policy: Policy) -> bool:
    """Whether a late answer for an attempt that was written off could pass for the next one's.

    It could not while the provider takes both for one call.
    """
    if not any(doubt.generation == op.generation for doubt in op.doubts):
        return False
    at = draft.now + draft.lookups.leap
    return not (policy.idempotent and key_outlasts(draft.header, op, policy, at))


def _function_move(draft: Draft, op: Op, policy: Policy) -> Move:
    """A workflow's function is called whenever there is an outcome that it has not had."""
    if draft.header.unwinding:
        return Move(MoveKind.WITHDRAW)
    if _is_out_of_attempts(op, policy):
        return Move(MoveKind.PARK, code=ReasonCode.WORKFLOW_ERROR)
    if op.seen == draft.header.delivered or draft.blocker:
        return Move(MoveKind.HOLD)
    return Move(MoveKind.CALL, op.not_before)


def _call_move(draft: Draft, step_id: str, operation: Operation, op: Op) -> Move:
    if operation is DO:
        return Move(MoveKind.CALL, op.not_before)
    do = draft.state.op(step_id, DO)
    if do.phase not in AT_REST or draft.state.wall_for(step_id) is Wall.MAYBE:
        return Move(MoveKind.HOLD)
    # An undo must never overtake a request that is still on its way.
    return Move(MoveKind.CALL, max(op.not_before, do.quiet_at))


def _move_in_doubt(
    draft: Draft, step_id: str, operation: Operation, op: Op, policy: Policy
) -> Move:
    """Choose how to find out about a call that may have landed. If there is no way, park it."""
    if op.accepted:
        return _accepted_move(draft, step_id, op, policy)
    repeat = _repeat_move(draft, step_id, operation, op, policy)
    probe = _probe_move(op, policy)
    presume = _presume_move(draft, step_id, operation)
    if draft.state.plan.declaration(step_id).child:
        # Only starting a child, if need be one that is already cancelled, stops a frozen worker.
        move = repeat
    elif operation is DO and draft.state.is_given_up(step_id):
        # Calling again could make the very effect that the run is trying to be rid of.
        move = probe or presume or repeat
    elif op.probe_wanted:
        move = probe or repeat or presume
    else:
        move = repeat or probe or presume
    return move or Move(MoveKind.PARK, code=ReasonCode.UNKNOWN_OUTCOME)


def _accepted_move(draft: Draft, step_id: str, op: Op, policy: Policy) -> Move:
    if draft.state.plan.declaration(step_id).child:
        child = draft.state.step(step_id).child()
        if child and child.status in INCOMPLETE:
            return Move(MoveKind.PARK, code=ReasonCode.CHILD_INCOMPLETE)
        return Move(MoveKind.HOLD)
    probe = _probe_move(op, policy) if op.probe_wanted else None
    if probe and max(probe.at, draft.now) < op.answer_by:
        return probe
    return Move(MoveKind.AWAIT, op.answer_by)


def _repeat_move(
    draft: Draft, step_id: str, operation: Operation, op: Op, policy: Policy
) -> Move | None:
    if not policy.idempotent or _is_out_of_attempts(op, policy):
        return None
    if operation is not DO and _is_past_wall(draft, step_id):
        return None
    move = _call_move(draft, step_id, operation, op)
    at = max(draft.now, move.at) + draft.lookups.leap
    return move if key_outlasts(draft.header, op, policy, at) else None


def _probe_move(op: Op, policy: Policy) -> Move | None:
    if not (policy.probe or op.probe_wanted):
        return None
    if op.probe_failures == NO_MORE_PROBES or op.probe_failures > policy.retries:
        return None
    believed_at = op.absent_from if op.probe_at_quiet else 0
    return Move(MoveKind.PROBE, max(op.probe_not_before, believed_at))


def _presume_move(draft: Draft, step_id: str, operation: Operation) -> Move | None:
    undo = draft.state.declaration(step_id).undo
    before_wall = draft.header.wall is Wall.AHEAD
    if operation is DO and undo and undo.when_unknown and before_wall:
        return Move(MoveKind.PRESUME, draft.state.op(step_id, DO).answer_by)
    return None


def _is_past_wall(draft: Draft, step_id: str) -> bool:
    return draft.state.wall_for(step_id) is Wall.PASSED


def _is_out_of_attempts(op: Op, policy: Policy) -> bool:
    return op.refusal is not None or op.attempts - op.spent > policy.retries


# Making that move.


def _make_move(draft: Draft, step_id: str, operation: Operation, op: Op, move: Move) -> None:
    if not draft.reached(move.at):
        return
    where = (draft.now, step_id, operation)
    match move.kind:
        case MoveKind.CALL:
            draft.emit(e.Intent(*where, op.attempts + 1))
        case MoveKind.PROBE:
            draft.emit(e.ProbeIntent(*where, op.probes + 1))
        case MoveKind.AWAIT:
            draft.emit(e.Overdue(*where))
        case MoveKind.REKEY:
            draft.emit(e.KeyChanged(*where))
        case MoveKind.WITHDRAW:
            draft.emit(e.Withdrawn(*where))
            park_if_presumed(draft, step_id)
        case MoveKind.PARK:
            draft.emit(e.Parked(*where, move.code))
        case MoveKind.PRESUME:
            draft.emit(e.PresumedFailed(*where))
            _undo_presumed(draft, step_id, op)
        case MoveKind.FAIL if operation is not Operation.DO:
            _fail_compensation(draft, step_id, operation, op)
        case MoveKind.FAIL if _must_succeed(draft, step_id, move):
            draft.emit(e.Parked(*where, move.code))
        case MoveKind.FAIL if draft.state.plan.session:
            # What a failure means is for the session's caller to say.
            draft.emit(e.Failed(*where, move.code))
        case MoveKind.FAIL if draft.header.wall is Wall.AHEAD or draft.header.unwinding:
            draft.emit(e.Failed(*where, move.code))
            start_unwinding(draft, Cause(move.code, step_id, note=op.note))
        case MoveKind.FAIL:
            draft.emit(e.Parked(*where, move.code))


def _must_succeed(draft: Draft, step_id: str, move: Move) -> bool:
    """Whether a workflow's step is retriable and has failed. Its function is not told of that."""
    plan = draft.state.plan
    retriable = plan.workflow and plan.declaration(step_id).kind is Kind.RETRIABLE
    return (
        retriable and move.code is ReasonCode.STEP_FAILED and not draft.state.is_given_up(step_id)
    )


def _undo_presumed(draft: Draft, step_id: str, op: Op) -> None:
    """Unwind the run or, in a session, undo that one step."""
    cause, header = Cause(ReasonCode.STEP_FAILED, step_id, note=op.note), draft.header
    if not draft.state.plan.session:
        start_unwinding(draft, cause)
    elif header.format == FORMAT:
        # With one effect at a time the cursor serves, and older workers can still read the run.
        start_unwinding(draft, cause, step_id)
    elif not header.unwinding:
        draft.undo_steps([step_id], "presumed")


def park_if_presumed(draft: Draft, step_id: str) -> bool:
    """Park a step that was presumed failed, now that a wall stops its undo. Returns if it did.

    The presumption was safe only because that undo would run.
    """
    do = draft.state.op(step_id, Operation.DO)
    if unsettled := do.phase is Phase.PRESUMED_FAILED and do.in_doubt:
        draft.emit(e.Parked(draft.now, step_id, Operation.DO, ReasonCode.UNKNOWN_OUTCOME))
    return unsettled


def _fail_compensation(draft: Draft, step_id: str, operation: Operation, op: Op) -> None:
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


# Polling a call that is accepted.


def _time_poll(draft: Draft, step_id: str, operation: Operation, op: Op, tick: Tick | None) -> None:
    name = poll_name(step_id, operation)
    due = draft.polls.get(name) or draft.leases.get(name)
    if is_poll_queued(due):
        return
    if due is None and not draft.state.plan.declaration(step_id).child:
        policy = draft.state.policy(step_id, operation)
        due = next_poll(op, policy, op.doubts[-1].ended_at)
    if tick is None or draft.now < (due or 0):
        # Only a keeper queues one, so that any other command which records nothing commits nothing.
        draft.wake(max(due or 0, draft.now))
    else:
        draft.polls[name] = POLL_QUEUED


def next_poll(op: Op, policy: Policy, now: int) -> int:
    """Each wait is as long as all the earlier ones together, so no count of polls is kept."""
    waited = now - op.doubts[-1].ended_at
    return now + max(min(max(waited, policy.backoff), policy.cap), _SHORTEST_POLL)


# Watching the lease of a call that is in flight.


def _watch_lease(
    draft: Draft, step_id: str, operation: Operation, op: Op, tick: Tick | None
) -> None:
    """Give up on a worker whose lease has ended, and notice a call that hangs."""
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


def claimed_slot(step_id: str, operation: Operation, op: Op) -> Slot:
    assert op.claim
    return Slot(step_id, operation, op.claim.number, op.phase is Phase.PROBING)


def _lease_end(draft: Draft, step_id: str, operation: Operation, op: Op) -> int:
    assert op.claim
    unrenewed = op.claim.at + draft.header.lease
    if not draft.leases:
        return unrenewed
    return draft.leases.get(lease_name(claimed_slot(step_id, operation, op)), unrenewed)


# Times: the backoff, when a call is quiet, and how long the provider remembers a key.


def backoff(header: Header, step_id: str, policy: Policy, failures: int) -> int:
    """How many milliseconds to wait after this many failures in a row."""
    wait = min(policy.backoff << min(max(failures - 1, 0), 40), policy.cap)
    if policy.jitter:
        # Drawn from the run's id: spread across runs, yet the same in every process.
        wait -= int(digest(header.run_id, step_id, failures)[:8], 16) % (wait // 2 + 1)
    return wait


def quiet_after(ended_at: int, policy: Policy) -> int:
    """From when the request of an attempt that ended at `ended_at` can no longer land."""
    # The clock is cut to whole milliseconds, so one more makes sure that `settle` has passed.
    return ended_at + policy.settle + 1


def key_outlasts(header: Header, op: Op, policy: Policy, at: int) -> bool:
    """Whether the provider will still know the key when an attempt claimed `at` goes quiet."""
    quiet = quiet_after(at + max(policy.timeout, header.lease), policy)
    return quiet <= op.first_claim + policy.key_ttl


def check_key(draft: Draft, step_id: str, operation: Operation, op: Op, landed_by: int) -> None:
    """Record it if a repeat ran so long that the provider may have forgotten its key.

    A repeat is claimed only if its key will outlast it, but it can overrun its timeout. `op` is as
    it was while that attempt held its claim.
    """
    assert op.claim
    if op.attempts == 1 and op.answers:
        return
    if not (op.in_doubt or op.landed) or draft.state.plan.declaration(step_id).kind is READONLY:
        return
    expires_at = op.first_claim + draft.state.policy(step_id, operation).key_ttl
    if landed_by + draft.lookups.leap > expires_at:
        draft.emit(e.KeyExpired(draft.now, step_id, operation, op.claim.number))
