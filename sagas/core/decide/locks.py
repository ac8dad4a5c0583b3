"""A run joins the queues of all its locks in one commit, and holds them when it heads them all.

Every queue is thus in the same order, so no two runs can wait for each other.
"""

from sagas.core import events as e
from sagas.core.decide.draft import Draft
from sagas.core.decide.operation import start_unwinding
from sagas.core.enums import ReasonCode
from sagas.core.state import Cause, Hold


def secure(draft: Draft) -> bool:
    """Whether the run may begin a call. If it has yet to ask for its locks, it asks."""
    header = draft.header
    if header.locks and header.hold is Hold.NONE:
        draft.emit(e.LocksRequested(draft.now, draft.now + header.lock_timeout))
    return not header.locks or header.hold is Hold.HELD


def tend(draft: Draft) -> None:
    header = draft.header
    if header.hold not in (Hold.WAITING, Hold.OVERDUE):
        return
    if set(draft.lookups.holders(header.locks)) == {header.run_id}:
        draft.emit(e.LocksTaken(draft.now))
    elif header.hold is Hold.WAITING and draft.reached(header.lock_deadline):
        # With nothing done it unwinds at once. An undo keeps its place, and calls a person.
        draft.emit(e.LocksOverdue(draft.now))
        start_unwinding(draft, Cause(ReasonCode.LOCK_TIMEOUT))
