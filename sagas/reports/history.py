"""A run's history as a trace, as a table of steps, as counts, and as one document."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from sagas.core import events as e
from sagas.core.enums import EventType, Operation, Status
from sagas.core.ids import call_name
from sagas.core.journal import read_events
from sagas.core.plan import RunPlan
from sagas.reports.build import ReportBuilder
from sagas.reports.models import Event, Report

_HIDDEN_FIELDS = (
    "task",
    "plan",
    "lease",
    "run_id",
    "worker",
    "code",
    "declaration",
    "review",
    "traceback",
)
_LONGEST_VALUE = 160


def is_routine(plan: RunPlan, event: e.Event) -> bool:
    """Whether the event only says that a workflow's function took its turn, as it does for each
    outcome. People are not shown these, since they would outnumber the steps' own.
    """
    if isinstance(event, e.Intent | e.Recalled | e.Claimed | e.Suspended):
        return plan.is_function(event.step)
    return isinstance(event, e.Delivered)


def describe_event(event: Event) -> str:
    """One event as a line of text."""
    subject = call_name(event.step_id, event.operation or Operation.DO) if event.step_id else "run"
    facts = (
        f"{name}={json.dumps(value):.{_LONGEST_VALUE}}"
        for name, value in event.data.items()
        if name not in _HIDDEN_FIELDS and not name.endswith("_at")
        if value is not False or name == "landed"
    )
    return " ".join((f"{subject}:", event.type, *facts))


def trace(events: Sequence[Event]) -> list[str]:
    began = events[0].at
    return [
        f"{(event.at - began).total_seconds():.3f} s  {describe_event(event)}" for event in events
    ]


def table(report: Report[Any], events: Sequence[Event]) -> list[dict[str, Any]]:
    """Each step as it was proposed or planned, and then each undo and remedy that was begun."""
    steps = {step.id: step for step in report.steps}
    listed = [(step_id, step_id, "planned") for step_id in steps]
    proposed = (
        [(p.name, p.step_id, p.decision) for p in report.review.steps] if report.review else []
    )
    rows = []
    for name, step_id, decision in proposed or listed:
        step = steps.get(step_id or "")
        known = (step.kind.value, step.attempts, step.state.value) if step else (None, 0, None)
        rows.append(_row(name, Operation.DO, decision, *known))
    attempts: dict[tuple[str, Operation], int] = {}
    for event in events:
        if event.step_id and event.operation and event.operation is not Operation.DO:
            call = (event.step_id, event.operation)
            attempts[call] = attempts.get(call, 0) + (event.type is EventType.CLAIMED)
    landed = {(effect.step_id, effect.operation) for effect in report.effects}
    for (step_id, operation), count in attempts.items():
        state = steps[step_id].state.value
        if (step_id, operation) in landed:
            state = "landed"
        elif state == "landed":
            # It is the step that is still in effect, so this call is not.
            state = "failed"
        if operation is Operation.UNDO and (step_id, Operation.REMEDY) in attempts:
            state = "failed"
        rows.append(_row(step_id, operation, None, steps[step_id].kind.value, count, state))
    return rows


def _row(*values: object) -> dict[str, Any]:
    names = ("step", "operation", "decision", "kind", "attempts", "state")
    return dict(zip(names, (str(v) if isinstance(v, str) else v for v in values), strict=True))


def metrics(report: Report[Any], events: Sequence[Event]) -> dict[str, int]:
    operations = [effect.operation for effect in report.effects]
    reads = sum(step.kind == "readonly" and step.state == "landed" for step in report.steps)
    statuses = [event.data["status"] for event in events if event.type is EventType.STATUS]
    return {
        "executed": operations.count(Operation.DO) + reads,
        "compensations": len(operations) - operations.count(Operation.DO),
        "pending_approvals": len(report.approvals),
        "escalations": statuses.count(Status.NEEDS_HUMAN),
    }


def export(builder: ReportBuilder, head: str, entries: Sequence[bytes]) -> dict[str, Any]:
    """Build the JSON document of `Run.export`. `head` is the digest that ends the journal."""
    state = builder.state
    report, events = builder.report(), builder.journal(read_events(entries))
    plan = msgspec.json.decode(state.plan.text)
    if state.plan.session or state.plan.additions:
        plan |= {"steps": state.plan.steps, "catalogue": state.plan.catalogue}
    return {
        "format": state.header.format,
        "namespace": builder.namespace,
        "head": head,
        "plan_hash": state.header.plan,
        "plan": msgspec.json.decode(msgspec.json.encode(plan)),
        "input": builder.value(state.header.input),
        "report": report.as_dict(),
        "table": table(report, events),
        "metrics": metrics(report, events),
        "trace": trace(events),
        "journal": [event.as_dict() for event in events],
    }
