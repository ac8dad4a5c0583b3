"""MCP over pipes is one message to a line. No line is held in memory past the limit."""

import json
import re
from typing import NamedTuple

from sagas.mcp.connection import MAX_MESSAGE_BYTES

OVERSIZED = "over the limit of 16 MiB"

_EDGE = 512
_ID = rb'"id"\s*:\s*(-?[0-9]{1,20}|"[^"\\\x00-\x1f\x7f-\xff]*")'
_FLAT = rb'"\w+"\s*:\s*"[^"\\]*"'
# Only a member of the outermost object counts, so only one that no bracket shields from an edge.
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%s\s*,\s*)*%s" % (_FLAT, _ID))
_ID_LAST = re.compile(rb"[,{]\s*%s(?:\s*,\s*%s)*\s*\}\s*$" % (_ID, _FLAT))


class Oversized(NamedTuple):
    id: int | str | None


def id_of(head: bytes, tail: bytes) -> int | str | None:
    """The id of a message that can't be parsed, if it stands at either end."""
    found = _ID_FIRST.match(head[:_EDGE]) or _ID_LAST.search(tail[-_EDGE:])
    if found is None:
        return None
    return str(json.loads(found[1])) if found[1].startswith(b'"') else int(found[1])


class LineSplitter:
    def __init__(self) -> None:
        self._line = bytearray()
        self._head: bytes | None = None

    def feed(self, chunk: bytes) -> list[bytes | Oversized]:
        *ends, rest = chunk.split(b"\n")
        found: list[bytes | Oversized] = []
        for end in ends:
            self._add(end)
            line, head = bytes(self._line), self._head
            self._line, self._head = bytearray(), None
            if head is not None:
                found.append(Oversized(id_of(head, line)))
            elif line.strip():
                found.append(line)
        self._add(rest)
        return found

    def _add(self, part: bytes) -> None:
        self._line += part
        if self._head is None and len(self._line) > MAX_MESSAGE_BYTES:
            self._head = bytes(self._line[:_EDGE])
        if self._head is not None:
            del self._line[:-_EDGE]
