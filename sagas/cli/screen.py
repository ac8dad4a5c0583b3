"""Writes all of the command line's output. Text is escaped here, so it can't control a terminal."""

import io
import json
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from sagas.admin.formatting import escape

Cell: TypeAlias = str | tuple[str, str]
"""Text, or text and its style."""

_GAP = "  "
_INDENT = "    "


def value(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)


def _write(text: str, *, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    if stream is None:
        return
    if isinstance(stream, io.TextIOWrapper) and stream.errors != "backslashreplace":
        stream.reconfigure(errors="backslashreplace")
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        # What is still buffered would fail again at exit.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        # A reader that left changes nothing about what the command did, nor its exit status.
        if not isinstance(error, BrokenPipeError):
            raise


def emit(data: object) -> None:
    """Print one JSON document, in ASCII."""
    _write(json.dumps(data, indent=2 if on_terminal() else None) + "\n")


def emit_note(data: object) -> None:
    """One line of JSON on standard error, for a command whose standard output is taken."""
    _write(json.dumps(data) + "\n", err=True)


def note(text: str) -> None:
    """Print a line on standard error."""
    _write(escape(text) + "\n", err=True)


def on_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()


def can_ask() -> bool:
    return on_terminal() and sys.stdin is not None and sys.stdin.isatty()


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """A bar on standard error, if that is a terminal. Yields what moves it on by one."""
    if sys.stderr is None or not sys.stderr.isatty() or not total:
        yield lambda: None
        return
    # Imported here, since it would slow the start of every command.
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)


def _width() -> int:
    """The terminal's width. In a pipe there is no limit, so that one record is one line."""
    return Console().width if on_terminal() else sys.maxsize


def _plain(cell: Cell) -> str:
    return escape(cell if isinstance(cell, str) else cell[0])


def say(*cells: Cell) -> None:
    """Print one line. It is never broken or cut, so that it can be copied."""
    if not on_terminal():
        _write("".join(map(_plain, cells)).rstrip() + "\n")
        return
    line = Text.assemble(*((_plain(c), "" if isinstance(c, str) else c[1]) for c in cells))
    line.rstrip()
    console = Console(soft_wrap=True)
    with console.capture() as captured:
        console.print(line)
    _write(captured.get())


def prose(text: str, style: str = "") -> None:
    """Print text, wrapped on a terminal. Wrapped lines are indented, so none can pass for a new
    one.
    """
    text = escape(text)
    hang = " " * (len(text) - len(text.lstrip())) + _INDENT
    for line in textwrap.wrap(
        text, _width(), subsequent_indent=hang, break_long_words=False, break_on_hyphens=False
    ):
        say((line, style))


def fields(rows: Sequence[tuple[str, Cell]], indent: str = "") -> None:
    """Print labels and their values in two columns."""
    width = max(len(label) for label, _ in rows)
    for label, cell in rows:
        say(indent, (label.ljust(width), "dim"), _GAP, cell)


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, wrap: bool = False) -> None:
    """Print a table, and cut no cell. A last cell that doesn't fit goes below its row."""
    lines: list[Sequence[Cell]] = [[(header, "bold") for header in headers], *rows]
    widths = [max(cell_len(_plain(line[i])) for line in lines) for i in range(len(headers) - 1)]
    room = _width() - sum(widths) - len(_GAP) * len(widths)
    if room < len(headers[-1]):
        for line in lines[1:]:
            fields([pair for pair in zip(map(str.lower, headers), line, strict=True) if pair[1]])
            say()
        return
    for *cells, last in lines:
        padded: list[Cell] = []
        for cell, width in zip(cells, widths, strict=True):
            padded += (cell, " " * (width - cell_len(_plain(cell))) + _GAP)
        if cell_len(_plain(last)) <= room:
            say(*padded, last)
        elif wrap:
            say(*padded)
            prose(_INDENT + _plain(last))
        else:
            say(*padded)
            say(_INDENT, last)
