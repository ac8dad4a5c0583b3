"""The evidence: what each unfinished call or wait of a run is doing."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from sagas.core.decide.operation import key_outlasts
from sagas.core.decide.session import idle_at
from sagas.core.effects import in_doubt
from sagas.core.enums import DO, Operation, ReasonCode, Status
from sagas.core.ids import call_name
from sagas.core.messages import is_pulled
from sagas.core.nodes import Keep, UndoSet
from sagas.core.plan import FUNCTION
from sagas.core.state import AT_REST, Header, Op, Phase, Recall, State, Wall
from sagas.core.ticks import origin
from sagas.reports.build import ReportBuilder
from sagas.reports.explain.wording import MOST_NAMED, brief, named, time_of
from sagas.reports.models import PauseRecord, Report, Wait
from sagas.reports.unrecorded import child_start_key

_WAITS_FOR_A_PERSON = (Status.NEEDS_HUMAN, Status.PAUSED, Status.AWAITING_APPROVAL)
HELD_BY_CHILD = "This run waits until a person moves that one on."
_WHY_UNDOING = {
    "attempt": "The block of {id} failed. The function goes on once its steps are undone",
    "presumed": "A call in doubt counts as failed, so its undo is run",
    "asked": "A person asked to undo only some steps",
}


def evidence_for(reading: ReportBuilder, report: Report[Any]) -> list[str]:
    state, evidence = reading.state, list[str]()
    for step_id, operation, op in state.active_ops():
        if state.plan.is_function(step_id):
            evidence += _function_evidence(reading, op)
        elif state.plan.declaration(step_id).child:
            evidence += _child_evidence(reading, step_id, operation, op)
        elif op.phase not in AT_REST or op.trouble:
            evidence += _evidence(reading, step_id, operation, op)
    evidence += _undo_sets(state)
    evidence += _kept(state, report)
    evidence += _lasting(reading, report)
    for wait in report.waits:
        evidence.append(_waiting(reading, wait))
        evidence += _places(reading) if wait.kind == "limit" else ()
    if report.paused:
        evidence.append(_paused(reading, report.pause))
    if stopped_at_a_wall(state.header):
        evidence.append("It is past a point of no return, so nothing was undone automatically.")
    elif (at := idle_at(state)) is not None and state.plan.session:
        fate = "is closed" if state.plan.session.on_idle == "close" else "unwinds"
        evidence.append(
            f"It waits for its caller's next step. If none comes by {time_of(reading, at)}, "
            f"the session {fate}."
        )
    if report.progress is not None and not report.status.ended:
        evidence.append(f"The newest progress that a step gave: {brief(report.progress)}")
    evidence += _parentage(state.header) or origin(report.key)
    return evidence


def stopped_at_a_wall(header: Header) -> bool:
    """Whether a session was told to unwind, and waits for a person instead."""
    return header.leaving is not None and header.cause == header.leaving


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
            f"{name} was called at {time_of(reading, doubt.claimed_at)} by {doubt.worker} with key "
            f"{reading.key(step_id, operation, doubt.generation)}; {end} at "
            f"{time_of(reading, doubt.ended_at)}."
        )
    if op.answer_by and op.in_doubt and not op.accepted and not reading.state.header.abandoned:
        until = time_of(reading, op.answer_by)
        if reading.now < op.answer_by:
            yield f"Its provider may have accepted it, and may then answer until {until}."
        else:
            yield f"No answer had come by {until}, which is as long as its accepts= allows."
    if disagreement := _disagreement(reading, step_id, operation, op):
        yield from disagreement
    elif op.dispute and denied:
        yield (
            f"{name} was recorded as landed, with key {reading.key(step_id, operation)}. At "
            f"{time_of(reading, op.dispute.at)} an answer said that its provider had rejected it."
        )
    elif op.dispute:
        news = "landed" if op.dispute.landed else "may have landed"
        yield (
            f"At {time_of(reading, op.dispute.at)} a late report said that {name} {news}, with key "
            f"{reading.key(step_id, operation, op.dispute.generation)}. "
            "The run had already gone on as if that call could no longer land."
        )
    elif op.parked is ReasonCode.UNKNOWN_OUTCOME:
        yield _why_unsettled(reading, step_id, operation, op)
    elif op.claim:
        doing = "being probed" if op.phase is Phase.PROBING else "running"
        yield (
            f"{name} has been {doing} on {op.claim.worker} since {time_of(reading, op.claim.at)}, "
            f"with key {reading.key(step_id, operation)}."
        )
    elif op.queued_at and is_pulled(policy.queue) and op.approval and not op.attempts:
        yield f"{name} is approved, and runs if its MCP client sends it again before that lapses."
    elif op.queued_at and is_pulled(policy.queue):
        yield (
            f"{name} has waited since {time_of(reading, op.queued_at)} for a `sagas guard` "
            "of its MCP server to run it."
        )
    elif op.queued_at:
        what = f"A probe of {name}" if op.phase is Phase.PROBE_QUEUED else name
        yield from _queued(reading, what, step_id, operation)
    elif op.approval and op.phase is Phase.AWAITING_APPROVAL:
        role = f" from {op.approval.role}" if op.approval.role else ""
        yield f"{name} needs approval{role} by {time_of(reading, op.approval.expires_at)}."
        if steps := reading.takes_back(step_id):
            ways = (each.id + " (by its remedy)" * (each.reversal == "remedy") for each in steps)
            yield f"Approving it takes back {named([*ways])}."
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
        lines.append(f"At {time_of(reading, each.at)} {each.by or 'an answer'} said that {said}.")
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
            f"{time_of(reading, op.dispute.at)}, after this run had gone on from its ending. "
            f"It is now {child.status}."
        )
    elif child and op.trouble:
        yield f"The child run {child.run_id} of {step_id} is {child.status}."
    elif op.claim:
        yield f"{name} has been running on {op.claim.worker} since {time_of(reading, op.claim.at)}."
    elif op.queued_at:
        yield from _queued(reading, name, step_id, operation)
    elif op.in_doubt and not op.accepted:
        key = child_start_key(reading.state, step_id)
        yield f"{name} may not have reached its child run, whose start key is {key}."
    elif op.phase is Phase.PENDING and op.note and not op.accepted:
        yield f"{name} is to be tried again. The last try said: {reading.value(op.note)}"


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
        yield f"{name} has been running on {op.claim.worker} since {time_of(reading, op.claim.at)}."
    elif op.queued_at:
        yield from _queued(reading, name, FUNCTION, Operation.DO)
    elif op.phase is not Phase.PENDING:
        return
    elif op.note:
        yield f"{name} is to be tried again. The last try said: {reading.value(op.note)}"
    elif op.seen != state.header.delivered:
        yield f"{name} has more to do, once the run may go on."
    elif awaited := [each for each in state.header.active if state.step(each).awaited]:
        yield f"{name} waits for {named(awaited)}, and holds no worker."
        if any(in_doubt(state.step(each)) for each in awaited):
            yield "It is not told of a call in doubt, so no `except` runs until that is settled."


def _queued(reading: ReportBuilder, what: str, step_id: str, operation: Operation) -> Iterator[str]:
    policy, op = reading.state.policy(step_id, operation), reading.state.op(step_id, operation)
    queue = f'queue "{policy.queue}"' if policy.queue else "the app's default route"
    yield f"{what} has been queued since {time_of(reading, op.queued_at)}, on {queue}."
    if (step_id, operation) in reading.stalled():
        yield "It is stalled: check that a worker consumes that queue."


def _undo_sets(state: State) -> Iterator[str]:
    for step_id, flow in state.active_flows():
        node = state.plan.layout.node(step_id)
        if isinstance(node, UndoSet) and not flow.cause:
            why = _WHY_UNDOING[node.why].format(id=step_id)
            yield f"{why}: {named(to_take_back(state, node))}."


def to_take_back(state: State, node: UndoSet) -> list[str]:
    """The steps of a set that left anything to undo. An attempt's set has its failed ones too."""
    calls = ((step_id, state.step(step_id).do) for step_id in node.steps)
    return [step_id for step_id, do in calls if do and (do.landed or do.presumed)]


def _kept(state: State, report: Report[Any]) -> Iterator[str]:
    header, keep = state.header, newest_keep(state)
    kept = [each for each in report.standing if state.plan.position(each) < header.kept]
    if kept and report.status is not Status.COMPLETED and header.permit is None:
        yield f"Unwinding stops at {keep}, so only an explicit undo takes back {named(kept)}."


def _lasting(reading: ReportBuilder, report: Report[Any]) -> Iterator[str]:
    """Why some calls of steps that have an undo can't be undone."""
    asking = [request.step_id for request in report.approvals]
    standing = [each for each in report.standing if reading.state.step(each).no_undo]
    for step_id in (*asking, *standing[-MOST_NAMED:]):
        if (why := reading.reading(step_id).get("no_undo")) is not None:
            yield f"This call of {step_id} can't be undone: {why}"


def newest_keep(state: State) -> str | None:
    """The id of the `keep` at which unwinding would stop."""
    keeps = (node.id for node in reversed(state.plan.steps) if isinstance(node, Keep))
    return next(keeps, None)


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
    until = wait.until and time_of(reading, round(wait.until.timestamp() * 1000))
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
    limit, holders = reading.state.header.limit, reading.limit_holders(MOST_NAMED)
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
    if holders and limit and limit.size > MOST_NAMED:
        yield f"Those are the oldest of the {limit.size:,} runs that have a place."


def is_held_by_child(wait: Wait) -> bool:
    """Whether the wait is for a child that can't move without a person."""
    return wait.status in _WAITS_FOR_A_PERSON


def must_end(wait: Wait) -> str:
    return f"{wait.ahead:,} run{'s' * (wait.ahead != 1)} must end first"


def _paused(reading: ReportBuilder, pause: PauseRecord | None) -> str:
    if pause is None:
        return "It is paused."
    at = time_of(reading, round(pause.at.timestamp() * 1000))
    return f"{pause.by} paused it at {at}{f' ({pause.reason})' if pause.reason else ''}."
