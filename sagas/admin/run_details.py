"""One run in detail: its steps, its effects, and why it is where it is."""

from dataclasses import replace
from typing import Any, NamedTuple

from sagas.core.context import Before
from sagas.core.effects import EffectState
from sagas.core.enums import Operation
from sagas.core.ids import digest
from sagas.core.state import State
from sagas.reports.actions import Rehearsal
from sagas.reports.build import ReportBuilder
from sagas.reports.explain import Failure, explain
from sagas.reports.models import Report, StepReport

_NAMED = 6
_MOST_LINES = 30
_EFFECT_TITLES: dict[EffectState, str] = {
    "unknown": "Unknown",
    "unconfirmed": "Unconfirmed",
    "standing": "Stands",
    "remedied": "Remedied, not reversed",
    "undone": "Undone",
}


class CallRow(NamedTuple):
    operation: Operation
    key: str
    values: dict[str, Any]
    """Its output, if it has one. `None` may be an output."""
    note: Any


class StepRow(NamedTuple):
    step: StepReport
    is_wall: bool
    values: dict[str, Any]
    """Its `args` and `output`, as far as they are recorded."""
    calls: list[CallRow]
    before: Before[Any] | None


class EffectGroup(NamedTuple):
    """The effects that are in one state, such as undone."""

    fate: EffectState
    title: str
    total: int
    sentences: dict[str, str]
    """Of the first few, by step id."""


class Why(NamedTuple):
    evidence: list[str]
    commands: list[str]
    failures: list[Failure]


def is_of(step_id: str, wanted: str | None) -> bool:
    """Whether a step is the one wanted. A loop's step, with no index, matches each of its items."""
    return not wanted or wanted in (step_id, step_id.partition("[")[0])


def in_state(report: Report[Any], steps: list[StepReport], state: str | None) -> list[StepReport]:
    """The steps in this state. "standing" matches every step that is still in effect."""
    if state == "standing":
        standing = set(report.standing)
        return [step for step in steps if step.id in standing]
    return [step for step in steps if not state or step.state == state]


def is_marked_wall(state: State, step_id: str) -> bool:
    """Whether the step is a wall that still matters. A `keep` ends that, and so does a failure
    that a workflow has gone on from.
    """
    plan, step = state.plan, state.step(step_id)
    if not plan.is_wall(step_id) or plan.position(step_id) < state.header.kept:
        return False
    return not plan.workflow or step.stands or step.busy


def step_values(reading: ReportBuilder, step_id: str) -> dict[str, Any]:
    record = reading.state.step(step_id)
    refs = {"args": record.args or record.given, "output": record.do and record.do.output}
    return {name: reading.value(ref) for name, ref in refs.items() if ref}


def step_row(reading: ReportBuilder, step: StepReport) -> StepRow:
    calls = [
        CallRow(
            operation,
            reading.key(step.id, operation),
            {"output": reading.value(op.output)} if op.output else {},
            None if op.landed and not op.bad_output else reading.value(op.note),
        )
        for operation, op in reading.state.step(step.id).ops()
    ]
    is_wall = is_marked_wall(reading.state, step.id)
    return StepRow(step, is_wall, step_values(reading, step.id), calls, reading.before(step.id))


def effect_groups(reading: ReportBuilder, report: Report[Any]) -> list[EffectGroup]:
    found = []
    for fate, title in _EFFECT_TITLES.items():
        if step_ids := getattr(report, fate):
            told = {each: reading.sentence(each, fate) for each in step_ids[:_NAMED]}
            found.append(EffectGroup(fate, title, len(step_ids), told))
    return found


def why(rehearsal: Rehearsal, report: Report[Any]) -> Why:
    """What `sagas why` says after its first line, less the waits, the pause and the progress.

    A page shows those by themselves, where a long list of evidence can't crowd them out.
    """
    said = explain(rehearsal, replace(report, waits=[], paused=False, progress=None))
    return Why(_first(said.evidence), _first([*map(str, said.advice)]), said.failures)


def unjournalled(reading: ReportBuilder) -> str:
    """A digest of what can change on a run's page with no new event."""
    ahead = [wait.ahead for wait in reading.waits_for_limit()]
    return digest(repr((reading.summary().progress, ahead)))[:16]


def _first(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[:_MOST_LINES], f"… and {len(lines) - _MOST_LINES:,} more lines in `sagas why`."]
