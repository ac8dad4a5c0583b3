"""Reads what people type, upload and post: JSON, a line of text, and a time."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import IO, Any

from sagas.core import json_text
from sagas.core.errors import InvalidInput
from sagas.core.limits import MAX_VALUE_BYTES

# A form spends up to three bytes on each byte of a value.
MOST_BODY_BYTES = 4 * MAX_VALUE_BYTES
_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_SPAN = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhdw])"


def read_bounded(stream: IO[bytes]) -> bytes:
    """Read a file, but no more of it than it takes to tell that it is too large."""
    return stream.read(json_text.MOST_BYTES + 1)


def parse_json(raw: bytes, name: str) -> Any:
    """Parse JSON, and refuse any that could be misread. The error calls the source `name`."""
    try:
        return json_text.parse(raw)
    except ValueError as error:
        raise InvalidInput(json_text.describe(name, error)) from None


def parse_line(raw: bytes) -> str:
    """Decode piped text, less its final line break. Raises `ValueError` if it is not Unicode."""
    return json_text.decode(raw).rstrip("\r\n")


def parse_moment(text: str) -> datetime | timedelta:
    """Parse an ISO time, which is UTC unless it says otherwise, or an age such as `2h`."""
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
