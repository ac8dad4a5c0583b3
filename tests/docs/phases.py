"""The tables that open `sagas.core`. `python -m tests.docs.phases` redraws the docs' diagram."""

import re
from collections import defaultdict
from pathlib import Path

import sagas.core

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def _rows(table):
    return [tuple(row.split()[:3]) for row in table.splitlines()]


BY_THE_ENGINE, FROM_OUTSIDE = map(_rows, re.findall(r"  -+\n(.*?)\n\n", sagas.core.__doc__, re.S))
ROWS = {*BY_THE_ENGINE, *FROM_OUTSIDE}


def row_for(before, event, after):
    """The row that allows this transition, if one does."""
    rows = [(before, event, after)] + [("any", event, after)] * (before != "running")
    return next((row for row in rows if row in ROWS), None)


def redrawn():
    """The page, with its diagram as the table has it."""
    arrows = defaultdict(list)
    for before, event, after in BY_THE_ENGINE:
        arrows[before, after].append(event)
    lines = ["```mermaid", "stateDiagram-v2", "    [*] --> pending"]
    lines += (f"    {a} --> {b}: {', '.join(events)}" for (a, b), events in arrows.items())
    return re.sub(r"```mermaid\n.*?```", "\n".join([*lines, "```"]), PAGE.read_text(), flags=re.S)


if __name__ == "__main__":
    PAGE.write_text(redrawn())
