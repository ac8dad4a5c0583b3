"""Why a run is where it is, with the evidence and the commands that move it on."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from sagas.core.context import to_datetime
from sagas.core.decide.operation import key_outlasts
from sagas.core.decide.operator import target
from sagas.core.decide.session import idle_at
from sagas.core.effects import in_doubt
from sagas.core.enums import DO, Kind, Operation, ReasonCode, Status
from sagas.core.ids import call_name, child_key, idempotency_key
from sagas.core.messages import is_pulled
from sagas.core.nodes import Keep, Map, UndoSet, WaitFor
from sagas.core.plan import FUNCTION, Policy
from sagas.core.positions import instance
from sagas.core.state import AT_REST, Cause, Header, Op, Phase, Recall, State, Wall
from sagas.core.ticks import origin
from sagas.reports.actions import Rehearsal, sources_of, troubles
from sagas.reports.build import ReportBuilder
from sagas.reports.models import Action, PauseRecord, Report, Wait

_MOST_KEYS = 20
_MOST_UNCONFIRMED = 3
_MOST_ANSWERS = 3
_MOST_SOURCES = 5
_MOST_NAMED = 5
_MOST_TROUBLES = 10
_MOST_TRACEBACKS = 3
_LONGEST_VALUE = 500
_WAITS_FOR_A_PERSON = (Status.NEEDS_HUMAN, Status.PAUSED, Status.AWAITING_APPROVAL)
HELD_BY_CHILD = "This run waits until a person moves that one on."
_INCOMPLETE = (
    "The child's own report lists any steps that it left in effect. If an undo leaves it "
    "compensated, this clears by itself. If it left none, there is nothing to undo"
)
_WHY_UNDOING = {
    "attempt": "The block of {id} failed. The function goes on once its steps are undone",
    "presumed": "A call in doubt counts as failed, so its undo is run",
    "asked": "A person asked to undo only some steps",
}
_FUNCTION_MENDS: dict[ReasonCode | None, tuple[str, str]] = {
    ReasonCode.DIVERGED: (
        "Nothing was called or undone. Deploy version {version} as it was, and give your change a "
        "higher version. If you changed nothing, the function reads a clock, a random number or "
        "other outside state. No replay can then match, so give the run up.",
        "once the workers have that code",
    ),
    ReasonCode.STEP_MISSING: (
        "Deploy version {version} of the workflow, with this run's secret keys.",
        "once the workers have that code",
    ),
    ReasonCode.REJECTED: (
        "It is past a point of no return, so nothing was undone. The same code would give up "
        "again, since it is given the same outcomes.",
        "once the workers have code that goes on from here",
    ),
}
_MEND_A_BUG = (
    "Nothing was undone. Mend the function, and deploy it as version {version}.",
    "once the workers have the mended code",
)


@dataclass(frozen=True)
class Suggestion:
    """A command that `why` advises."""

    words: tuple[str, ...]
    comment: str | None

    def command(self, program: str) -> str:
        comment = f"    # {self.comment}" if self.comment else ""
        return f"{program} {shlex.join(self.words)}{comment}"

    def __str__(self) -> str:
        return f"  {self.command('sagas')}"


class Verbatim(str):
    """A line of code or data, which must not be wrapped."""


Line: TypeAlias = str | Suggestion


class Failure(NamedTuple):
    call: str
    traceback: str


class Explanation(NamedTuple):
    """What `sagas why` says. It may hold users' text, which the caller must escape."""

    headline: str
    evidence: list[str]
    effects: list[str]
    failures: list[Failure]
    advice: list[Line]

    def lines(self) -> list[Line]:
        lines: list[Line] = [self.headline, *(f"  {each}" for each in self.evidence + self.effects)]
        for call, traceback in self.failures:
            lines.append(f"The last error of {call}:")
            # The bar keeps a provider's text from passing for a line of ours.
            lines += (Verbatim(f"  | {line}") for line in traceback.split("\n"))
        return lines + self.advice


class _Choice(NamedTuple):
    """A decision to suggest if the run would accept it, with a comment on when to make it."""

    verb: str
    args: dict[str, Any]
    comment: str | None
    essential: bool = False
    """If it is refused, say so. Leaving it out could make its opposite look like the only way."""


def _choice(verb: str, comment: str | None = None, /, **args: Any) -> _Choice:
    return _Choice(verb, args, comment)


def _essential(verb: str, comment: str | None = None, /, **args: Any) -> _Choice:
    return _Choice(verb, args, comment, essential=True)


def explain(rehearsal: Rehearsal, report: Report[Any] | None = None) -> Explanation:
    reading = rehearsal.reading
    report, state = report or reading.report(), reading.state
    reason = f": {report.reason.text}" if report.reason else ""
    evidence: list[str] = []
    advice: list[Line] = []
    for step_id, operation, op in state.active_ops():
        if state.plan.is_function(step_id):
            evidence += _function_evidence(reading, op)
        elif state.plan.declaration(step_id).child:
            evidence += _child_evidence(reading, step_id, operation, op)
        elif op.phase not in AT_REST or op.trouble:
            evidence += _evidence(reading, step_id, operation, op)
    evidence += _undo_sets(state)
    evidence += _kept(state, report)
    for wait in report.waits:
        evidence.append(_waiting(reading, wait))
        evidence += _places(reading) if wait.kind == "limit" else ()
    causes = [] if report.status is Status.ABANDONED else troubles(state)
    for cause in causes[:_MOST_TROUBLES]:
        advice += _advice_for_cause(rehearsal, cause)
    if (more := len(causes) - _MOST_TROUBLES) > 0:
        advice.append(f"And {more:,} more that need a person. Deal with these, and ask again.")
    advice += _advice_for_waits(reading)
    if report.paused:
        evidence.append(_paused(reading, report.pause))
    if state.header.held:
        # Whatever else is wrong can wait, and its evidence may be out of date.
        advice = list(_held_advice(rehearsal))
    elif state.header.paused:
        stopped = "undoes nothing" if state.header.unwinding else "starts no new call"
        heading = f"The run is paused, so it {stopped}. To let it go on:"
        advice += _suggest(rehearsal, heading, [_choice("resume")])
    if state.header.leaving and state.header.cause == state.header.leaving:
        evidence.append("It is past a point of no return, so nothing was undone automatically.")
        choices = [_choice("undo"), _choice("abandon")]
        advice += _suggest(
            rehearsal, "Undo its steps, or abandon it and keep their effects:", choices
        )
    elif (at := idle_at(state)) is not None and state.plan.session:
        fate = "is closed" if state.plan.session.on_idle == "close" else "unwinds"
        evidence.append(
            f"It waits for its caller's next step. If none comes by {_time(reading, at)}, "
            f"the session {fate}."
        )
    for request in report.approvals:
        choices = [_choice(verb, request_id=request.id) for verb in ("approve", "deny")]
        advice += _suggest(rehearsal, f"To decide on {request.step_id}:", choices)
    if report.status is not Status.ABANDONED and not report.redacted:
        for step_id in report.unconfirmed[-_MOST_UNCONFIRMED:]:
            advice += _unconfirmed_advice(rehearsal, step_id)
    if report.progress is not None and not report.status.ended:
        evidence.append(f"The newest progress that a step gave: {_brief(report.progress)}")
    evidence += _parentage(state.header) or origin(report.key)
    headline = f"{report.status}{reason}."
    return Explanation(headline, evidence, list(_effects(report)), _failures(reading), advice)


def _effects(report: Report[Any]) -> Iterator[str]:
    for label, step_ids in (
        ("Standing", report.standing),
        ("Undone", [] if report.status is Status.COMPENSATED else report.undone),
        ("Remedied, not reversed", report.remedied),
        ("Unknown", report.unknown),
        ("Unconfirmed", report.unconfirmed),
    ):
        if step_ids:
            yield f"{label}: {', '.join(step_ids)}."
    if report.status is Status.COMPENSATED:
        yield "Nothing stands."


def _failures(reading: ReportBuilder) -> list[Failure]:
    """The tracebacks of the calls that are failing, and of the one that made the run unwind."""
    header = reading.state.header
    notes = [
        (call_name(step_id, operation), op.note)
        for step_id, operation, op in reading.state.active_ops()
        if not op.landed
    ]
    causes = (cause for cause in (header.cause, header.unwinding) if cause)
    notes += ((call_name(c.step, c.operation), c.note) for c in causes if c.step)
    found: dict[str, str] = {}
    for call, note in notes[:_MOST_TROUBLES]:
        if traceback := reading.traceback(note):
            found.setdefault(traceback, call)
    if reading.state.plan.workflow:
        found = {trace: "the function" if at == FUNCTION else at for trace, at in found.items()}
    return [Failure(call, traceback) for traceback, call in found.items()][:_MOST_TRACEBACKS]


# The evidence: what each unfinished call or wait is doing.


def _evidence(reading: ReportBuilder, step_id: str, operation: Operation, op: Op) -> Iterator[str]:
    name, policy = call_name(step_id, operation), reading.state.policy(step_id, operation)
    awaited, denied = op.accepted and not op.dispute, op.dispute and op.dispute.denies
    for doubt in op.doubts if op.unknown and not (awaited or denied) else ():
        if doubt.written_off and not op.dispute:
            continue
        end = "the worker went silent" if doubt.silent else "it ended with no sure outcome"
        if doubt.quiet_at <= doubt.ended_at:
            # Only an accepted request is known to have arrived, and so has no time to settle.
            end = "its provider accepted it"
        yield (
            f"{name} was called at {_time(reading, doubt.claimed_at)} by {doubt.worker} with key "
            f"{reading.key(step_id, operation, doubt.generation)}; {end} at "
            f"{_time(reading, doubt.ended_at)}."
        )
    if op.answer_by and op.in_doubt and not op.accepted and not reading.state.header.abandoned:
        until = _time(reading, op.answer_by)
        if reading.now < op.answer_by:
            yield f"Its provider may have accepted it, and may then answer until {until}."
        else:
            yield f"No answer had come by {until}, which is as long as its accepts= allows."
    if disagreement := _disagreement(reading, step_id, operation, op):
        yield from disagreement
    elif op.dispute and denied:
        yield (
            f"{name} was recorded as landed, with key {reading.key(step_id, operation)}. At "
            f"{_time(reading, op.dispute.at)} an answer said that its provider had rejected it."
        )
    elif op.dispute:
        news = "landed" if op.dispute.landed else "may have landed"
        yield (
            f"At {_time(reading, op.dispute.at)} a late report said that {name} {news}, with key "
            f"{reading.key(step_id, operation, op.dispute.generation)}. "
            "The run had already gone on as if that call could no longer land."
        )
    elif op.parked is ReasonCode.UNKNOWN_OUTCOME:
        yield _why_unsettled(reading, step_id, operation, op)
    elif op.claim:
        doing = "being probed" if op.phase is Phase.PROBING else "running"
        yield (
            f"{name} has been {doing} on {op.claim.worker} since {_time(reading, op.claim.at)}, "
            f"with key {reading.key(step_id, operation)}."
        )
    elif op.queued_at and is_pulled(policy.queue) and op.approval and not op.attempts:
        yield f"{name} is approved, and runs if its MCP client sends it again before that lapses."
    elif op.queued_at and is_pulled(policy.queue):
        yield (
            f"{name} has waited since {_time(reading, op.queued_at)} for a `sagas guard` "
            "of its MCP server to run it."
        )
    elif op.queued_at:
        what = f"A probe of {name}" if op.phase is Phase.PROBE_QUEUED else name
        yield from _queued(reading, what, step_id, operation)
    elif op.approval and op.phase is Phase.AWAITING_APPROVAL:
        role = f" from {op.approval.role}" if op.approval.role else ""
        yield f"{name} needs approval{role} by {_time(reading, op.approval.expires_at)}."
    elif awaited:
        yield f"{name} was accepted by its provider, and holds no worker."
        if op.probe_failures and op.note:
            yield f"A poll of {name} has failed: {reading.value(op.note)}"
    elif op.phase is Phase.PENDING:
        last = f" The last try said: {reading.value(op.note)}" if op.note else ""
        waits_for = "a probe or a retry" if op.in_doubt else "its next attempt"
        yield f"{name} is waiting for {waits_for}.{last}"


def _disagreement(reading: ReportBuilder, step_id: str, operation: Operation, op: Op) -> list[str]:
    """The two answers, if the call is in dispute because one contradicts the other."""
    dispute = op.dispute
    if not dispute or not {(dispute.generation, True), (dispute.generation, False)} <= {
        *op.answers
    }:
        return []
    answers = list(islice(reading.answers(step_id, operation, dispute.generation), 2))
    if len({each.landed for each in answers}) < 2 or answers[0].at != dispute.at:
        return []
    key = reading.key(step_id, operation, dispute.generation)
    lines = [f"Two answers to {call_name(step_id, operation)} disagree. Both came with key {key}."]
    for each in reversed(answers):
        note = reading.value(each.note)
        said = "it landed" if each.landed else f"it was rejected{f' ({note})' if note else ''}"
        lines.append(f"At {_time(reading, each.at)} {each.by or 'an answer'} said that {said}.")
    return lines


def _child_evidence(
    reading: ReportBuilder, step_id: str, operation: Operation, op: Op
) -> Iterator[str]:
    """A child's step has no provider. One that only waits is among the report's waits."""
    step, name = reading.state.step(step_id), call_name(step_id, operation)
    child = step.child(op.dispute.generation if op.dispute and operation is DO else None)
    if child and op.dispute:
        yield (
            f"The child run {child.run_id} of {step_id} changed at "
            f"{_time(reading, op.dispute.at)}, after this run had gone on from its ending. "
            f"It is now {child.status}."
        )
    elif child and op.trouble:
        yield f"The child run {child.run_id} of {step_id} is {child.status}."
    elif op.claim:
        yield f"{name} has been running on {op.claim.worker} since {_time(reading, op.claim.at)}."
    elif op.queued_at:
        yield from _queued(reading, name, step_id, operation)
    elif op.in_doubt and not op.accepted:
        key = _start_key(reading.state, step_id)
        yield f"{name} may not have reached its child run, whose start key is {key}."
    elif op.phase is Phase.PENDING and op.note and not op.accepted:
        yield f"{name} is to be tried again. The last try said: {reading.value(op.note)}"


def _start_key(state: State, step_id: str) -> str:
    header, do = state.header, state.step(step_id).do
    return child_key(header.run_id, header.key, step_id, do.generation if do else 0)


def _parentage(header: Header) -> list[str]:
    if (parent := header.parent) is None:
        return []
    lines = [f"It is a child of run {parent.run_id}, started by its step {parent.step}."]
    if header.recall is not Recall.NONE and not header.unwinding and header.wall is not Wall.AHEAD:
        where = "is" if header.wall is Wall.PASSED else "may be"
        lines.append(f"Its parent asked it to unwind, but it {where} past its point of no return.")
    return lines


def _function_evidence(reading: ReportBuilder, op: Op) -> Iterator[str]:
    state, name = reading.state, "The workflow's function"
    if op.claim:
        yield f"{name} has been running on {op.claim.worker} since {_time(reading, op.claim.at)}."
    elif op.queued_at:
        yield from _queued(reading, name, FUNCTION, Operation.DO)
    elif op.phase is not Phase.PENDING:
        return
    elif op.note:
        yield f"{name} is to be tried again. The last try said: {reading.value(op.note)}"
    elif op.seen != state.header.delivered:
        yield f"{name} has more to do, once the run may go on."
    elif awaited := [each for each in state.header.active if state.step(each).awaited]:
        yield f"{name} waits for {_named(awaited)}, and holds no worker."
        if any(in_doubt(state.step(each)) for each in awaited):
            yield "It is not told of a call in doubt, so no `except` runs until that is settled."


def _queued(reading: ReportBuilder, what: str, step_id: str, operation: Operation) -> Iterator[str]:
    policy, op = reading.state.policy(step_id, operation), reading.state.op(step_id, operation)
    queue = f'queue "{policy.queue}"' if policy.queue else "the app's default route"
    yield f"{what} has been queued since {_time(reading, op.queued_at)}, on {queue}."
    if (step_id, operation) in reading.stalled():
        yield "It is stalled: check that a worker consumes that queue."


def _undo_sets(state: State) -> Iterator[str]:
    for step_id, flow in state.active_flows():
        node = state.plan.layout.node(step_id)
        if isinstance(node, UndoSet) and not flow.cause:
            why = _WHY_UNDOING[node.why].format(id=step_id)
            yield f"{why}: {_named(to_take_back(state, node))}."


def to_take_back(state: State, node: UndoSet) -> list[str]:
    """The steps of a set that left anything to undo. An attempt's set has its failed ones too."""
    calls = ((step_id, state.step(step_id).do) for step_id in node.steps)
    return [step_id for step_id, do in calls if do and (do.landed or do.presumed)]


def _kept(state: State, report: Report[Any]) -> Iterator[str]:
    header, keep = state.header, _newest_keep(state)
    kept = [each for each in report.standing if state.plan.position(each) < header.kept]
    if kept and report.status is not Status.COMPLETED and header.permit is None:
        yield f"Unwinding stops at {keep}, so only an explicit undo takes back {_named(kept)}."


def _newest_keep(state: State) -> str | None:
    """The id of the `keep` at which unwinding would stop."""
    keeps = (node.id for node in reversed(state.plan.steps) if isinstance(node, Keep))
    return next(keeps, None)


def _named(step_ids: Sequence[str]) -> str:
    more = len(step_ids) - _MOST_NAMED
    return ", ".join(step_ids[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _why_unsettled(reading: ReportBuilder, step_id: str, operation: Operation, op: Op) -> str:
    policy = reading.state.policy(step_id, operation)
    if not policy.idempotent:
        repeat = "It is not idempotent in this run's plan"
    elif not policy.key_ttl:
        repeat = "A repeat would not give the first call's result, which its undo needs,"
    elif op.refusal:
        repeat = (
            "Its last try was rejected, but an earlier one may have landed. It gets no more tries"
        )
    elif not _repeatable(reading, step_id, operation, op):
        repeat = "Its idempotency key is too old to use again (key_ttl)"
    else:
        repeat = "It has no attempts left"
    probe = "its probe gave no answer" if op.probe_failures else "it has no probe"
    if reading.state.header.abandoned:
        return "The run was abandoned before anyone found out whether it landed."
    if policy.accepts and policy.probe and not op.probe_failures:
        probe = "its probe says that the provider is still at work"
    return f"{repeat} and {probe}, so it was not called again."


def _repeatable(reading: ReportBuilder, step_id: str, operation: Operation, op: Op) -> bool:
    policy = reading.state.policy(step_id, operation)
    at = reading.now + reading.leap
    return policy.idempotent and key_outlasts(reading.state.header, op, policy, at)


def _waiting(reading: ReportBuilder, wait: Wait) -> str:
    until = wait.until and _time(reading, round(wait.until.timestamp() * 1000))
    if wait.kind == "child":
        held = f" {HELD_BY_CHILD}" * is_held_by_child(wait)
        return f"{wait.name} waits for its child run {wait.holder}, which is {wait.status}.{held}"
    if wait.kind == "answer":
        return f"It waits for the answer to {wait.name}, with key {wait.key}, until {until}."
    if wait.kind == "limit":
        timeout = f"The wait times out at {until}." if until else "The wait has no timeout."
        return f'It waits for its turn in the limit "{wait.name}": {must_end(wait)}. {timeout}'
    if wait.kind == "sleep":
        return f"It sleeps until {until}."
    if wait.kind == "retry":
        return f"The next attempt of {wait.name} is due at {until}."
    if wait.kind == "probe":
        return f"The next probe of {wait.name} is due at {until}."
    if wait.kind == "quiet":
        return (
            f"It waits until {until}, since an earlier request of {wait.name} may reach the "
            "provider until then."
        )
    behind = f", behind run {wait.holder}" if wait.holder else ""
    behind = behind if wait.about is None else f' about "{wait.about}"'
    return f'It waits for the {wait.kind} "{wait.name}"{behind}. The wait times out at {until}.'


def _places(reading: ReportBuilder) -> Iterator[str]:
    """Which runs have the places in the limit that this one waits for."""
    limit, holders = reading.state.header.limit, reading.limit_holders(_MOST_NAMED)
    for state in holders:
        header = state.header
        key = f" ({header.key})" if header.key else ""
        children = (state.step(step_id).child() for step_id in header.active)
        held = next((c for c in children if c and c.status in _WAITS_FOR_A_PERSON), None)
        if header.status in _WAITS_FOR_A_PERSON:
            waits = ", so it waits for a person"
        else:
            waits = f", but its child run {held.run_id} waits for a person" if held else ""
        yield f"Run {header.run_id}{key} has a place. It is {header.status}{waits}."
    if holders and limit and limit.size > _MOST_NAMED:
        yield f"Those are the oldest of the {limit.size:,} runs that have a place."


def is_held_by_child(wait: Wait) -> bool:
    """Whether the wait is for a child that can't move without a person."""
    return wait.status in _WAITS_FOR_A_PERSON


def must_end(wait: Wait) -> str:
    return f"{wait.ahead:,} run{'s' * (wait.ahead != 1)} must end first"


def _paused(reading: ReportBuilder, pause: PauseRecord | None) -> str:
    if pause is None:
        return "It is paused."
    at = _time(reading, round(pause.at.timestamp() * 1000))
    return f"{pause.by} paused it at {at}{f' ({pause.reason})' if pause.reason else ''}."


# The advice: what to check, and which decisions to choose from.


def _advice_for_cause(rehearsal: Rehearsal, cause: Cause) -> Iterator[Line]:
    """Advise on one call or wait. A repair applies to a step's newest unknown call, so that is
    first.
    """
    state, step_id = rehearsal.reading.state, cause.step
    assert step_id
    if not state.plan.is_step(step_id):
        yield from _flow_advice(rehearsal, step_id, cause)
        return
    op = state.op(step_id, cause.operation)
    first, first_op = target(state, step_id, settling=True)
    must_wait = op.unknown or op.bad_output or state.step(step_id).disputed
    if first is cause.operation or not must_wait:
        yield from _call_advice(rehearsal, step_id, cause.operation, op)
        return
    earlier, later = call_name(step_id, first), call_name(step_id, cause.operation)
    yield f"Deal with {earlier} before {later}, and then run `sagas why` again."
    if not first_op.trouble:
        yield from _call_advice(rehearsal, step_id, first, first_op)


def _call_advice(
    rehearsal: Rehearsal, step_id: str, operation: Operation, op: Op
) -> Iterator[Line]:
    reading = rehearsal.reading
    state = reading.state
    is_read = state.plan.declaration(step_id).kind is Kind.READONLY
    if state.plan.is_function(step_id):
        yield from _function_advice(rehearsal, op)
    elif op.trouble is ReasonCode.LATE_EFFECT:
        yield f"The workflow went on without {step_id}, and may have done the same in another way."
        choices = [
            _choice("undo", "take it back, and let the workflow go on", only=(step_id,)),
            _choice("skip", "or leave it in effect, and let the workflow go on", step_id=step_id),
        ]
        yield from _suggest(rehearsal, "Choose one:", choices)
    elif op.trouble is ReasonCode.EFFECT_LOST:
        yield f"Later steps may have used the output of {step_id}, so it can't be made again."
        skip = _choice("skip", "go on without its effect", step_id=step_id)
        yield from _suggest(rehearsal, "Choose one:", [skip, *_ways_to_give_up(reading)])
    elif state.plan.declaration(step_id).child and not op.hung:
        yield from _child_advice(rehearsal, step_id, operation, op)
    elif op.hung and is_read:
        yield "Wait for the call to end, or stop that worker. It only reads, so it is tried again."
    elif op.trouble is ReasonCode.INVALID_OUTPUT and is_read:
        yield f"{step_id} only reads, so it has changed nothing."
        choices = _choices_after_failure(reading, step_id, operation, op)
        choices.insert(1, _choice("resolve", "or give its output", step_id=step_id, landed=True))
        yield from _suggest(rehearsal, "Choose one:", choices)
    elif op.hung:
        yield "Wait for the call to end, or stop that worker, which makes its outcome unknown."
    elif state.step(step_id).may_be_gone(operation):
        yield (
            f"A late {operation} may have taken back the effect of {step_id}. "
            "Check at the provider whether that effect is still there."
        )
        choices = _resolutions(step_id, "if the effect is gone", "if the effect is still there")
        yield from _suggest_once_quiet(rehearsal, op, choices)
    elif op.dispute and op.dispute.denies:
        yield f"Ask the provider whether {call_name(step_id, operation)} is in effect."
        choices = _resolutions(step_id, "if it is, and the answer was wrong", "if it is not")
        yield from _suggest_once_quiet(rehearsal, op, choices)
    elif op.dispute:
        yield from _search_advice(reading, step_id, operation, op)
        yield "If the call took effect twice, reverse the duplicate by hand."
        choices = _resolutions(step_id, "if its effect is still there", "if nothing of it remains")
        yield from _suggest_once_quiet(rehearsal, op, choices)
    elif op.bad_output:
        key = reading.key(step_id, operation)
        yield (
            f"{call_name(step_id, operation)} landed, but its output was not stored. "
            f"Find the output at the provider, by the call's arguments or the key {key}:"
        )
        yield f"  arguments: {_brief(reading.value(state.step(step_id).args))}"
        yield from _suggest(rehearsal, "Then:", [_choice("resolve", step_id=step_id, landed=True)])
    elif op.in_doubt:
        yield from _search_advice(reading, step_id, operation, op)
        choices = _resolutions(step_id)
        if operation is not Operation.DO:
            # The command names only the step, whose own call has certainly landed.
            worked, failed = f"if the {operation} worked", f"if {step_id} is still in effect"
            choices = _resolutions(step_id, worked, failed)
        if state.policy(step_id, operation).probe:
            choices.append(_choice("probe", "or ask its probe again", step_id=step_id))
        choices.append(_choice("retry", "or call again with the same key", step_id=step_id))
        if reading.now < op.answer_by:
            yield "An answer settles it. If the provider's answer was lost, give it:"
            yield from _answers(reading, step_id, operation)
            yield from _suggest(rehearsal, "Or:", choices)
        else:
            yield from _suggest_once_quiet(rehearsal, op, choices)
    elif state.header.redacted and operation is not Operation.DO:
        heading = f"The run was redacted, so you must reverse {step_id} by hand. Then:"
        yield from _suggest(rehearsal, heading, [_choice("skip", step_id=step_id)])
    else:
        if operation is Operation.DO and op.trouble is ReasonCode.INVALID_ARGUMENTS:
            yield from _corrections(rehearsal, step_id)
        if op.trouble is ReasonCode.STEP_ERROR:
            yield "That attempt never reached the provider, so a retry is safe."
        choices = _choices_after_failure(reading, step_id, operation, op)
        yield from _suggest(rehearsal, "Choose one:", choices)


def _child_advice(
    rehearsal: Rehearsal, step_id: str, operation: Operation, op: Op
) -> Iterator[Line]:
    reading, is_undo = rehearsal.reading, operation is not DO
    step = reading.state.step(step_id)
    child = step.child(op.dispute.generation if op.dispute and not is_undo else None)
    name = child.run_id if child else _start_key(reading.state, step_id)
    choices = _resolutions(step_id, "count the child as done", "count it as not in effect")
    if is_undo:
        choices = _resolutions(step_id, "count the child as undone", "count it as still in effect")
    if op.dispute and child and not child.status.ended:
        yield "Deal with the child first. If it ends as it had before, this run goes on by itself."
        choices = []
    elif op.dispute:
        yield "Look at what the child has left in effect."
    elif op.parked is ReasonCode.CHILD_INCOMPLETE:
        yield incomplete_child(operation)
    elif op.bad_output:
        yield "The child has completed, but its result could not be kept. Give it as the output."
        choices = [_choice("resolve", step_id=step_id, landed=True)]
    else:
        if is_undo and child and child.status is Status.COMPLETED:
            yield "Only an explicit undo of the child passes its point of no return."
        elif child and child.status is Status.COMPENSATED and op.parked is ReasonCode.STEP_FAILED:
            yield "The child left nothing in effect. A retry starts another."
        elif op.unconfirmed:
            yield "It can be retried once nothing of this child is in effect."
        elif op.trouble is ReasonCode.INVALID_ARGUMENTS:
            yield from _corrections(rehearsal, step_id)
        choices = _choices_after_failure(reading, step_id, operation, op)
    if child or op.in_doubt:
        yield "To see the child:"
        yield Suggestion(("why", name), None)
    if choices:
        yield from _suggest(rehearsal, "For this run, choose one:", choices)


def incomplete_child(operation: Operation) -> str:
    """What to do about a child that was abandoned or only partly compensated."""
    if operation is not DO:
        return f"{_INCOMPLETE}, so count it as undone."
    return (
        f"{_INCOMPLETE}, so count it as not in effect. That lists its step as unconfirmed, until "
        "you say so a second time."
    )


def _advice_for_waits(reading: ReportBuilder) -> Iterator[Line]:
    """How to move on a run that waits for an answer, or for a child that needs a person."""
    if not any(op.accepted for _, _, op in reading.state.active_ops()):
        return
    if held := [wait for wait in reading.waits() if is_held_by_child(wait)]:
        yield "To see what a child needs:"
        yield from (Suggestion(("why", str(w.holder)), w.name) for w in held[:_MOST_TROUBLES])
    unanswered = [
        (step_id, operation)
        for step_id, operation, op in reading.state.active_ops()
        if op.accepted and op.answer_by and not op.dispute
    ]
    for step_id, operation in unanswered[:_MOST_ANSWERS]:
        yield f"If the provider has an answer to {call_name(step_id, operation)} that was lost:"
        yield from _answers(reading, step_id, operation)


def _answers(reading: ReportBuilder, step_id: str, operation: Operation) -> list[Line]:
    """They need no rehearsal, since a run takes an answer in any state."""
    key, schemas = reading.key(step_id, operation), reading.state.plan.declaration(step_id).answers
    output = () if schemas and schemas[operation] == {"type": "null"} else ("--output", "FILE")
    return [
        Suggestion(("complete", key, *output), "if it took effect"),
        Suggestion(("reject", key), "if it has failed for good"),
    ]


def _function_advice(rehearsal: Rehearsal, op: Op) -> Iterator[Line]:
    if op.hung:
        yield "The function does not come back, and its pool can't interrupt it. Stop that worker."
        return
    version = rehearsal.reading.state.plan.document.version
    mend, when = _FUNCTION_MENDS.get(op.parked, _MEND_A_BUG)
    yield mend.format(version=version)
    retry = _choice("retry", when, step_id=FUNCTION)
    yield from _suggest(rehearsal, "Choose one:", [retry, *_ways_to_give_up(rehearsal.reading)])


def _choices_after_failure(
    reading: ReportBuilder, step_id: str, operation: Operation, op: Op
) -> list[_Choice]:
    retry = _choice("retry", "once you have fixed the cause", step_id=step_id)
    if operation is Operation.DO:
        workflow = reading.state.plan.workflow
        skip = "or raise StepFailed in the function" if workflow else "or go on without it"
        return [retry, _choice("skip", skip, step_id=step_id), *_ways_to_give_up(reading)]
    choices = [
        retry,
        _choice("skip", "or leave the step in effect", step_id=step_id),
        _choice("abandon", "or end the run as it is"),
    ]
    if op.parked is ReasonCode.INVALID_RECORD:
        comment = "first, if the step's recorded output is wrong"
        choices.insert(0, _choice("resolve", comment, step_id=step_id, landed=True))
    return choices


def _flow_advice(rehearsal: Rehearsal, step_id: str, cause: Cause) -> Iterator[Line]:
    node = rehearsal.reading.state.plan.layout.node(step_id)
    if cause.code is ReasonCode.INVALID_ARGUMENTS:
        yield from _corrections(rehearsal, step_id)
    if cause.code is ReasonCode.EFFECT_STANDS:
        yield "The workflow waits, since its `except` would go on as if those steps were undone."
        accept = _choice("skip", "once you have reversed or accepted them", step_id=step_id)
        yield from _suggest(
            rehearsal, "Choose one:", [accept, *_ways_to_give_up(rehearsal.reading)]
        )
        return
    choices = []
    if isinstance(node, WaitFor):
        aimed = {} if node.about is None else {"about": node.about}
        choices.append(_essential("signal", name=node.signal, **aimed))
    choices += (
        _choice("retry", "try it again", step_id=step_id),
        _choice("skip", "go on without it", step_id=step_id),
        *_ways_to_give_up(rehearsal.reading),
    )
    yield from _suggest(rehearsal, f"To move on from {step_id}, choose one:", choices)


def _corrections(rehearsal: Rehearsal, step_id: str) -> list[Line]:
    state = rehearsal.reading.state
    # On a step with an unknown call, a resolve would settle that call, and correct nothing.
    sources = [
        source
        for source in sources_of(state, step_id)
        if not any(op.unknown for _, op in state.step(source).ops())
    ]
    if len(sources) > _MOST_SOURCES:
        return [
            f"{step_id} uses the outputs of {len(sources):,} steps. If one is wrong, correct "
            "it with `sagas resolve RUN STEP --landed --output FILE`, and then retry."
        ]
    heading = f"If {step_id} got a wrong output from an earlier step, correct it, and then retry:"
    choices = [_choice("resolve", step_id=source, landed=True) for source in sources]
    return _suggest(rehearsal, heading, choices) if choices else []


def _ways_to_give_up(reading: ReportBuilder) -> list[_Choice]:
    keep = _newest_keep(reading.state)
    if reading.state.header.wall is Wall.PASSED:
        even = ", kept ones too" if keep else ""
        back = _choice("undo", f"or undo every step that can be undone{even}")
    else:
        since = f" since {keep}" if keep else ""
        back = _choice("cancel", f"or cancel the run, which undoes its steps{since}")
    return [back, _choice("abandon", "or end the run as it is")]


def _unconfirmed_advice(rehearsal: Rehearsal, step_id: str) -> Iterator[Line]:
    reading = rehearsal.reading
    op = reading.state.op(step_id, Operation.DO)
    if reading.state.plan.declaration(step_id).child:
        child = reading.state.step(step_id).child()
        name = child.run_id if child else _start_key(reading.state, step_id)
        yield f"{step_id} is listed as unconfirmed, since its child run {name} was not compensated."
        heading = "A second resolve says that nothing of the child is in effect:"
        yield from _suggest(rehearsal, heading, [_choice("resolve", step_id=step_id, landed=False)])
        return
    yield f"{step_id} may have taken effect before it failed with {_brief(reading.value(op.note))}."
    yield from _search_advice(reading, step_id, Operation.DO, op)
    yield from _suggest_once_quiet(rehearsal, op, _resolutions(step_id))


def _search_advice(
    reading: ReportBuilder, step_id: str, operation: Operation, op: Op
) -> Iterator[str]:
    step, (began, ended) = reading.state.step(step_id), call_window(reading.state, op)
    yield f"Search the provider's records for {call_name(step_id, operation)}:"
    # Times are shown to the second, so the end is rounded up.
    yield f"  made between {_time(reading, began)} and {_time(reading, ended + 999)}"
    if (args := reading.value(step.args)) is not None:
        yield f"  with the arguments {_brief(args)}"
    output = reading.value(step.do.output) if step.do and operation is not Operation.DO else None
    if output is not None:
        yield f"  to reverse the call that returned {_brief(output)}"
    yield key_warning(reading.state.policy(step_id, operation), op)


def call_window(state: State, op: Op) -> tuple[int, int]:
    """From when and until when a call that is in doubt or in dispute may have landed."""
    began = min((doubt.claimed_at for doubt in op.doubts), default=state.header.started_at)
    return began, max(op.quiet_at, op.dispute.at if op.dispute else 0)


def key_warning(policy: Policy, op: Op) -> str:
    """Warn against a search by key alone. The engine can't see whether the step sends its key."""
    generation = op.dispute.generation if op.dispute else op.generation
    if any(answered == generation for answered, _ in op.answers):
        return "Search by its key too, since an answer came with that key."
    if policy.idempotent or policy.probe:
        return "Don't search by its key alone: the provider may not have kept the key."
    return "Don't search by its key alone: the step may never have sent the key."


def _resolutions(
    step_id: str, landed: str | None = None, not_landed: str | None = None
) -> list[_Choice]:
    return [
        _essential("resolve", landed, step_id=step_id, landed=True),
        _essential("resolve", not_landed, step_id=step_id, landed=False),
    ]


def _suggest_once_quiet(rehearsal: Rehearsal, op: Op, choices: list[_Choice]) -> Iterator[Line]:
    """Suggest what will be accepted once the call can no longer land, and say when that is."""
    reading = rehearsal.reading
    if op.quiet_at > reading.now:
        yield _too_soon_to_look(reading, op.quiet_at + 999)
    yield from _suggest(rehearsal, "Then:", choices, op.quiet_at)


def _too_soon_to_look(reading: ReportBuilder, until: int) -> str:
    return (
        f"A request may still reach the provider until {_time(reading, until)}. "
        "If you find nothing, look again after that."
    )


def _held_advice(rehearsal: Rehearsal) -> Iterator[Line]:
    reading = rehearsal.reading
    state = reading.state
    calls, open_ended = unrecorded_calls(reading.namespace, state)
    yield "The run may have made calls that Redis has no record of. Ask each provider about these:"
    for call in calls[:_MOST_KEYS]:
        op = state.step(call.step_id).op(call.operation)
        on_record = op and (op.unknown or op.claim)
        known = " (on record: the run will look into it once resumed)" if on_record else ""
        if state.plan.declaration(call.step_id).child:
            yield f"  the calls of the child run of {call.step_id}, whose start key is {call.key}"
        else:
            yield f"  {call_name(call.step_id, call.operation)}, with key {call.key}{known}"
    if len(calls) > _MOST_KEYS:
        more = len(calls) - _MOST_KEYS
        yield f"  and {more:,} more, which `sagas restored --dry-run` lists"
    if state.plan.workflow:
        yield "  and any step that the function asked for later, whose key can't be listed here"
    elif open_ended:
        yield "  and any later loop item or session step, whose keys can't be listed here"
    yield "A provider may have a call but not its key, so search by your own reference too."
    policies = [state.policy(call.step_id, call.operation) for call in calls]
    longest = max((policy.timeout + policy.settle for policy in policies), default=0)
    if (quiet_at := state.header.held_at + longest) > reading.now:
        yield _too_soon_to_look(reading, quiet_at)
    choices = [
        _essential("resume", "if the providers have only the calls on record"),
        _essential("abandon", "if they have others; then finish or reverse the run by hand"),
    ]
    yield from _suggest(rehearsal, "Then:", choices)


# Writing out commands, times and values.


def _suggest(rehearsal: Rehearsal, heading: str, choices: list[_Choice], at: int = 0) -> list[Line]:
    """List as commands the choices that the run accepts, now or at the time `at`.

    If it accepts none, say why the first is refused.
    """
    header, lines = rehearsal.reading.state.header, list[Line]()
    answers = [rehearsal.attempt(choice.verb, choice.args, at) for choice in choices]
    if all(isinstance(answer, str) for answer in answers):
        return [f"`{choices[0].verb}` would be refused: {answers[0]}"]
    for choice, answer in zip(choices, answers, strict=True):
        if isinstance(answer, Action):
            lines.append(Suggestion(_command_words(header, answer), choice.comment))
        elif choice.essential:
            verb, _, *rest = _command_words(header, Action(name=choice.verb, args=choice.args))
            when = f" ({choice.comment})" if choice.comment else ""
            lines.append(f"  `{' '.join((verb, *rest))}`{when} would be refused: {answer}")
    typed = [each for each in answers if isinstance(each, Action) and each.needs]
    for action in typed:
        of = f" for {action.args.get('step_id') or action.args['name']}" * (len(typed) > 1)
        lines.append(Verbatim(f"  FILE{of} holds JSON such as: {_brief(action.example)}"))
        lines.append(Verbatim(f"  Its schema: {json.dumps(action.schema, ensure_ascii=False)}"))
    return [heading, *lines]


def _command_words(header: Header, action: Action) -> tuple[str, ...]:
    """The action as the command line takes it."""
    key, args = header.key or "", action.args
    # A key that would need quoting, or could pass for an option, gives way to the id.
    words = [action.name, key if key[:1].isalnum() and shlex.quote(key) == key else header.run_id]
    words += (args[name] for name in ("request_id", "step_id", "name") if name in args)
    if action.name == "undo":
        words += [word for each in args.get("only", ()) for word in ("--only", each)] or ["--all"]
        words += ["--force"] * bool(args.get("force"))
    elif "about" in args:
        words += ("--about", args["about"])
    elif action.name == "resolve":
        words.append("--landed" if args["landed"] else "--not-landed")
    if action.needs:
        words += (f"--{action.needs}", "FILE")
    return tuple(words)


def _time(reading: ReportBuilder, at: int) -> str:
    then = to_datetime(at)
    today = then.date() == to_datetime(reading.now).date()
    return f"{then:%H:%M:%S} UTC" if today else f"{then:%Y-%m-%d %H:%M:%S} UTC"


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= _LONGEST_VALUE:
        return text
    return f"{text[:_LONGEST_VALUE]}… (`sagas export` has all of it)"


# The calls that a run may have made with no record, if the store has lost its newest commits.


@dataclass(frozen=True)
class UnrecordedCall:
    step_id: str
    operation: Operation
    key: str


def unrecorded_calls(namespace: str, state: State) -> tuple[list[UnrecordedCall], bool]:
    """The calls not known to have landed, and whether a loop or a session may have made others."""
    step_ids, hidden = _known_step_ids(state)
    calls = [
        UnrecordedCall(step_id, operation, key)
        for step_id in step_ids
        for operation, key in _unrecorded(namespace, state, step_id)
    ]
    return calls, hidden or state.header.open or state.plan.workflow


def _known_step_ids(state: State) -> tuple[list[str], bool]:
    """The id of every known use of a step, and whether a loop's items are still unknown."""
    layout, found, hidden = state.plan.layout, list[str](), False
    items: dict[str | None, list[tuple[int, ...]]] = {None: [()]}
    for node_id, place in layout.places.items():
        around = items[node_id] = items[place.parent]
        if isinstance(place.node, Map):
            flows = {at: state.step(instance(node_id, at)).flow for at in around}
            hidden = hidden or None in flows.values()
            items[node_id] = [
                (*at, index) for at, flow in flows.items() if flow for index in range(flow.count)
            ]
        elif state.plan.is_step(node_id):
            found += (instance(node_id, at) for at in around)
    return found, hidden


def _unrecorded(namespace: str, state: State, step_id: str) -> Iterator[tuple[Operation, str]]:
    declared = state.plan.declaration(step_id)
    if declared.kind is Kind.READONLY:
        return
    if declared.child:
        # No provider knows this step's key. A child that Redis forgot would be started again.
        if not ((do := state.step(step_id).do) and do.landed):
            yield DO, _start_key(state, step_id)
        return
    for operation, policy in zip(
        Operation, (declared.do, declared.undo, declared.remedy), strict=True
    ):
        op = state.step(step_id).op(operation) or Op(Phase.PENDING)
        if policy and not op.landed:
            run_id = state.header.run_id
            yield operation, idempotency_key(namespace, run_id, step_id, operation, op.generation)
