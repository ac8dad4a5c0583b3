"""A session: a run whose caller adds one step at a time, until it is closed or left."""

from sagas.core import events as e
from sagas.core.commands import Add, Close
from sagas.core.decide.draft import Draft
from sagas.core.enums import Operation, ReasonCode, Status
from sagas.core.errors import Refused
from sagas.core.limits import MAX_STEPS
from sagas.core.state import AT_REST, Cause, State, Wall

BY_IDLENESS = "idle"


class Busy(Refused):
    """Another operation is under way. The caller's turn comes when it is over."""


def add(draft: Draft, command: Add) -> None:
    plan, header = draft.state.plan, draft.header
    if command.step in plan.layout:
        return
    if not header.open or header.leaving:
        raise Refused(
            "the session takes no more steps: it was closed, was cancelled or went idle, and is "
            f"now {header.status}. Open one with a new key."
        )
    if not header.status.settled:
        raise Busy("the session runs one operation at a time, and one is under way.")
    if header.status is not Status.OPEN:
        raise Refused(
            f"the session is {header.status}, and takes no step until a person has acted. "
            f"`sagas why {header.run_id}` says what to do."
        )
    if len(plan.steps) >= MAX_STEPS:
        raise Refused(f"a session has at most {MAX_STEPS:,} steps. Close it, and open another.")
    declared = (
        None if plan.catalogue.get(command.name) == command.declaration else command.declaration
    )
    draft.emit(e.Added(draft.now, command.step, command.name, command.args, declared))
    draft.emit(e.Intent(draft.now, command.step, Operation.DO, 1))


def close(draft: Draft, command: Close) -> None:
    """Close the session. Closing twice is harmless, since the request may be sent twice."""
    header = draft.header
    if header.open and (not header.leaving or header.wall is Wall.PASSED):
        draft.emit(e.Closed(draft.now, command.by, command.reason))


def idle_at(state: State) -> int | None:
    """When the session will be idle. Time on a step or waiting for a person does not count."""
    terms, header = state.plan.session, state.header
    waiting = header.status is Status.OPEN and not (header.active or header.unwinding)
    if terms and terms.idle and waiting and not header.leaving:
        return header.open_since + terms.idle
    return None


def end_if_due(draft: Draft) -> None:
    """Finish a session's undo, unwind it if it was left, or act on its idle timeout."""
    header, terms = draft.header, draft.state.plan.session
    assert terms
    if header.unwinding:
        at_rest = all(op.phase in AT_REST and not op.trouble for *_, op in draft.state.active_ops())
        if header.cursor < header.floor and at_rest:
            failed = header.unwinding.step
            marked = failed and draft.state.step(failed).remedy
            draft.emit(e.Reopened(draft.now, header.unwinding if marked else None))
    elif header.leaving:
        if header.wall is Wall.AHEAD:
            draft.emit(e.Unwinding(draft.now, header.leaving))
    elif (at := idle_at(draft.state)) is not None and draft.reached(at):
        if terms.on_idle == "close":
            draft.emit(e.Closed(draft.now, BY_IDLENESS, None))
        else:
            draft.emit(e.Left(draft.now, Cause(ReasonCode.IDLE)))
