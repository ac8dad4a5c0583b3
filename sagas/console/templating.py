"""Sets up the templates, and formats values for them.

Everything is escaped, and no stored text is ever marked safe.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import msgspec
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from sagas.admin.formatting import duration, moment, span
from sagas.api.backend import DEFAULT_NAMESPACE
from sagas.reports.explain.advice import incomplete_child
from sagas.reports.explain.evidence import HELD_BY_CHILD, is_held_by_child, must_end
from sagas.reports.models import json_values

T = TypeVar("T")
PAGE_SIZE = 50
_LINE = 110
_LONGEST = 4_000


_NOT_PLAIN = re.compile(r"[^\t\n\r -~]")
# Python counts these as printable: fillers, and selectors other than the two that emoji use.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0d\uffa0"
    r"\U000e0100-\U000e01ef]"
)


def environment() -> Environment:
    templates = Environment(
        loader=ChoiceLoader([PackageLoader("sagas.console")]),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        json=as_json, moment=moment, words=words, number="{:,}".format, span=span
    )
    templates.globals.update(
        default_namespace=DEFAULT_NAMESPACE, abridge=abridge, duration=duration
    )
    templates.globals.update(must_end=must_end, held_by_child=HELD_BY_CHILD)
    templates.globals.update(incomplete_child=incomplete_child)
    templates.tests.update(held_by_child=is_held_by_child)
    return templates


def _visible(value: object) -> str:
    """Filter all that a template prints, and spell out characters that could hide or reorder
    text.
    """
    text = value if isinstance(value, str) else str(value)
    if text.isascii() and text.isprintable():
        return text
    spelled = _NOT_PLAIN.sub(_spelled, text)
    # A macro's output is markup, and stays so.
    return type(text)(spelled) if hasattr(text, "__html__") else spelled


def _spelled(found: re.Match[str]) -> str:
    char = found[0]
    shows = char.isprintable() or unicodedata.category(char) == "Zs"
    return char if shows and not _BLANK.match(char) else json.dumps(char)[1:-1]


def as_json(value: object) -> str:
    return json.dumps(json_values(value, by_alias=True), indent=2, ensure_ascii=False)


def words(name: object) -> str:
    return str(name).replace("_", " ")


class Abridged(NamedTuple):
    line: str
    more: str | None
    """Over several lines, if one could not hold it."""
    cut: bool


def abridge(value: object) -> Abridged:
    """A value as JSON, short enough for a table's cell."""
    encoded = msgspec.json.encode(value)
    line = msgspec.json.format(encoded, indent=0).decode()
    if len(line) <= _LINE:
        return Abridged(line, None, cut=False)
    more = msgspec.json.format(encoded).decode()
    return Abridged(line[: _LINE - 1] + "…", more[:_LONGEST], cut=len(more) > _LONGEST)


class Pager(Generic[T]):
    """One page of a list. A number past either end gives that end, since the list may have
    changed.
    """

    def __init__(self, every: Sequence[T], number: int) -> None:
        self.total = len(every)
        self.count = max(1, -(-self.total // PAGE_SIZE))
        self.number = min(max(number, 1), self.count)
        start = (self.number - 1) * PAGE_SIZE
        self.items = every[start : start + PAGE_SIZE]
        self.first, self.last = start + 1, start + len(self.items)
