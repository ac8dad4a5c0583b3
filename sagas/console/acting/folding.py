"""A long list of steps: a stretch of it in full, and all of it counted."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sagas.console.acting.forms import FormPage
from sagas.console.templating import as_json
from sagas.core.errors import InvalidInput
from sagas.reports.models import ImpactStep, Reversal

STEPS_IN_A_PAGE = 25
_LONGEST_ARGUMENTS = 2_000


class ImpactRow(NamedTuple):
    step: ImpactStep
    args: str
    cut: int
    """How many characters of the arguments are left out."""


class ImpactPage(NamedTuple):
    rows: list[ImpactRow]
    start: int
    total: int
    counts: list[tuple[str, Reversal, int]]
    earlier: str | None
    later: str | None


def count_steps(steps: Iterable[ImpactStep]) -> list[tuple[str, Reversal, int]]:
    counts = Counter((step.step, step.reversal) for step in steps)
    return [(name, reversal, count) for (name, reversal), count in counts.items()]


def impact_page(
    sheet: FormPage, name: str, steps: Sequence[ImpactStep], **query: object
) -> ImpactPage:
    """The query's `name` says how many to pass over. `query` is the rest of the page's address."""
    start = min(parse_count(sheet.given.get(name) or "0", name), max(len(steps) - 1, 0))
    path = sheet.visit.request.url.path.rpartition("/")[2]
    here = f"/runs/{sheet.shown.report.run_id}/{path}"

    def link(at: int) -> str:
        return f"{sheet.visit.url(here, **query, **{name: at})}#{name}"

    return ImpactPage(
        [_row(step) for step in steps[start : start + STEPS_IN_A_PAGE]],
        start,
        len(steps),
        count_steps(steps),
        link(max(start - STEPS_IN_A_PAGE, 0)) if start else None,
        link(start + STEPS_IN_A_PAGE) if start + STEPS_IN_A_PAGE < len(steps) else None,
    )


def parse_count(text: str, name: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InvalidInput(f"{name} takes a count, not {text!r:.80}.")
    return int(text)


def _row(step: ImpactStep) -> ImpactRow:
    text = as_json(step.args) if step.args else ""
    return ImpactRow(step, text[:_LONGEST_ARGUMENTS], max(len(text) - _LONGEST_ARGUMENTS, 0))
