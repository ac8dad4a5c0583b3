"""What a person should know before deciding about a run: the evidence, and what would follow."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from sagas.api.decisions import rehearsal, undo_command
from sagas.api.run import Run
from sagas.core import commands
from sagas.core.context import to_datetime
from sagas.core.decide.operator import require_step, target
from sagas.core.enums import EventType, Kind, Operation, Status
from sagas.core.ids import call_name
from sagas.core.journal import read_events
from sagas.core.messages import is_pulled
from sagas.core.plan import Policy
from sagas.core.state import Op, Phase, Wall
from sagas.reports.actions import troubles
from sagas.reports.build import describe
from sagas.reports.explain import UnrecordedCall, call_window, key_warning, unrecorded_calls
from sagas.reports.models import ApprovalRequest, Event, ImpactStep, Report, UndoPreview

MOST_EVENTS = 40
_ROUTINE = (EventType.INTENT, EventType.PROBE_INTENT, EventType.RECALLED, EventType.UNWOUND)

REPAIRS: dict[str, tuple[str, dict[str, bool]]] = {
    "probe": ("probe", {}),
    "landed": ("resolve", {"landed": True}),
    "not_landed": ("resolve", {"landed": False}),
    "retry": ("retry", {}),
    "skip": ("skip", {}),
}
"""Each way to repair a step, as a method of `Run` and its arguments."""


class RunSnapshot:
    """A run read once, so that all of a page, and the version in its form, agree."""

    def __init__(self, run: Run[Any]) -> None:
        self.backend = run._backend
        self.snapshot = self.backend.load(run.id, whole=True)
        self.state, self.reading = self.snapshot.state, self.backend.read(self.snapshot)
        self.rehearsal = rehearsal(self.backend, self.reading)

    @cached_property
    def report(self) -> Report[Any]:
        return self.reading.report()

    def request(self, request_id: str) -> ApprovalRequest | None:
        return next((each for each in self.report.approvals if each.id == request_id), None)


@dataclass(frozen=True)
class CallEvidence:
    """What is known of a call, for the person who must say what it did."""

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
    """The evidence on a step's call. It is `None` for a wait, a loop, or a step that has not
    begun.
    """
    state, reading = shown.state, shown.reading
    require_step(state, step_id)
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


def steps_to_repair(shown: RunSnapshot) -> dict[str, str]:
    """Each step that needs a person, and why. The one that the run's reason names is first."""
    causes, reason = troubles(shown.state), shown.report.reason
    found = {c.step: describe(c, shown.reading.value(c.note)).text for c in causes if c.step}
    for step_id in shown.report.unknown:
        found.setdefault(step_id, f"the outcome of {step_id} is unknown")
    for step_id in shown.report.unconfirmed:
        found.setdefault(step_id, f"{step_id} reported an error, but may have taken effect")
    first = reason.step_id if reason else None
    return dict(sorted(found.items(), key=lambda entry: entry[0] != first))


def repair_refusals(shown: RunSnapshot, step_id: str) -> dict[str, str | None]:
    """For each of `REPAIRS`, why the run would refuse it, or `None` if it would accept it."""
    refusal = shown.rehearsal.refusal
    return {name: refusal(verb, step_id=step_id, **args) for name, (verb, args) in REPAIRS.items()}


class UndoScope(NamedTuple):
    """How far back an undo goes, as the arguments of `Run.undo`."""

    last: int | None
    to: str | None
    force: bool


def undo_scope(last: int | None, to: str | None, force: bool) -> UndoScope:
    """Raises `InvalidInput` for arguments that `Run.undo` would not take."""
    undo_command(last, to, None, force)
    return UndoScope(last, to, force)


def preview_undo(shown: RunSnapshot, scope: UndoScope) -> tuple[UndoPreview, bool]:
    """What the undo would do, and whether it would wait for a guard to make its calls."""
    command = commands.Undo(last=scope.last, to=scope.to, force=scope.force, by="")
    preview, declaration = shown.reading.preview_undo(command), shown.state.plan.declaration
    return preview, any(is_pulled(declaration(step.id).do.queue) for step in preview.steps)


class Consequences(NamedTuple):
    """What would follow from cancelling, pausing, resuming or abandoning a run."""

    refusal: str | None
    then: Status | None
    """The status that it would lead to, unless it is refused."""
    unwinds: bool
    steps: list[ImpactStep]
    """Those that would be taken back, in order."""
    under_way: list[str]
    """The calls that are running now, and may have an effect."""
    paused: bool
    unrecorded: list[UnrecordedCall] | None
    """If the run is held, the calls that Redis may have forgotten."""
    open_ended: bool
    """A loop or a session may hide more such calls."""


def consequences(shown: RunSnapshot, verb: str) -> Consequences:
    state, refusal = shown.state, shown.rehearsal.refusal(verb)
    unwinds = verb == "cancel" and not refusal and state.header.wall is not Wall.PASSED
    unrecorded, open_ended = None, False
    if state.header.held:
        unrecorded, open_ended = unrecorded_calls(shown.backend.engine.namespace, state)
    return Consequences(
        refusal=refusal,
        then=None if refusal else shown.rehearsal.outcome(verb).header.status,
        unwinds=unwinds,
        steps=shown.reading.preview_undo(commands.Undo(by="")).steps if unwinds else [],
        under_way=[
            call_name(step_id, operation)
            for step_id, operation, op in state.active_ops()
            if op.phase is Phase.RUNNING
            and state.plan.declaration(step_id).kind is not Kind.READONLY
        ],
        paused=state.header.paused,
        unrecorded=unrecorded,
        open_ended=open_ended,
    )
