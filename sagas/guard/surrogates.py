"""Carries lone surrogates, such as half an emoji, through code that can't hold them.

JSON allows them, and JavaScript makes one whenever it cuts text inside an emoji. The SDK and the
store refuse them. So on its way in, each becomes U+FDD0 and its four hex digits, and on its way
out it is put back. Unicode keeps U+FDD0 for such use, and one that comes in is treated the same.
"""

import re
from collections.abc import AsyncGenerator
from typing import Any

import httpx2

from sagas.mcp.connection import MAX_MESSAGE_BYTES

_MARK = "\ufdd0".encode()
_SUSPECT = re.compile(rb"(?i)\\u(?:d[89a-f]|fdd0)")
# An escaped backslash and a whole pair are matched only so that they are passed over.
_ESCAPE = re.compile(
    rb"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\u(d[89a-f][0-9a-f]{2}|fdd0)"
)
_HIDDEN = re.compile(_MARK + rb"(d[89a-f][0-9a-f]{2}|fdd0)")


def hide(text: bytes) -> bytes:
    """Rewrite JSON text that is coming in."""
    text = text.replace(_MARK, _MARK + b"fdd0")
    if not _SUSPECT.search(text):
        return text
    return _ESCAPE.sub(lambda found: _MARK + found[1].lower() if found[1] else found[0], text)


def restore(text: bytes) -> bytes:
    """Rewrite JSON text that is going out."""
    return _HIDDEN.sub(rb"\\u\1", text)


async def _restore_request(request: httpx2.Request) -> None:
    if _MARK in (body := await request.aread()):
        body = restore(body)
        request.stream, request.headers["Content-Length"] = httpx2.ByteStream(body), str(len(body))


async def _hide_in_response(response: httpx2.Response) -> None:
    decoded = response.aiter_bytes

    async def hidden(*args: Any, **options: Any) -> AsyncGenerator[bytes, None]:
        # An escape may span two chunks, but never two lines.
        rest = bytearray()
        async for chunk in decoded(*args, **options):
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
            if end or len(rest) > MAX_MESSAGE_BYTES:
                yield hide(bytes(rest) + chunk[:end])
                rest.clear()
            rest += chunk[end:]
        yield hide(bytes(rest))

    # Every way of reading a response goes through this method, which also decompresses it.
    response.aiter_bytes = hidden  # type: ignore[method-assign]


HTTP_HOOKS = {"request": [_restore_request], "response": [_hide_in_response]}
