"""Writes times, names and log records for people, the same way in a terminal and on a page."""

import json
import logging
import shlex
from collections.abc import Iterable
from datetime import UTC, datetime

from sagas.core.enums import Operation
from sagas.core.ids import call_name
from sagas.engine.telemetry import brief
from sagas.store.redis.connection import masked

_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1_000))


def escape(text: str) -> str:
    """Spell out control characters, line breaks and invisible characters, as JSON would."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)


def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def duration(milliseconds: float) -> str:
    """How long something took, to one decimal place."""
    for unit, size in _UNITS:
        if milliseconds >= size:
            return f"{milliseconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{milliseconds:.0f} ms"


def span(seconds: float, decimals: int = 0) -> str:
    """A waiting time, rounded down to its largest unit. `decimals` applies only to seconds."""
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
    return f"{max(seconds, 0):.{decimals}f} s"


def call_label(step_id: str | None, operation: Operation | None) -> str:
    """Such as `payment.capture.undo`. It is empty for an event that is about the whole run."""
    return call_name(step_id, operation) if step_id and operation else step_id or ""


def shell_command(words: Iterable[str]) -> str:
    """A command that can be pasted into a shell, with the password of any URL masked."""
    return shlex.join(map(masked, words))


def log_line(record: logging.LogRecord, *, with_error: bool) -> str:
    """A log record's message, with no traceback."""
    return brief(record) + (f" {record.exc_info[1]!r}" if with_error and record.exc_info else "")
