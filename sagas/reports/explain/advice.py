"""The advice: what a person should check, and which decisions to choose from."""

from collections.abc import Iterator
from typing import Any

from sagas.core.decide.operator import target
from sagas.core.enums import DO, Kind, Operation, ReasonCode, Status
from sagas.core.ids import call_name
from sagas.core.nodes import WaitFor
from sagas.core.plan import FUNCTION
from sagas.core.state import Cause, Op, Wall
from sagas.reports.actions import Rehearsal, sources_of, troubles
from sagas.reports.build import ReportBuilder
from sagas.reports.explain.evidence import is_held_by_child, newest_keep, stopped_at_a_wall
from sagas.reports.explain.searching import (
    held_advice,
    search_advice,
    state_before,
    suggest_once_quiet,
)
from sagas.reports.explain.suggestions import Choice, Line, Suggestion, choice, essential, suggest
from sagas.reports.explain.wording import MOST_TROUBLES, brief
from sagas.reports.models import Report
from sagas.reports.unrecorded import child_start_key

_MOST_UNCONFIRMED = 3
_MOST_ANSWERS = 3
_MOST_SOURCES = 5
_INCOMPLETE = (
    "The child's own report lists any steps that it left in effect. If an undo leaves it "
    "compensated, this clears by itself. If it left none, there is nothing to undo"
)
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


def advice_for(rehearsal: Rehearsal, report: Report[Any]) -> list[Line]:
    reading, advice = rehearsal.reading, list[Line]()
    state = reading.state
    causes = [] if report.status is Status.ABANDONED else troubles(state)
    for cause in causes[:MOST_TROUBLES]:
        advice += _advice_for_cause(rehearsal, cause)
    if (more := len(causes) - MOST_TROUBLES) > 0:
        advice.append(f"And {more:,} more that need a person. Deal with these, and ask again.")
    advice += _advice_for_waits(reading)
    if state.header.held:
        # Whatever else is wrong can wait, and its evidence may be out of date.
        advice = list(held_advice(rehearsal))
    elif state.header.paused:
        stopped = "undoes nothing" if state.header.unwinding else "starts no new call"
        heading = f"The run is paused, so it {stopped}. To let it go on:"
        advice += suggest(rehearsal, heading, [choice("resume")])
    if stopped_at_a_wall(state.header):
        choices = [choice("undo"), choice("abandon")]
        advice += suggest(
            rehearsal, "Undo its steps, or abandon it and keep their effects:", choices
        )
    for request in report.approvals:
        choices = [
            essential("approve", request_id=request.id),
            choice("deny", request_id=request.id),
        ]
        advice += suggest(rehearsal, f"To decide on {request.step_id}:", choices)
    if report.status is not Status.ABANDONED and not report.redacted:
        for step_id in report.unconfirmed[-_MOST_UNCONFIRMED:]:
            advice += _unconfirmed_advice(rehearsal, step_id)
    return advice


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
            choice("undo", "take it back, and let the workflow go on", only=(step_id,)),
            choice("skip", "or leave it in effect, and let the workflow go on", step_id=step_id),
        ]
        yield from suggest(rehearsal, "Choose one:", choices)
    elif op.trouble is ReasonCode.EFFECT_LOST:
        yield f"Later steps may have used the output of {step_id}, so it can't be made again."
        skip = choice("skip", "go on without its effect", step_id=step_id)
        yield from suggest(rehearsal, "Choose one:", [skip, *_ways_to_give_up(reading)])
    elif state.plan.declaration(step_id).child and not op.hung:
        yield from _child_advice(rehearsal, step_id, operation, op)
    elif op.hung and is_read:
        yield "Wait for the call to end, or stop that worker. It only reads, so it is tried again."
    elif op.trouble is ReasonCode.INVALID_OUTPUT and is_read:
        yield f"{step_id} only reads, so it has changed nothing."
        choices = _choices_after_failure(reading, step_id, operation, op)
        choices.insert(1, choice("resolve", "or give its output", step_id=step_id, landed=True))
        yield from suggest(rehearsal, "Choose one:", choices)
    elif op.hung:
        yield "Wait for the call to end, or stop that worker, which makes its outcome unknown."
    elif state.step(step_id).may_be_gone(operation):
        yield (
            f"A late {operation} may have taken back the effect of {step_id}. "
            "Check at the provider whether that effect is still there."
        )
        choices = _resolutions(step_id, "if the effect is gone", "if the effect is still there")
        yield from suggest_once_quiet(rehearsal, op, choices)
    elif op.dispute and op.dispute.denies:
        yield f"Ask the provider whether {call_name(step_id, operation)} is in effect."
        choices = _resolutions(step_id, "if it is, and the answer was wrong", "if it is not")
        yield from suggest_once_quiet(rehearsal, op, choices)
    elif op.dispute:
        yield from search_advice(reading, step_id, operation, op)
        yield "If the call took effect twice, reverse the duplicate by hand."
        choices = _resolutions(step_id, "if its effect is still there", "if nothing of it remains")
        yield from suggest_once_quiet(rehearsal, op, choices)
    elif op.bad_output:
        key = reading.key(step_id, operation)
        yield (
            f"{call_name(step_id, operation)} landed, but its output was not stored. "
            f"Find the output at the provider, by the call's arguments or the key {key}:"
        )
        yield f"  arguments: {brief(reading.value(state.step(step_id).args))}"
        yield from suggest(rehearsal, "Then:", [choice("resolve", step_id=step_id, landed=True)])
    elif op.in_doubt:
        yield from search_advice(reading, step_id, operation, op)
        choices = _resolutions(step_id)
        if operation is not Operation.DO:
            # The command names only the step, whose own call has certainly landed.
            worked, failed = f"if the {operation} worked", f"if {step_id} is still in effect"
            choices = _resolutions(step_id, worked, failed)
        if state.policy(step_id, operation).probe:
            choices.append(choice("probe", "or ask its probe again", step_id=step_id))
        choices.append(choice("retry", "or call again with the same key", step_id=step_id))
        if reading.now < op.answer_by:
            yield "An answer settles it. If the provider's answer was lost, give it:"
            yield from _answers(reading, step_id, operation)
            yield from suggest(rehearsal, "Or:", choices)
        else:
            yield from suggest_once_quiet(rehearsal, op, choices)
    elif state.header.redacted and operation is not Operation.DO:
        heading = f"The run was redacted, so you must reverse {step_id} by hand. Then:"
        yield from suggest(rehearsal, heading, [choice("skip", step_id=step_id)])
    else:
        if operation is Operation.DO and op.trouble is ReasonCode.INVALID_ARGUMENTS:
            yield from _corrections(rehearsal, step_id)
        if operation is not Operation.DO:
            yield from state_before(reading, step_id)
        if op.trouble is ReasonCode.STEP_ERROR:
            yield "That attempt never reached the provider, so a retry is safe."
        choices = _choices_after_failure(reading, step_id, operation, op)
        yield from suggest(rehearsal, "Choose one:", choices)


def _child_advice(
    rehearsal: Rehearsal, step_id: str, operation: Operation, op: Op
) -> Iterator[Line]:
    reading, is_undo = rehearsal.reading, operation is not DO
    step = reading.state.step(step_id)
    child = step.child(op.dispute.generation if op.dispute and not is_undo else None)
    name = child.run_id if child else child_start_key(reading.state, step_id)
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
        choices = [choice("resolve", step_id=step_id, landed=True)]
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
        yield from suggest(rehearsal, "For this run, choose one:", choices)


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
        yield from (Suggestion(("why", str(w.holder)), w.name) for w in held[:MOST_TROUBLES])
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
    retry = choice("retry", when, step_id=FUNCTION)
    yield from suggest(rehearsal, "Choose one:", [retry, *_ways_to_give_up(rehearsal.reading)])


def _choices_after_failure(
    reading: ReportBuilder, step_id: str, operation: Operation, op: Op
) -> list[Choice]:
    retry = choice("retry", "once you have fixed the cause", step_id=step_id)
    if operation is Operation.DO:
        workflow = reading.state.plan.workflow
        skip = "or raise StepFailed in the function" if workflow else "or go on without it"
        return [retry, choice("skip", skip, step_id=step_id), *_ways_to_give_up(reading)]
    choices = [
        retry,
        choice("skip", "or leave the step in effect", step_id=step_id),
        choice("abandon", "or end the run as it is"),
    ]
    if op.parked is ReasonCode.INVALID_RECORD:
        comment = "first, if the step's recorded output is wrong"
        choices.insert(0, choice("resolve", comment, step_id=step_id, landed=True))
    return choices


def _flow_advice(rehearsal: Rehearsal, step_id: str, cause: Cause) -> Iterator[Line]:
    node = rehearsal.reading.state.plan.layout.node(step_id)
    if cause.code is ReasonCode.INVALID_ARGUMENTS:
        yield from _corrections(rehearsal, step_id)
    if cause.code is ReasonCode.EFFECT_STANDS:
        yield "The workflow waits, since its `except` would go on as if those steps were undone."
        accept = choice("skip", "once you have reversed or accepted them", step_id=step_id)
        yield from suggest(rehearsal, "Choose one:", [accept, *_ways_to_give_up(rehearsal.reading)])
        return
    choices = []
    if isinstance(node, WaitFor):
        aimed = {} if node.about is None else {"about": node.about}
        choices.append(essential("signal", name=node.signal, **aimed))
    choices += (
        choice("retry", "try it again", step_id=step_id),
        choice("skip", "go on without it", step_id=step_id),
        *_ways_to_give_up(rehearsal.reading),
    )
    yield from suggest(rehearsal, f"To move on from {step_id}, choose one:", choices)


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
    choices = [choice("resolve", step_id=source, landed=True) for source in sources]
    return suggest(rehearsal, heading, choices) if choices else []


def _ways_to_give_up(reading: ReportBuilder) -> list[Choice]:
    keep = newest_keep(reading.state)
    if reading.state.header.wall is Wall.PASSED:
        even = ", kept ones too" if keep else ""
        back = choice("undo", f"or undo every step that can be undone{even}")
    else:
        since = f" since {keep}" if keep else ""
        back = choice("cancel", f"or cancel the run, which undoes its steps{since}")
    return [back, choice("abandon", "or end the run as it is")]


def _unconfirmed_advice(rehearsal: Rehearsal, step_id: str) -> Iterator[Line]:
    reading = rehearsal.reading
    op = reading.state.op(step_id, Operation.DO)
    if reading.state.plan.declaration(step_id).child:
        child = reading.state.step(step_id).child()
        name = child.run_id if child else child_start_key(reading.state, step_id)
        yield f"{step_id} is listed as unconfirmed, since its child run {name} was not compensated."
        heading = "A second resolve says that nothing of the child is in effect:"
        yield from suggest(rehearsal, heading, [choice("resolve", step_id=step_id, landed=False)])
        return
    yield f"{step_id} may have taken effect before it failed with {brief(reading.value(op.note))}."
    yield from search_advice(reading, step_id, Operation.DO, op)
    yield from suggest_once_quiet(rehearsal, op, _resolutions(step_id))


def _resolutions(
    step_id: str, landed: str | None = None, not_landed: str | None = None
) -> list[Choice]:
    return [
        essential("resolve", landed, step_id=step_id, landed=True),
        essential("resolve", not_landed, step_id=step_id, landed=False),
    ]
