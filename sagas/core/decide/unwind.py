"""Compensation: a cursor walks back through the plan, one step at a time.

A step's position is after all that it depends on, so dependents are undone first. A failure or a
cancel starts the walk. So does an explicit undo, which is the only way back through a wall.

A set of steps is undone by a walk of its own, which touches nothing else in the run.
"""

from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import NamedTuple

from sagas.core import events as e
from sagas.core.commands import Approve, Undo
from sagas.core.decide import locks
from sagas.core.decide.draft import Draft
from sagas.core.decide.operation import park_if_presumed
from sagas.core.decide.operator import require_step
from sagas.core.decide.status import is_passed_over
from sagas.core.effects import effect_state, is_live
from sagas.core.enums import Kind, Operation, ReasonCode, Status
from sagas.core.errors import Conflict, Refused
from sagas.core.events import Intent, Unwound
from sagas.core.nodes import UndoSet
from sagas.core.outline import outline
from sagas.core.state import AT_REST, Cause, Flow, Op, Phase, State, StepRecord, Wall

_MOST_NAMED = 5


def unwind(draft: Draft) -> None:
    """Move the cursor back until it reaches a step that has to be waited for."""
    while draft.header.cursor >= draft.header.floor and not draft.blocker:
        step_id = draft.state.last_begun(draft.header.cursor)
        if not _unwind_step(draft, step_id):
            return
        draft.emit(Unwound(draft.now, step_id))


def drive_set(draft: Draft, set_id: str, flow: Flow) -> None:
    """Move a set's walk on. An `attempt` that leaves an effect standing parks at its end."""
    node = draft.state.plan.layout.node(set_id)
    assert isinstance(node, UndoSet)
    if draft.header.unwinding and node.why != "asked":
        draft.emit(e.Stopped(draft.now, set_id))
        return
    for step_id in node.steps[flow.finished :]:
        if draft.blocker or not _unwind_step(draft, step_id):
            return
        draft.emit(Unwound(draft.now, step_id, set_id))
    state = draft.state
    if draft.blocker or any(at in node.steps and state.step(at).busy for at in draft.header.active):
        return
    state.require_loaded(node.steps if node.why == "attempt" else ())
    if node.why == "attempt" and (left := [at for at in node.steps if state.step(at).stands]):
        named = ", ".join(left[:_MOST_NAMED]) + ", …" * (len(left) > _MOST_NAMED)
        cause = Cause(ReasonCode.EFFECT_STANDS, set_id, detail=named)
        draft.emit(e.Stopped(draft.now, set_id, cause, parked=True))
    else:
        draft.emit(e.Passed(draft.now, set_id))


def _unwind_step(draft: Draft, step_id: str) -> bool:
    """Start what the step needs next, and say whether unwinding may pass it."""
    step = draft.state.step(step_id)
    if step.do is None:
        return True
    for operation, op in step.ops():
        if is_passed_over(draft.state, step_id, operation, op):
            return draft.reached(op.quiet_at)
        if op.phase not in AT_REST:
            return False
    compensation = _next_compensation(draft, step_id, step)
    if compensation is None:
        return not park_if_presumed(draft, step_id)
    if draft.reached(step.do.quiet_at) and not draft.header.paused and locks.request_locks(draft):
        withdrawn = step.op(compensation)
        draft.emit(
            Intent(draft.now, step_id, compensation, withdrawn.attempts + 1 if withdrawn else 1)
        )
    return False


def _next_compensation(draft: Draft, step_id: str, step: StepRecord) -> Operation | None:
    assert step.do
    if not (step.do.landed or step.do.in_doubt) or draft.state.wall_for(step_id) is Wall.PASSED:
        return None
    declared = draft.state.declaration(step_id)
    if declared.undo and _untried(step.undo):
        return Operation.UNDO
    no_inverse = step.undo is None or step.undo.phase is Phase.FAILED
    if declared.remedy and no_inverse and _untried(step.remedy):
        return Operation.REMEDY
    return None


def _untried(op: Op | None) -> bool:
    return op is None or op.phase is Phase.WITHDRAWN


# An explicit undo: choosing its steps, checking it, and starting the walk.


class StepToUndo(NamedTuple):
    """A step that is still in effect, and the compensation to try first, if it has one."""

    step: str
    compensation: Operation | None


def request_undo(draft: Draft, command: Undo) -> None:
    state = draft.state
    chosen = reversals(state, command.last, command.to, command.only)
    if problem := undo_obstacle(state, command, chosen):
        raise Refused(problem)
    signed, only = (command.by, command.reason), command.only is not None
    goes_on = only and _goes_on(state, chosen)
    asked = (chosen[-1].step, _extent(command), command.key, only, goes_on)
    draft.emit(e.UndoRequested(draft.now, command.by, command.reason, *asked))
    for set_id in () if goes_on else state.header.undoing:
        draft.emit(e.Stopped(draft.now, set_id))
    if only:
        draft.undo_steps((step_id for step_id, _ in chosen), "asked")
    for step_id, _ in chosen:
        if state.op(step_id, Operation.DO).stray:
            draft.emit(e.LateEffectSettled(draft.now, step_id, Operation.DO, False, *signed))
    for step_id, operation, op in _failed_compensations(state, chosen):
        # It gets fresh attempts, and is withdrawn so that it waits until the walk reaches it.
        generation = op.generation + bool(op.attempts)
        draft.emit(e.Retried(draft.now, step_id, operation, *signed, generation))
        draft.emit(e.Withdrawn(draft.now, step_id, operation))
    for step_id, operation, op in () if goes_on else draft.state.active_ops():
        if op.phase is Phase.PARKED and operation is Operation.DO:
            draft.emit(e.Failed(draft.now, step_id, operation, op.parked or ReasonCode.STEP_FAILED))
        elif op.phase is Phase.PARKED:
            draft.emit(e.Skipped(draft.now, step_id, operation, *signed))


def undo_approved(draft: Draft, step_id: str, approval: Approve) -> None:
    """Undo the steps that this one asked to, unless someone has done so meanwhile."""
    asked = draft.state.plan.declaration(step_id).undoes or ()
    draft.state.require_loaded(asked)
    left = [at for at in asked if draft.state.step(at).stands and not draft.state.undo_set(at)]
    if left and (wall := wall_since(draft.state, step_id)):
        raise Refused(
            f"{wall} is a point of no return, and came after this request. "
            "Deny the request, and ask for the undo again."
        )
    if left:
        undo = Undo(only=tuple(left), force=True, by=approval.by, reason=approval.reason)
        request_undo(draft, undo)


def wall_since(state: State, step_id: str) -> str | None:
    """A wall that was added after this step of a session, and that is or may come into effect."""
    added = takewhile(lambda each: each.id != step_id, reversed(state.plan.additions))
    walls = [each.id for each in added if each.step and state.plan.is_wall(each.id)]
    state.require_loaded(walls)
    return next((at for at in walls if is_live(state.step(at))), None)


def _goes_on(state: State, chosen: list[StepToUndo]) -> bool:
    """Whether the run may still go forward after an undo of only these steps."""
    header = state.header
    if state.plan.workflow:
        strays = all(state.op(step_id, Operation.DO).stray for step_id, _ in chosen)
        return bool(chosen) and strays and not (header.unwinding or header.abandoned)
    return header.open and not (header.leaving or header.unwinding)


def reversals(
    state: State, last: int | None, to: str | None, only: Collection[str] | None = None
) -> list[StepToUndo]:
    """The steps that an explicit undo covers, newest first. By default, all still in effect."""
    for step_id in (to,) if to is not None else only or ():
        require_step(state, step_id)
    plan, floor = state.plan, state.plan.position(to) if to else 0
    effects = [step_id for step_id, _ in outline(state) if plan.position(step_id) >= floor]
    effects = [each for each in effects if plan.declaration(each).kind is not Kind.READONLY]
    standing = [step_id for step_id in reversed(effects) if state.step(step_id).stands]
    if only is not None:
        standing = [*filter(set(only).__contains__, standing)]
    return [StepToUndo(step_id, _compensation_of(state, step_id)) for step_id in standing[:last]]


def _compensation_of(state: State, step_id: str) -> Operation | None:
    step, declared = state.step(step_id), state.declaration(step_id)
    if step.outlived:
        # Its undo has already run, and the provider would ignore a repeat with that key.
        return None
    if declared.undo and not (step.undo and step.undo.phase is Phase.FAILED):
        return Operation.UNDO
    return Operation.REMEDY if declared.remedy else None


def undo_obstacle(state: State, command: Undo, chosen: list[StepToUndo]) -> str | None:
    """Why this undo is refused, if it is."""
    header = state.header
    beside = command.only is not None and _goes_on(state, chosen)
    if not (beside or header.status.ended or header.status in (Status.OPEN, Status.NEEDS_HUMAN)):
        return (
            f"the run is {header.status}, so it can't be undone yet. "
            "Wait until it has ended or needs a person, or cancel it."
        )
    if header.redacted:
        return (
            "the run was redacted, which erased the values that its undos need. "
            "Reverse its effects by hand."
        )
    # Not only the active ones: a step that was counted as failed is at rest, and still in doubt.
    ops = ((each, op) for each, _ in outline(state) for _, op in state.step(each).ops())
    for step_id, op in ops:
        if op.accepted and not op.dispute:
            awaited = "child run" if state.plan.declaration(step_id).child else "answer"
            return f"{step_id} is waiting for its {awaited}. Undo once that is over."
        if op.unknown or (op.claim and not beside):
            return f"the outcome of {step_id} is unknown. Probe or resolve it, then undo."
        if op.bad_output:
            return f"the output of {step_id} was not stored. Give it with resolve, then undo."
    if problem := command.only and _obstacle_to_only(state, command.only, chosen, command.force):
        return problem
    if not chosen:
        extent = f" from {command.to} on" if command.to else ""
        for step_id, _ in outline(state):
            if effect_state(state.step(step_id)) == "unconfirmed":
                return (
                    f"there is nothing to undo{extent}, unless {step_id} took effect before it "
                    "reported an error. If it did, resolve it as landed, then undo."
                )
        return f"there is nothing to undo{extent}: no step is still in effect."
    if command.last and len(chosen) < command.last:
        few = "1 is" if len(chosen) == 1 else f"{len(chosen)} are"
        return f"can't undo the last {command.last} steps: only {few} still in effect."
    if beyond := not beside and _already_undoing_to(state, chosen):
        return (
            f"the run is already undoing its steps back to {beyond}, so it can't stop sooner. "
            "Undo that far, or retry or skip what has failed."
        )
    lasting = [step_id for step_id, compensation in chosen if compensation is None]
    if lasting and not command.force:
        return (
            f"there is no undo or remedy for {', '.join(lasting)}. "
            "Force the undo to leave that in effect and undo the rest."
        )
    return None


def _obstacle_to_only(
    state: State, only: Collection[str], chosen: list[StepToUndo], force: bool
) -> str | None:
    taken = {step_id for step_id, _ in chosen}
    for step_id in only:
        if step_id not in taken:
            return f"{step_id} is not in effect, so there is nothing of it to undo."
        if _goes_on(state, chosen) and state.undo_set(step_id):
            return f"{step_id} is already being undone."
    # A workflow never knew of a stray effect, so nothing that it did rests on one.
    known = [step_id for step_id in taken if not state.op(step_id, Operation.DO).stray]
    plan = state.plan
    for later, _ in () if force else outline(state):
        step = state.step(later)
        if later in taken or plan.declaration(later).kind is Kind.READONLY:
            continue
        if step.stands or (step.do and step.do.phase not in (*AT_REST, Phase.PARKED)):
            for step_id in known:
                after = plan.position(later) > plan.position(step_id)
                if after and not plan.layout.are_siblings(later, step_id):
                    return (
                        f"{later} came after {step_id}, and may depend on it. Undo that too, or "
                        "force the undo to leave it in effect."
                    )
    return None


def _already_undoing_to(state: State, chosen: list[StepToUndo]) -> str | None:
    """The oldest step that an earlier cancel or undo is still to take back, if it is not chosen."""
    for step_id, compensation in reversed(reversals(state, None, None)):
        if is_being_undone(state, step_id) and (step_id, compensation) not in chosen:
            return step_id
    return None


def is_being_undone(state: State, step_id: str) -> bool:
    """Whether the step stands, and a cancel or an undo that has begun is still to take it back."""
    header, step = state.header, state.step(step_id)
    if header.abandoned or header.status.ended or not step.stands:
        return False
    leaving = header.leaving and header.wall is not Wall.PASSED
    floor = header.kept if leaving else header.floor if header.unwinding else None
    compensation = _compensation_of(state, step_id)
    op = step.op(compensation) if compensation else None
    owed = compensation and not (op and op.phase is Phase.SKIPPED)
    in_reach = state.undo_set(step_id) or (
        floor is not None and state.plan.position(step_id) >= floor
    )
    return bool(owed and in_reach and state.wall_for(step_id) is not Wall.PASSED)


def _failed_compensations(
    state: State, chosen: list[StepToUndo]
) -> Iterator[tuple[str, Operation, Op]]:
    for step_id, compensation in chosen:
        op = state.step(step_id).op(compensation) if compensation else None
        if compensation and op and op.phase in (Phase.PARKED, Phase.SKIPPED):
            yield step_id, compensation, op


def is_repeated_undo(state: State, command: Undo) -> bool:
    """Whether this undo was already made. Raises `Conflict` if its key was used for another."""
    before = _extent_under_key(state, command.key) if command.key else None
    if before not in (None, _extent(command)):
        raise Conflict(
            f"the key {command.key!r} was used for a different undo ({before}). Use a new key."
        )
    return before is not None


def _extent(command: Undo) -> str:
    """How far the undo goes, in the words that are stored with its key."""
    if command.only is not None:
        return f"only {', '.join(sorted(command.only))}"
    return f"last {command.last}" if command.last else f"to {command.to}" if command.to else "all"


def _extent_under_key(state: State, key: str) -> str | None:
    if not (state.header.undo_cause or state.plan.workflow):
        return None
    keys = (entry for step_id, _ in outline(state) for entry in state.step(step_id).undo_keys)
    return next((asked for used, asked in keys if used == key), None)
