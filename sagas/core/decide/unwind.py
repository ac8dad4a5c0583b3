"""Unwinding: a cursor walks back through the plan, one step at a time.

A step's position is later than that of all it depends on, so walking back undoes dependents first.
"""

from sagas.core.decide import locks
from sagas.core.decide.draft import Draft
from sagas.core.decide.operation import park_if_presumed
from sagas.core.decide.status import is_passed_over
from sagas.core.enums import Operation
from sagas.core.events import Intent, Unwound
from sagas.core.state import AT_REST, Op, Phase, StepRecord, Wall


def unwind(draft: Draft) -> None:
    while draft.header.cursor >= draft.header.floor and not draft.blocker:
        step_id = draft.state.last_begun(draft.header.cursor)
        if not _deal_with(draft, step_id):
            return
        draft.emit(Unwound(draft.now, step_id))


def _deal_with(draft: Draft, step_id: str) -> bool:
    """Start what the step needs next, and say whether unwinding may pass it."""
    step = draft.state.step(step_id)
    if step.do is None:
        return True
    for operation, op in step.ops():
        if is_passed_over(draft.state, step_id, operation, op):
            return draft.reached(op.quiet_at)
        if op.phase not in AT_REST:
            return False
    counter = _counter(draft, step_id, step)
    if counter is None:
        return not park_if_presumed(draft, step_id)
    if draft.reached(step.do.quiet_at) and not draft.header.paused and locks.secure(draft):
        withdrawn = step.op(counter)
        draft.emit(Intent(draft.now, step_id, counter, withdrawn.attempts + 1 if withdrawn else 1))
    return False


def _counter(draft: Draft, step_id: str, step: StepRecord) -> Operation | None:
    assert step.do
    if not (step.do.landed or step.do.in_doubt) or draft.state.wall_for(step_id) is Wall.PASSED:
        return None
    declared = draft.state.plan.declaration(step_id)
    if declared.undo and _untried(step.undo):
        return Operation.UNDO
    no_inverse = step.undo is None or step.undo.phase is Phase.FAILED
    if declared.remedy and no_inverse and _untried(step.remedy):
        return Operation.REMEDY
    return None


def _untried(op: Op | None) -> bool:
    return op is None or op.phase is Phase.WITHDRAWN
