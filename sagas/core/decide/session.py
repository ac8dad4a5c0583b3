"""A session: a run whose caller adds steps and waits, until it is closed or left."""

from sagas.core import events as e
from sagas.core.commands import Add, AddNode, Close
from sagas.core.decide import flows
from sagas.core.decide.draft import Draft
from sagas.core.enums import Kind, Operation, Outcome, ReasonCode, Status
from sagas.core.errors import Refused
from sagas.core.limits import MAX_STEPS
from sagas.core.nodes import Keep, UndoSet
from sagas.core.state import AT_REST, Cause, State, Wall

BY_IDLENESS = "idle"


class Busy(Refused):
    """Another operation is under way. The caller's turn comes when it is over."""


def add(draft: Draft, command: Add | AddNode) -> None:
    """Grow the session for its caller. An effect or a `keep` waits its turn, unless `at_once`."""
    plan, header, status = draft.state.plan, draft.header, draft.header.status
    if (command.step if isinstance(command, Add) else command.node.id) in plan.layout:
        return
    if not header.open or header.leaving:
        raise Refused(
            "the session takes no more steps: it was closed, was cancelled or went idle, and is "
            f"now {status}. Open one with a new key."
        )
    if isinstance(command, AddNode):
        waits = isinstance(command.node, Keep)
    elif command.declaration.kind is Kind.READONLY:
        waits = not command.at_once
    else:
        # An undo that walks back through the session would take back a step added meanwhile.
        waits = not command.at_once or header.unwinding is not None
    if waits and not status.settled:
        raise Busy("the session runs one effect at a time, and an operation is under way.")
    if status in (Status.PAUSED, Status.NEEDS_HUMAN) or (waits and status is not Status.OPEN):
        raise Refused(
            f"the session is {status}, and takes no step until a person has acted. "
            f"`sagas why {header.run_id}` says what to do."
        )
    if len(plan.steps) >= MAX_STEPS:
        raise Refused(f"a session has at most {MAX_STEPS:,} steps. Close it, and open another.")
    grow(draft, command)


def grow(draft: Draft, command: Add | AddNode) -> None:
    """Add a step or another node to the plan, and begin it."""
    if isinstance(command, Add):
        step_id, declared = command.step, command.declaration
        new = None if draft.state.plan.catalogue.get(command.name) == declared else declared
        at_once = command.at_once and declared.kind is not Kind.READONLY
        draft.emit(e.Added(draft.now, step_id, command.name, command.args, new, at_once))
        draft.emit(e.Intent(draft.now, step_id, Operation.DO, 1))
        if declared.undoes:
            terms = (command.args, declared.role, draft.now + declared.approval_expires)
            draft.emit(e.ApprovalRequested(draft.now, step_id, Operation.DO, *terms))
    elif isinstance(node := command.node, UndoSet):
        draft.undo_steps(node.steps, node.why, node.id)
    else:
        draft.emit(e.NodeAdded(draft.now, node.id, node))
        flows.enter(draft, node.id)


def land_at_once(draft: Draft, step_id: str, by: str) -> None:
    """A step that `undoes` has no code, so its approver takes the place of a worker."""
    where = (draft.now, step_id, Operation.DO)
    draft.emit(e.Intent(*where, 1))
    draft.emit(e.Claimed(*where, 1, by, ""))
    draft.emit(e.Reported(*where, 1, Outcome.LANDED))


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
        if header.wall is Wall.AHEAD and not header.undoing:
            draft.emit(e.Unwinding(draft.now, header.leaving))
    elif (at := idle_at(draft.state)) is not None and draft.reached(at):
        if terms.on_idle == "close":
            draft.emit(e.Closed(draft.now, BY_IDLENESS, None))
        else:
            draft.emit(e.Left(draft.now, Cause(ReasonCode.IDLE)))
