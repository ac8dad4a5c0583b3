"""Going forward: starting what is ready, and the run's deadline."""

from sagas.core.decide import flows, locks
from sagas.core.decide.draft import Draft
from sagas.core.decide.operation import start_unwinding
from sagas.core.enums import DO, ReasonCode
from sagas.core.events import Intent
from sagas.core.nodes import PlanStep
from sagas.core.state import Cause, Wall


def keep_deadline(draft: Draft) -> None:
    header = draft.header
    if header.deadline is None or header.unwinding or header.status.ended:
        return
    if draft.reached(header.deadline) and header.wall is Wall.AHEAD and _unfinished(draft):
        start_unwinding(draft, Cause(ReasonCode.DEADLINE_PASSED))


def _unfinished(draft: Draft) -> bool:
    """A run whose every step is done has met its deadline, whatever is disputed later."""
    state = draft.state
    return bool(state.header.ready) or not all(
        state.step(step_id).done for step_id in state.header.active
    )


def go_forward(draft: Draft) -> None:
    if not draft.header.ready or draft.blocker or draft.header.paused or not locks.secure(draft):
        return
    layout, ready = draft.state.plan.layout, draft.header.ready
    # A loop, a branch or a wait goes first, since if it fails nothing beside it should begin.
    for step_id in ready:
        if not isinstance(layout.node(step_id), PlanStep):
            flows.enter(draft, step_id)
            return
    for step_id in ready:
        draft.emit(Intent(draft.now, step_id, DO, 1))
