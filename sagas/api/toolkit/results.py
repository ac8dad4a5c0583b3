"""What a model is told of a call."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from sagas.core.decide.unwind import is_being_undone
from sagas.core.effects import effect_state
from sagas.core.enums import DO, Kind, Status
from sagas.core.outcomes import final_outcome
from sagas.reports.build import ReportBuilder
from sagas.reports.models import ApprovalRequest
from sagas.reports.reasons import describe

ToolOutcome = Literal["done", "refused", "waiting", "unknown"]

_OPENINGS: dict[ToolOutcome, str] = {
    "done": "Done",
    "refused": "Refused",
    "waiting": "Waiting for a person",
    "unknown": "Unknown",
}


@dataclass(frozen=True)
class ToolResult:
    """The outcome of one tool call."""

    outcome: ToolOutcome
    """`refused` means that the call did nothing, and `unknown` that it may have taken effect."""
    text: str
    """What to give the model."""
    step_id: str | None = None
    """The step that stands for the call in the conversation's session, if any does."""
    request: ApprovalRequest | None = None
    """The request that a `waiting` call has made. There is none if its session is parked."""


def told(
    outcome: ToolOutcome,
    text: str,
    step_id: str | None = None,
    request: ApprovalRequest | None = None,
) -> ToolResult:
    return ToolResult(outcome, f"{_OPENINGS[outcome]}: {text}", step_id, request)


def refused(why: object) -> ToolResult:
    return told("refused", f"{str(why).rstrip('.')}. This call did nothing.")


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def result_of(run: ReportBuilder, step_id: str) -> ToolResult:
    """Where the step is now, whether or not it has an outcome."""
    state = run.state
    record, outcome = state.step(step_id), final_outcome(state, step_id)
    if outcome and outcome.cause:
        reason = describe(outcome.cause, run.value(outcome.cause.note)).text
        if record.stands:
            return told("unknown", f"{reason}, and it may still be in effect.", step_id)
        return told("refused", f"{reason}. It is not in effect.", step_id)
    if outcome:
        output = run.value(outcome.output)
        returned = "" if output is None else f" It returned: {as_json(output)}"
        if state.plan.declaration(step_id).kind is Kind.READONLY:
            return told("done", as_json(output), step_id)
        if (found := effect_state(record)) in ("undone", "remedied"):
            return told("refused", f"{step_id} took effect, and has since been {found}.", step_id)
        if found == "unknown" or is_being_undone(state, step_id):
            text = f"{step_id} took effect, but an undo has begun and has not finished."
            return told("unknown", f"{text} Do not rely on it.", step_id)
        return told("done", f"{step_id} took effect.{returned}", step_id)
    return _unfinished(run, step_id)


def _unfinished(run: ReportBuilder, step_id: str) -> ToolResult:
    header, do = run.state.header, run.state.op(step_id, DO)
    if request := run.request_of(step_id):
        text = f"{step_id} needs approval, and has not been done. It runs once it is approved."
        return told("waiting", text, step_id, request)
    stopped = header.status in (Status.NEEDS_HUMAN, Status.PAUSED, Status.ABANDONED)
    reason = run.summary().reason
    why = reason.text if reason else f"the conversation's session is {header.status}"
    if do.landed and not do.unknown:
        return told("done", f"{step_id} took effect, but {why}.", step_id)
    if stopped and not (do.unknown or do.claim):
        return told("waiting", f"{step_id} has not been done, since {why}.", step_id)
    if stopped:
        facts = f"{step_id} may or may not have taken effect: {why}. A person has to check"
    elif do.accepted:
        facts = f"the provider has accepted {step_id}, and has not said how it ended"
    else:
        facts = f"{step_id} is still under way, and may yet take effect"
    return told("unknown", f"{facts}. Do not make up for it with another call.", step_id)
