"""A time as a person types it into a filter."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_SPAN = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhdw])"


def parse_moment(text: str) -> datetime | timedelta:
    with suppress(ValueError, OverflowError):
        if re.fullmatch(f"(?:{_SPAN})+", text):
            spans = re.findall(_SPAN, text)
            return timedelta(seconds=sum(float(count) * _UNITS[unit] for count, unit in spans))
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise ValueError(
        f"{text!r:.80} is not a time. Give one such as 2026-03-01 or 2026-03-01T09:30+01:00, "
        "or how long ago, such as 90s, 15m, 2h, 7d or 1w."
    )
