"""How an explanation writes times, values and lists of steps."""

import json
from collections.abc import Sequence
from typing import Any

from sagas.core.context import to_datetime
from sagas.reports.build import ReportBuilder

MOST_NAMED = 5
MOST_TROUBLES = 10
_LONGEST_VALUE = 500


def time_of(reading: ReportBuilder, at: int) -> str:
    then = to_datetime(at)
    today = then.date() == to_datetime(reading.now).date()
    return f"{then:%H:%M:%S} UTC" if today else f"{then:%Y-%m-%d %H:%M:%S} UTC"


def brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= _LONGEST_VALUE:
        return text
    return f"{text[:_LONGEST_VALUE]}… (`sagas export` has all of it)"


def named(step_ids: Sequence[str]) -> str:
    more = len(step_ids) - MOST_NAMED
    return ", ".join(step_ids[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
