"""Writes and applies unified diffs. Only a line feed ends a line, as for the filesystem server."""

import difflib
import re
from collections.abc import Iterator

_CONTEXT = 3
# difflib's time can grow with the square of the number of lines.
_MOST_MATCHED = 2_000
_HUNK = re.compile(r"@@ -(\d+),(\d+) \+\d+,\d+ @@\n")
_NO_NEWLINE = "\\ No newline at end of file\n"


class Mismatch(Exception):
    """A diff was made from another text."""


def unified(path: str, old: str, new: str) -> str:
    return f"--- {path}\n+++ {path}\n" + "".join(_hunks(_lines(old), _lines(new)))


def applied(hunks: str, text: str) -> str:
    """Return the text with a diff's hunks applied."""
    old, new, at = _lines(text), list[str](), 0
    for line in re.findall(rf".*\n(?:{re.escape(_NO_NEWLINE)})?", hunks):
        if hunk := _HUNK.fullmatch(line):
            # An empty range names the line before it.
            start = int(hunk[1]) - (hunk[2] != "0")
            new, at = new + old[at:start], start
            continue
        mark, content = line[0], line[1:].removesuffix(f"\n{_NO_NEWLINE}")
        if mark != "+":
            if mark not in " -" or old[at : at + 1] != [content]:
                raise Mismatch(f"line {at + 1} changed while it was being read")
            at += 1
        if mark != "-":
            new.append(content)
    return "".join(new + old[at:])


def _lines(text: str) -> list[str]:
    return re.findall(r".*\n|.+", text)


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    skipped, dropped = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    old, new = old[skipped : len(old) - dropped], new[skipped : len(new) - dropped]
    if max(len(old), len(new)) > _MOST_MATCHED:
        groups = [[("replace", 0, len(old), 0, len(new))]]
    else:
        matcher = difflib.SequenceMatcher(None, old, new)
        groups = [[*group] for group in matcher.get_grouped_opcodes(_CONTEXT)]
    for group in groups:
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        was, now = _range(old_start, old_end, skipped), _range(new_start, new_end, skipped)
        yield f"@@ -{was} +{now} @@\n"
        for kind, a, b, c, d in group:
            yield from _marked(" " if kind == "equal" else "-", old[a:b])
            yield from _marked("+", [] if kind == "equal" else new[c:d])


def _shared(old: list[str], new: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _range(start: int, end: int, skipped: int) -> str:
    return f"{skipped + start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    return (
        mark + line if line.endswith("\n") else f"{mark}{line}\n{_NO_NEWLINE}" for line in lines
    )
