"""What a person should know before deciding about a run: the evidence, and what would follow."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from sagas.admin.formatting import call_label, duration
from sagas.api.decisions import rehearsal, undo_command
from sagas.api.run import Run
from sagas.core import commands
from sagas.core.context import to_datetime
from sagas.core.decide.operator import require_step, target
from sagas.core.decide.unwind import reversals
from sagas.core.enums import EventType, Kind, Operation, ReasonCode, Status
from sagas.core.ids import call_name
from sagas.core.journal import read_events
from sagas.core.messages import is_pulled
from sagas.core.plan import FUNCTION, Policy
from sagas.core.state import Child, Op, Phase, Wall
from sagas.core.titles import filled
from sagas.reports.actions import Rehearsal, sources_of, troubles
from sagas.reports.build import ReportBuilder
from sagas.reports.explain.searching import call_window, key_warning
from sagas.reports.history import is_routine
from sagas.reports.models import Action, ApprovalRequest, Event, ImpactStep, Report, UndoPreview
from sagas.reports.reasons import describe
from sagas.reports.unrecorded import UnrecordedCall, unrecorded_calls

MOST_EVENTS = 40
_ROUTINE = (EventType.INTENT, EventType.PROBE_INTENT, EventType.RECALLED, EventType.UNWOUND)
_SIDES = re.compile(r"the run has (.*); the code (.*)", re.DOTALL)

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
    title: str | None
    reads: bool
    """The step is read-only, so there is nothing to look for at its provider."""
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
    is_child: bool
    """The step starts a run, so that is where to look, and it has no provider."""
    child: Child | None
    answer_by: datetime | None
    """Until when its provider may answer, if that is still to come."""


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
    reads = state.plan.declaration(step_id).kind is Kind.READONLY
    is_child = bool(state.plan.declaration(step_id).child)
    has_provider = not (reads or is_child)
    unsure = has_provider and (op.in_doubt or op.dispute or op.unconfirmed)
    policy, args = state.policy(step_id, operation), reading.value(state.step(step_id).args)
    return CallEvidence(
        name=call_name(step_id, operation),
        title=filled(policy.title, args) if policy.title else None,
        reads=reads,
        operation=operation,
        op=op,
        policy=policy,
        keys=[reading.key(step_id, operation, each) for each in sorted(generations)],
        args=args,
        window=[*map(to_datetime, call_window(state, op))] if unsure else [],
        key_warning=key_warning(policy, op),
        quiet_at=to_datetime(op.quiet_at)
        if (unsure or (op.unknown and has_provider)) and op.quiet_at
        else None,
        quiet=op.quiet_at <= reading.now,
        may_be_gone=state.step(step_id).may_be_gone(operation),
        is_child=is_child,
        child=state.step(step_id).child(
            op.dispute.generation if op.dispute and operation is Operation.DO else None
        ),
        answer_by=to_datetime(op.answer_by) if reading.now < op.answer_by else None,
    )


def step_events(shown: RunSnapshot, step_id: str) -> tuple[list[Event], int]:
    """The step's newest events up to the version shown, and how many came before them."""
    engine, run_id = shown.backend.engine, shown.state.header.run_id
    entries = engine.insist(lambda: engine.store.journal(run_id, shown.snapshot.stored.entries))
    own = [
        event
        for event in read_events(entries)
        if getattr(event, "step", None) == step_id and event.__struct_config__.tag not in _ROUTINE
        if not is_routine(shown.state.plan, event)
    ]
    return shown.reading.journal(own[-MOST_EVENTS:]), max(len(own) - MOST_EVENTS, 0)


def divergence(shown: RunSnapshot) -> tuple[str, ...]:
    """For a diverged workflow: what the run has recorded, and what the code does in its place."""
    op = shown.state.step(FUNCTION).do
    note = shown.reading.value(op.note) if op and op.parked is ReasonCode.DIVERGED else None
    sides = _SIDES.fullmatch(str(note))
    return sides.groups() if sides else ()


def steps_to_repair(reading: ReportBuilder, report: Report[Any]) -> dict[str, str]:
    """Each step that needs a person, and why. The one that the run's reason names is first."""
    causes, reason = troubles(reading.state), report.reason
    found = {c.step: describe(c, reading.value(c.note)).text for c in causes if c.step}
    for step_id in report.unknown:
        found.setdefault(step_id, f"the outcome of {step_id} is unknown")
    for step_id in report.unconfirmed:
        if reading.state.plan.declaration(step_id).child:
            found.setdefault(step_id, f"the child run of {step_id} may have steps in effect")
        found.setdefault(step_id, f"{step_id} reported an error, but may have taken effect")
    first = reason.step_id if reason else None
    return dict(sorted(found.items(), key=lambda entry: entry[0] != first))


def repairs(rehearsed: Rehearsal, step_id: str) -> dict[str, Action]:
    """Those of `REPAIRS` that the run would accept for this step."""
    return {
        name: action
        for name, (verb, args) in REPAIRS.items()
        if (action := rehearsed.offer(verb, step_id=step_id, **args))
    }


def repair_refusals(rehearsed: Rehearsal, step_id: str, *, reads: bool) -> dict[str, str]:
    """Why the run would refuse the others. Whether a read landed is not worth explaining."""
    return {
        name: why
        for name, (verb, args) in REPAIRS.items()
        if not reads or verb in ("retry", "skip")
        if (why := rehearsed.refusal(verb, step_id=step_id, **args))
    }


def correctable(rehearsed: Rehearsal, step_id: str) -> list[str]:
    """If this step's arguments are not valid, the steps whose outputs could be corrected."""
    state = rehearsed.reading.state
    if not any(
        c.step == step_id and c.code is ReasonCode.INVALID_ARGUMENTS for c in troubles(state)
    ):
        return []
    offers = (
        rehearsed.offer("resolve", step_id=s, landed=True) for s in sources_of(state, step_id)
    )
    return [action.args["step_id"] for action in offers if action and action.corrects]


def called(action: Action) -> str:
    """The name of the call that a repair is about, such as `payment.capture.remedy`."""
    return call_label(action.args["step_id"], action.operation)


def records(action: Action) -> str:
    """What a repair puts in the journal."""
    if action.name != "resolve":
        return f"{action.name} {called(action)}"
    if action.corrects:
        return f"a new output for {called(action)}"
    return f"{called(action)} {'landed' if action.args['landed'] else 'did not land'}"


class Output(NamedTuple):
    value: Any


def replaced_output(reading: ReportBuilder, resolve: Action | None) -> Output | None:
    """The recorded output that this `resolve` would replace, if it were given one."""
    if not (resolve and resolve.operation and resolve.args["landed"]):
        return None
    ref = reading.state.op(resolve.args["step_id"], resolve.operation).output
    return Output(reading.value(ref)) if ref else None


NO_WAY_BACK = "none of these steps has an undo or a remedy."


def why_not(rehearsed: Rehearsal, verb: str) -> str | None:
    """Why a decision about the whole run is not offered: it is refused, or would undo nothing."""
    if (refusal := rehearsed.refusal(verb)) or verb != "undo":
        return refusal
    every = reversals(rehearsed.reading.state, None, None)
    return (
        None
        if any(each.compensation for each in every)
        else "no step in effect has an undo or a remedy."
    )


def way_back(shown: RunSnapshot, step: ImpactStep) -> str:
    """The call that is to take this step back, and what follows if its provider refuses."""
    if step.reversal not in ("undo", "remedy"):
        why = shown.reading.reading(step.id).get("no_undo")
        return f"It stays in effect: {why}" if why else "It stays in effect."
    declared = shown.state.plan.declaration(step.id)
    if child := shown.state.step(step.id).child():
        return (
            f"Unwinds its child run {child.run_id}. If that is past its point of no return, or "
            "leaves a step in effect, this run stops for a person."
        )
    undo = f"its undo, {step.undo_title}" if step.undo_title else "its undo"
    remedy = f"its remedy, {step.remedy_title}" if step.remedy_title else "its remedy"
    if step.reversal == "undo" and declared.remedy:
        first = f"Calls {undo}. If the provider refuses, calls {remedy}. If it refuses that too"
    else:
        first = f"Calls {undo if step.reversal == 'undo' else remedy}. If the provider refuses"
    last = declared.remedy or declared.undo
    then = (
        "goes on with the other steps, and then " if last and last.on_failure == "continue" else ""
    )
    said = f"{first}, the step stays in effect, and the run {then}stops for a person."
    if accepts := declared.policy(Operation(step.reversal)).accepts:
        return f"{said} The run may wait {duration(accepts)} for the provider's answer."
    return said


class Denial(NamedTuple):
    """What would follow from denying a request."""

    text: str
    steps: list[ImpactStep]
    """Those that the run would try to take back, in order."""
    kept: Sequence[ImpactStep] = ()
    """Those that it would leave in effect, since they come before a `keep`."""


def denial(shown: RunSnapshot, request: ApprovalRequest) -> Denial:
    rehearsed, reading = shown.rehearsal, shown.reading
    if shown.state.header.held and rehearsed.offer("resume"):
        # A held run acts on nothing, so look at what it would do once it is released.
        released = rehearsed.outcome("resume")
        ahead = Rehearsal(
            ReportBuilder(reading.namespace, released, reading.lookups, reading.now, reading.leases)
        )
        rehearsed = ahead if ahead.offer("deny", request_id=request.id) else rehearsed
    after, lead = (
        rehearsed.outcome("deny", request_id=request.id),
        f"{request.step_id} does not run",
    )
    if after.header.unwinding:
        steps, _ = reading.preview_unwinding()
        rest = "It tries to take back the steps in effect." if steps else "No step is in effect."
        return Denial(f"{lead}, and the run unwinds. {rest}", steps)
    phase = after.op(request.step_id, Operation.DO).phase
    if phase is Phase.PARKED:
        where = "is" if after.header.wall is Wall.PASSED else "may be"
        return Denial(
            f"{lead}. The run {where} past its point of no return, so nothing is undone, and it "
            "stops for a person.",
            [],
        )
    if after.plan.workflow:
        lead += ", and the workflow's function gets StepFailed. If it does not catch that, the run"
        if after.header.wall is not Wall.AHEAD:
            return Denial(f"{lead} stops for a person, since it is past a point of no return.", [])
        steps, kept = reading.preview_unwinding()
        return Denial(f"{lead} unwinds{' as far as its last keep' * bool(kept)}.", steps, kept)
    if after.plan.session:
        return Denial(
            f"{lead}, and fails. The session's caller is told, and nothing is undone.", []
        )
    return Denial(f"{lead}, and counts as failed.", [])


class UndoScope(NamedTuple):
    """How far back an undo goes, as the arguments of `Run.undo`."""

    last: int | None
    to: str | None
    force: bool
    only: tuple[str, ...] | None


def undo_scope(
    last: int | None, to: str | None, force: bool, only: Collection[str] | None
) -> UndoScope:
    """Raises `InvalidInput` for arguments that `Run.undo` would not take."""
    return UndoScope(last, to, force, undo_command(last, to, None, force, only)(by="").only)


def ends_function(shown: RunSnapshot, preview: UndoPreview, only: Collection[str] | None) -> bool:
    """Whether this undo would end a workflow that could otherwise go on."""
    state, header = shown.state, shown.state.header
    late = only and all(state.op(step.id, Operation.DO).stray for step in preview.steps)
    return state.plan.workflow and not (header.status.ended or header.unwinding or late)


def preview_undo(shown: RunSnapshot, scope: UndoScope) -> tuple[UndoPreview, bool]:
    """What the undo would do, and whether it would wait for a guard to make its calls."""
    command = commands.Undo(**scope._asdict(), by="")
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
    staying: list[str]
    """The ids of the steps that would stay in effect, since they come before a `keep`."""
    under_way: list[str]
    """The calls that are running now, and may have an effect."""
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
    steps, kept = shown.reading.preview_unwinding() if unwinds else ([], [])
    return Consequences(
        refusal=refusal,
        then=None if refusal else shown.rehearsal.outcome(verb).header.status,
        unwinds=unwinds,
        steps=steps,
        staying=[step.id for step in kept],
        under_way=[
            call_name(step_id, operation)
            for step_id, operation, op in state.active_ops()
            if op.phase is Phase.RUNNING
            and state.plan.declaration(step_id).kind is not Kind.READONLY
        ],
        unrecorded=unrecorded,
        open_ended=open_ended,
    )
