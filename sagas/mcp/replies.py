"""What HTTP answered to one call's own requests, which the SDK's errors don't tell.

An error may come from something later: resuming the call's stream, or answering a ping.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

import httpx2
from mcp import types


@dataclass
class Replies:
    """Over stdio there are none. A call has several if the server asks for input."""

    status: int | None = None
    """Of the newest."""
    server_spoke: bool = False
    """That one was a JSON-RPC error, and not, say, a gateway's page."""
    taken: bool = False
    """One was a success, so the tool may have begun."""


# The SDK sends a request in its caller's context.
_current: ContextVar[Replies] = ContextVar("replies")


@contextmanager
def watching() -> Iterator[Replies]:
    token = _current.set(replies := Replies())
    try:
        yield replies
    finally:
        _current.reset(token)


async def note_reply(response: httpx2.Response) -> None:
    """A response hook for the HTTP client."""
    replies, request = _current.get(None), response.request
    if replies is None or request.method != "POST":
        return
    if json.loads(await request.aread()).get("method") != "tools/call":
        return
    replies.status, replies.server_spoke = response.status_code, False
    replies.taken |= response.is_success
    if response.is_error:
        with suppress(ValueError):
            types.JSONRPCError.model_validate_json(await response.aread())
            replies.server_spoke = True
