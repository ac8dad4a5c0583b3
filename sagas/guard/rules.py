"""Decides whether a call passes, needs approval or is refused: by patterns, or else by the mode."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from sagas.core.enums import Kind

Mode = Literal["log", "gate", "block"]
Action = Literal["deny", "ask", "allow"]

_STRICTEST_FIRST: tuple[Action, ...] = ("deny", "ask", "allow")


class Verdict(NamedTuple):
    action: Action
    by: str
    """Who the journal says has decided."""
    pattern: str | None = None


@dataclass(frozen=True)
class Rules:
    mode: Mode
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    def verdict(self, tool: str, kind: Kind) -> Verdict:
        for action, pattern in self._patterns():
            if fnmatchcase(tool, pattern):
                return Verdict(action, f"rule:{action}", pattern)
        by = f"mode:{self.mode}"
        if kind is Kind.READONLY or self.mode == "log":
            return Verdict("allow", by)
        if self.mode == "gate":
            return Verdict("ask", by)
        return Verdict("allow" if kind is Kind.COMPENSABLE else "deny", by)

    def unused(self, tools: Collection[str]) -> Iterator[tuple[Action, str]]:
        """Yield the patterns that match none of these tools."""
        for action, pattern in self._patterns():
            if not any(fnmatchcase(tool, pattern) for tool in tools):
                yield action, pattern

    def _patterns(self) -> Iterator[tuple[Action, str]]:
        return ((action, each) for action in _STRICTEST_FIRST for each in getattr(self, action))
