"""Why a run is where it is, with the evidence and the commands that move it on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sagas.core.enums import Status
from sagas.core.ids import call_name
from sagas.core.plan import FUNCTION
from sagas.reports.actions import Rehearsal
from sagas.reports.build import ReportBuilder
from sagas.reports.explain.advice import advice_for
from sagas.reports.explain.evidence import evidence_for
from sagas.reports.explain.suggestions import Line, Verbatim
from sagas.reports.explain.wording import MOST_TROUBLES
from sagas.reports.models import Report

_MOST_TRACEBACKS = 3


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
    diffs: dict[str, str]
    """What each call that needs approval would change, by its step's id."""

    def lines(self) -> list[Line]:
        lines: list[Line] = [self.headline, *(f"  {each}" for each in self.evidence + self.effects)]
        for call, traceback in self.failures:
            lines.append(f"The last error of {call}:")
            lines += _quoted(traceback)
        for step_id, diff in self.diffs.items():
            lines += (f"What {step_id} would change:", *_quoted(diff.removesuffix("\n")))
        return lines + self.advice


def _quoted(text: str) -> list[Line]:
    """The bar keeps a provider's text from passing for a line of ours."""
    return [Verbatim(f"  | {line}") for line in text.split("\n")]


def explain(rehearsal: Rehearsal, report: Report[Any] | None = None) -> Explanation:
    reading = rehearsal.reading
    report = report or reading.report()
    reason = f": {report.reason.text}" if report.reason else ""
    return Explanation(
        f"{report.status}{reason}.",
        evidence_for(reading, report),
        list(_effects(report)),
        _failures(reading),
        advice_for(rehearsal, report),
        {request.step_id: request.diff for request in report.approvals if request.diff},
    )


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
    for call, note in notes[:MOST_TROUBLES]:
        if traceback := reading.traceback(note):
            found.setdefault(traceback, call)
    if reading.state.plan.workflow:
        found = {trace: "the function" if at == FUNCTION else at for trace, at in found.items()}
    return [Failure(call, traceback) for traceback, call in found.items()][:_MOST_TRACEBACKS]
