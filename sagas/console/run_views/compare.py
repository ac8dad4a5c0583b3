"""Two runs, fact beside fact and step beside step."""

from collections import defaultdict
from typing import Any, NamedTuple

import msgspec

from sagas.console.run_views.steps import step_values
from sagas.core.enums import Status
from sagas.reports.build import ReportBuilder
from sagas.reports.models import Report

Facts = dict[str, Any]
_VALUES = ("input", "result", "args", "output")


class ComparedRun(NamedTuple):
    reading: ReportBuilder
    report: Report[Any]


class Comparison(NamedTuple):
    name: str
    sides: tuple[Facts, Facts]
    """Empty for a run that has no such step."""
    differences: list[str]


def compare_runs(a: ComparedRun, b: ComparedRun) -> Comparison:
    return _pair("run", _head(a), _head(b), erased=a.report.redacted or b.report.redacted)


def compare_steps(a: ComparedRun, b: ComparedRun) -> list[Comparison]:
    left, right, erased = _steps(a), _steps(b), a.report.redacted or b.report.redacted
    return [
        _pair(step_id, left.get(step_id, {}), right.get(step_id, {}), erased=erased)
        for step_id in _merged(left, right)
    ]


def _head(side: ComparedRun) -> Facts:
    report, state = side.report, side.reading.state
    return {
        "saga": f"{report.saga}, version {state.plan.document.version}",
        "plan": state.header.plan,
        "status": report.status,
        **({"reason": report.reason.text} if report.reason else {}),
        "input": side.reading.value(state.header.input),
        **({"result": report.result} if report.status is Status.COMPLETED else {}),
    }


def _steps(side: ComparedRun) -> dict[str, Facts]:
    return {
        step.id: {"step": step.step, "state": step.state, "attempts": step.attempts}
        | step_values(side.reading, step.id)
        for step in side.report.steps
    }


def _merged(left: dict[str, Facts], right: dict[str, Facts]) -> list[str]:
    """The left's order, with each step that only the right has after the one that it follows."""
    following: defaultdict[str | None, list[str]] = defaultdict(list)
    shared = None
    for step_id in right:
        if step_id in left:
            shared = step_id
        else:
            following[shared].append(step_id)
    return [*following[None], *(each for own in left for each in (own, *following.get(own, ())))]


def _pair(name: str, left: Facts, right: Facts, *, erased: bool) -> Comparison:
    """Of a value that was erased, nobody can say that it differs."""
    names = [each for each in left | right if not (erased and each in _VALUES)]
    return Comparison(name, (left, right), [each for each in names if not _same(left, right, each)])


def _same(left: Facts, right: Facts, name: str) -> bool:
    if name not in left or name not in right or left[name] != right[name]:
        return False
    # Python takes `true` for 1.
    return name not in _VALUES or _text(left[name]) == _text(right[name])


def _text(value: object) -> bytes:
    return msgspec.json.encode(value, order="sorted")
