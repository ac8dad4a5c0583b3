"""Records the HTTP replies to a tool call, since the SDK's errors don't include them.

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
    """The HTTP replies to one call. There are several if the server asks for input.

    Over stdio there are none.
    """

    status: int | None = None
    """The status of the newest reply."""
    server_spoke: bool = False
    """The newest reply was a JSON-RPC error, and not, say, a gateway's page."""
    taken: bool = False
    """Some reply was a success, so the tool may have begun."""


# The SDK sends a request in its caller's context.
_current: ContextVar[Replies] = ContextVar("replies")


@contextmanager
def watching() -> Iterator[Replies]:
    """Collect the replies to the tool call that is made inside the block."""
    token = _current.set(replies := Replies())
    try:
        yield replies
    finally:
        _current.reset(token)


async def note_reply(response: httpx2.Response) -> None:
    """Record a reply for `watching`. It is a response hook of the HTTP client."""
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
