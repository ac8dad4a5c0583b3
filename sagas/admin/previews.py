"""What a person should know before deciding about a run: the evidence, and what would follow."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from sagas.api.decisions import rehearsal
from sagas.console.visits import Visit
from sagas.core.context import to_datetime
from sagas.core.decide.operator import target
from sagas.core.enums import EventType, Operation
from sagas.core.ids import call_name
from sagas.core.journal import read_events
from sagas.core.plan import Policy
from sagas.core.state import Op
from sagas.reports.explain import call_window, key_warning
from sagas.reports.models import ApprovalRequest, Event, Report


class RunSnapshot:
    def __init__(self, visit: Visit, run_id: str) -> None:
        self.backend = visit.backend
        self.snapshot = self.backend.load(visit.run(run_id).id, whole=True)
        self.state, self.reading = self.snapshot.state, self.backend.read(self.snapshot)
        self.rehearsal = rehearsal(self.backend, self.reading)

    @cached_property
    def report(self) -> Report[Any]:
        return self.reading.report()

    def request(self, request_id: str) -> ApprovalRequest | None:
        return next((each for each in self.report.approvals if each.id == request_id), None)


MOST_EVENTS = 40
_ROUTINE = (EventType.INTENT, EventType.PROBE_INTENT, EventType.RECALLED, EventType.UNWOUND)


@dataclass(frozen=True)
class CallEvidence:
    name: str
    operation: Operation
    op: Op
    policy: Policy
    keys: list[str]
    args: Any
    window: list[datetime]
    """When it may have landed, if that is in doubt."""
    key_warning: str
    quiet_at: datetime | None
    quiet: bool
    may_be_gone: bool


def call_evidence(shown: RunSnapshot, step_id: str) -> CallEvidence | None:
    """`None` for a wait or a loop, and for a step that has not begun."""
    state, reading = shown.state, shown.reading
    if not (state.plan.is_step(step_id) and state.step(step_id).ops()):
        return None
    operation, op = target(state, step_id, settling=True)
    doubted = {doubt.generation for doubt in op.doubts if op.in_doubt and not doubt.written_off}
    generations = {op.dispute.generation} if op.dispute else doubted or {op.generation}
    unsure = op.in_doubt or op.dispute or op.unconfirmed
    return CallEvidence(
        name=call_name(step_id, operation),
        operation=operation,
        op=op,
        policy=state.policy(step_id, operation),
        keys=[reading.key(step_id, operation, each) for each in sorted(generations)],
        args=reading.value(state.step(step_id).args),
        window=[*map(to_datetime, call_window(state, op))] if unsure else [],
        key_warning=key_warning(state.policy(step_id, operation)),
        quiet_at=to_datetime(op.quiet_at) if (unsure or op.unknown) and op.quiet_at else None,
        quiet=op.quiet_at <= reading.now,
        may_be_gone=state.step(step_id).may_be_gone(operation),
    )


def step_events(shown: RunSnapshot, step_id: str) -> tuple[list[Event], int]:
    """The step's newest events up to the version shown, and how many came before them."""
    engine, run_id = shown.backend.engine, shown.state.header.run_id
    entries = engine.insist(lambda: engine.store.journal(run_id, shown.snapshot.stored.entries))
    own = [
        event
        for event in read_events(entries)
        if getattr(event, "step", None) == step_id and event.__struct_config__.tag not in _ROUTINE
    ]
    return shown.reading.journal(own[-MOST_EVENTS:]), max(len(own) - MOST_EVENTS, 0)
