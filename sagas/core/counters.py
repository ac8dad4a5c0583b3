"""The statistics that a commit adds to. Their names are stored, so never change one.

Each costs the commit one more Redis command, so a step that simply lands adds to none.
"""

from collections.abc import Collection, Sequence

from sagas.core import events as e
from sagas.core.decide.answers import BY_CHILD, BY_PROBE
from sagas.core.enums import DO, READONLY, UNDO_FAILURES, Operation, Outcome, ReasonCode, Status
from sagas.core.state import Hold, State

UNKNOWN = "unknown"
OVERDUE = "overdue"
WAITS = ("answer", "child", "limit")
_UNSURE = (Outcome.UNKNOWN, Outcome.UNCONFIRMED)
_END_ATTEMPTS = frozenset({e.LeaseLost, e.Reported, e.Overdue})


def ended(status: Status) -> str:
    return f"ended:{status}"


def parked(reason: ReasonCode) -> str:
    return f"parked:{reason}"


def landed(operation: Operation) -> str:
    return f"landed:{operation}"


def failed(operation: Operation) -> str:
    return f"failed:{operation}"


def answered(outcome: Outcome) -> str:
    return f"answered:{outcome}"


def began(wait: str) -> str:
    return f"began:{wait}"


def over(wait: str) -> str:
    return f"over:{wait}"


def waits(before: State | None, after: State, changed: Collection[str]) -> list[str]:
    """A counter for each wait that begins or ends. Their difference needs no index of the runs."""
    was, now = _waits(before, changed) if before else {}, _waits(after, changed)
    if not (was or now):
        return []
    begun = [began(kind) for name, kind in now.items() if name not in was]
    return begun + [over(kind) for name, kind in was.items() if name not in now]


def _waits(state: State, step_ids: Collection[str]) -> dict[object, str]:
    found: dict[object, str] = {}
    if state.header.limit and state.header.hold in (Hold.WAITING, Hold.OVERDUE):
        found[None] = "limit"
    for step_id in step_ids:
        # Only a call that has had a doubt can be accepted, and any other step is spared the rest.
        step = state.steps.get(step_id)
        if step and step.do and (step.do.doubts or step.undo or step.remedy):
            kind = "child" if state.plan.declaration(step_id).child else "answer"
            found |= {(step_id, at): kind for at, op in step.ops() if op.accepted}
    return found


def counts(after: State, events: Sequence[e.Event]) -> list[str]:
    """The name of each counter to increment for these events."""
    names: list[str] = []
    for version, event in enumerate(events, after.header.version - len(events) + 1):
        if isinstance(event, e.OpEvent):
            if type(event) in _END_ATTEMPTS and _leaves_doubt(after, event):
                names += (UNKNOWN, OVERDUE) if type(event) is e.Overdue else (UNKNOWN,)
            elif type(event) is e.Answered and event.by not in (BY_CHILD, BY_PROBE):
                names.append(answered(Outcome.LANDED if event.landed else Outcome.REJECTED))
            if event.operation is DO:
                continue
            # A report, a late report, a probe and a person can each bring the news, but only once.
            if after.op(event.step, event.operation).landed == version:
                names.append(landed(event.operation))
            elif isinstance(event, e.Parked) and event.code in UNDO_FAILURES:
                names.append(failed(event.operation))
        elif isinstance(event, e.StatusChanged):
            if event.status.ended:
                names.append(ended(event.status))
            elif event.status is Status.NEEDS_HUMAN and event.cause:
                names.append(parked(event.cause.code))
    return names


def _leaves_doubt(after: State, event: e.OpEvent) -> bool:
    """Whether the attempt counts as unknown.

    An error in `rejects=` or `unavailable=` that waits for its probe does not, or every declined
    card would.
    """
    unknown = type(event) is not e.Reported or event.outcome in _UNSURE
    return unknown and after.plan.declaration(event.step).kind is not READONLY
