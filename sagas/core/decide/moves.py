"""What an operation with nothing in flight should do next. This is the settling ladder."""

from enum import Enum, auto

from msgspec import Struct

from sagas.core.decide.draft import Draft
from sagas.core.decide.timing import key_outlasts
from sagas.core.enums import DO, Operation, ReasonCode
from sagas.core.evolve_op import NO_MORE_PROBES
from sagas.core.plan import Policy
from sagas.core.state import AT_REST, Op, Wall


class Act(Enum):
    CALL = auto()
    PROBE = auto()
    PRESUME = auto()
    FAIL = auto()
    WITHDRAW = auto()
    PARK = auto()
    HOLD = auto()


class Move(Struct, frozen=True):
    act: Act
    at: int = 0
    code: ReasonCode = ReasonCode.STEP_FAILED


def next_move(draft: Draft, step_id: str, operation: Operation, op: Op) -> Move:
    if draft.header.held:
        return Move(Act.HOLD)
    move = _ladder(draft, step_id, operation, op)
    return Move(Act.HOLD) if draft.header.paused and move.act in (Act.CALL, Act.PROBE) else move


def _ladder(draft: Draft, step_id: str, operation: Operation, op: Op) -> Move:
    step = draft.state.step(step_id)
    if step.disputed:
        return Move(Act.HOLD)
    policy = draft.state.policy(step_id, operation)
    if op.in_doubt:
        return _settle(draft, step_id, operation, op, policy)
    if _exhausted(op, policy):
        move = Move(Act.FAIL, code=op.refusal or ReasonCode.STEP_FAILED)
    elif draft.blocker:
        move = Move(Act.HOLD)
    else:
        move = _call(draft, step_id, operation, op)
    if operation is not DO:
        assert step.do
        needed = (step.do.landed or step.do.in_doubt) and not _walled_off(draft, step_id)
        return move if needed else Move(Act.WITHDRAW)
    if move.act is Act.FAIL:
        return move
    if draft.header.unwinding or draft.header.leaving:
        return Move(Act.WITHDRAW)
    if draft.overdue and draft.header.wall is Wall.PASSED:
        return Move(Act.PARK, code=ReasonCode.DEADLINE_PASSED)
    return move


def _walled_off(draft: Draft, step_id: str) -> bool:
    return draft.state.wall_for(step_id) is Wall.PASSED


def _exhausted(op: Op, policy: Policy) -> bool:
    return op.refusal is not None or op.attempts - op.spent > policy.retries


def _call(draft: Draft, step_id: str, operation: Operation, op: Op) -> Move:
    if operation is DO:
        return Move(Act.CALL, op.not_before)
    do = draft.state.op(step_id, DO)
    if do.phase not in AT_REST or draft.state.wall_for(step_id) is Wall.MAYBE:
        return Move(Act.HOLD)
    # An undo must never overtake a request that is still on its way.
    return Move(Act.CALL, max(op.not_before, do.quiet_at))


def _settle(draft: Draft, step_id: str, operation: Operation, op: Op, policy: Policy) -> Move:
    repeat = _repeat(draft, step_id, operation, op, policy)
    probe = _probe(op, policy)
    presume = _presume(draft, step_id, operation)
    if operation is DO and (draft.header.unwinding or draft.header.leaving):
        # Calling again could make the very effect that the run is trying to be rid of.
        move = probe or presume or repeat
    elif op.probe_wanted:
        move = probe or repeat or presume
    else:
        move = repeat or probe or presume
    return move or Move(Act.PARK, code=ReasonCode.UNKNOWN_OUTCOME)


def _repeat(
    draft: Draft, step_id: str, operation: Operation, op: Op, policy: Policy
) -> Move | None:
    if not policy.idempotent or _exhausted(op, policy):
        return None
    if operation is not DO and _walled_off(draft, step_id):
        return None
    move = _call(draft, step_id, operation, op)
    at = max(draft.now, move.at) + draft.lookups.leap
    return move if key_outlasts(draft.header, op, policy, at) else None


def _probe(op: Op, policy: Policy) -> Move | None:
    if not (policy.probe or op.probe_wanted):
        return None
    if op.probe_failures == NO_MORE_PROBES or op.probe_failures > policy.retries:
        return None
    return Move(Act.PROBE, max(op.probe_not_before, op.quiet_at if op.probe_at_quiet else 0))


def _presume(draft: Draft, step_id: str, operation: Operation) -> Move | None:
    undo = draft.state.plan.declaration(step_id).undo
    before_wall = draft.header.wall is Wall.AHEAD
    if operation is DO and undo and undo.when_unknown and before_wall:
        return Move(Act.PRESUME)
    return None
