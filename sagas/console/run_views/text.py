"""Values and lengths of time, short enough for a table's cell."""

from typing import NamedTuple

import msgspec

_LINE = 110
_LONGEST = 4_000
_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1_000))


class Abridged(NamedTuple):
    line: str
    more: str | None
    """Over several lines, if one could not hold it."""
    cut: bool


def abridge(value: object) -> Abridged:
    encoded = msgspec.json.encode(value)
    line = msgspec.json.format(encoded, indent=0).decode()
    if len(line) <= _LINE:
        return Abridged(line, None, cut=False)
    more = msgspec.json.format(encoded).decode()
    return Abridged(line[: _LINE - 1] + "…", more[:_LONGEST], cut=len(more) > _LONGEST)


def duration(milliseconds: float) -> str:
    for unit, size in _UNITS:
        if milliseconds >= size:
            return f"{milliseconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{milliseconds:.0f} ms"
