"""Going forward: starting the steps that are ready, and the run's deadline."""

from sagas.core.decide.draft import Draft
from sagas.core.decide.operation import start_unwinding
from sagas.core.decide.status import blocker
from sagas.core.events import Intent
from sagas.core.state import Cause, Wall
from sagas.core.words import Operation, ReasonCode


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
    if not draft.header.ready or blocker(draft.state):
        return
    for step_id in draft.header.ready:
        if all(draft.state.step(earlier).done for earlier in draft.state.plan.step(step_id).after):
            draft.emit(Intent(draft.now, step_id, Operation.DO, 1))
