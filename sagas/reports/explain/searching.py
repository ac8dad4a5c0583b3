"""What to look for in a provider's records, when the run's own don't say what a call did."""

from collections.abc import Iterator

from sagas.core.enums import Operation
from sagas.core.ids import call_name
from sagas.core.plan import Policy
from sagas.core.state import Op, State
from sagas.reports.actions import Rehearsal
from sagas.reports.build import ReportBuilder
from sagas.reports.explain.suggestions import Choice, Line, essential, suggest
from sagas.reports.explain.wording import brief, time_of
from sagas.reports.unrecorded import unrecorded_calls

_MOST_KEYS = 20


def search_advice(
    reading: ReportBuilder, step_id: str, operation: Operation, op: Op
) -> Iterator[str]:
    step, (began, ended) = reading.state.step(step_id), call_window(reading.state, op)
    yield f"Search the provider's records for {call_name(step_id, operation)}:"
    # Times are shown to the second, so the end is rounded up.
    yield f"  made between {time_of(reading, began)} and {time_of(reading, ended + 999)}"
    if (args := reading.value(step.args)) is not None:
        yield f"  with the arguments {brief(args)}"
    output = reading.value(step.do.output) if step.do and operation is not Operation.DO else None
    if output is not None:
        yield f"  to reverse the call that returned {brief(output)}"
    yield from state_before(reading, step_id)
    yield key_warning(reading.state.policy(step_id, operation), op)


def state_before(reading: ReportBuilder, step_id: str) -> Iterator[str]:
    if before := reading.before(step_id):
        yield f"The state before {step_id} was {brief(before.state)}"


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


def suggest_once_quiet(rehearsal: Rehearsal, op: Op, choices: list[Choice]) -> Iterator[Line]:
    """Suggest what will be accepted once the call can no longer land, and say when that is."""
    reading = rehearsal.reading
    if op.quiet_at > reading.now:
        yield _too_soon_to_look(reading, op.quiet_at + 999)
    yield from suggest(rehearsal, "Then:", choices, op.quiet_at)


def _too_soon_to_look(reading: ReportBuilder, until: int) -> str:
    return (
        f"A request may still reach the provider until {time_of(reading, until)}. "
        "If you find nothing, look again after that."
    )


def held_advice(rehearsal: Rehearsal) -> Iterator[Line]:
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
        essential("resume", "if the providers have only the calls on record"),
        essential("abandon", "if they have others; then finish or reverse the run by hand"),
    ]
    yield from suggest(rehearsal, "Then:", choices)
