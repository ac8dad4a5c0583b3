"""Decides whether a tool call that failed may have had its effect.

An error reply is no proof that the tool did nothing. The SDKs send one when a tool crashes, or
returns a result that breaks its schema. No error code is proof either: both SDKs use "invalid
params" for faults that come after the tool, and Python's passes on any code that a tool raises.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

import httpx2
from mcp import types
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)

from sagas.core.context import Unavailable


@dataclass
class Replies:
    """The HTTP replies to one call. There are several if the server asks for input.

    The SDK's errors don't include them, and may come from something later, such as resuming the
    call's stream. Over stdio there are none.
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


FailedReply = types.CallToolResult | MCPError

_REFUSED_BY_TRANSPORT = (types.HEADER_MISMATCH, types.UNSUPPORTED_PROTOCOL_VERSION)
_TURNED_AWAY = (401, 403, 429)
_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout)


class NoAnswer(Exception):
    """The call was sent, and may have landed."""


class ToolFailed(Exception):
    """The server answered with an error, perhaps after the tool had its effect."""


def did_nothing(tool: str, reply: FailedReply, replies: Replies, *, fails_cleanly: bool) -> bool:
    """Whether an error reply proves that the tool had no effect."""
    if isinstance(reply, MCPError) and reply.code == types.INVALID_REQUEST:
        # Our own SDK raises this when it can't answer a question from a tool that has begun.
        return fails_cleanly and replies.server_spoke
    return fails_cleanly or _refused_before_running(tool, reply)


def _refused_before_running(tool: str, reply: FailedReply) -> bool:
    """Whether the reply is one that the Python and TypeScript SDKs make before calling a tool.

    Each text names the tool and begins the reply, so an error that the tool passes on won't match.
    """
    if isinstance(reply, MCPError):
        no_tools = reply.code == types.METHOD_NOT_FOUND and reply.data == "tools/call"
        if no_tools or reply.code in _REFUSED_BY_TRANSPORT:
            return True
    name, function = re.escape(tool), re.escape(tool.replace("-", "_"))
    refusals = (
        rf"Unknown tool: {name}\Z",
        rf"Error executing tool {name}: \d+ validation errors? for {function}Arguments\n",
        rf"MCP error -32602: Tool {name} (not found|disabled)\Z",
        rf"MCP error -32602: (Input validation error: )?Invalid arguments for tool {name}: ",
    )
    return re.match("|".join(refusals), message_of(reply)) is not None


def message_of(reply: FailedReply) -> str:
    if isinstance(reply, MCPError):
        return reply.message
    texts = [part.text for part in reply.content if isinstance(part, types.TextContent)]
    return "\n".join(texts).strip() or "the tool reported an error, with no text"


def first_error(error: BaseException) -> BaseException:
    """Unwrap the groups that the SDK's task groups put around an error."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe(error: BaseException) -> str:
    error = first_error(error)
    if isinstance(error, ConnectionClosedError) and error.__cause__ is None:
        return "it closed the connection"
    return str(error) or type(error).__name__


def classify_error(error: Exception, replies: Replies) -> tuple[type[Exception], str]:
    """Return the exception class that gives a failed call's outcome, and its message.

    `ToolFailed` means that the server answered.
    """
    status = replies.status
    if isinstance(error, TimeoutError | RequestTimeoutError):
        return NoAnswer, "the call passed its timeout"
    if not replies.taken:
        if status is None and isinstance(error.__cause__, _NEVER_CONNECTED):
            return Unavailable, f"nothing was sent: {describe(error)}"
        if isinstance(error, SessionNotFoundError) or status in _TURNED_AWAY:
            return Unavailable, f"the server turned the call away with HTTP {status}"
    if isinstance(error, ConnectionClosedError) or not isinstance(error, MCPError):
        return NoAnswer, f"the server gave no answer: {describe(error)}"
    if isinstance(error, SessionNotFoundError) or status in _TURNED_AWAY:
        return NoAnswer, f"the server took the call, and then answered HTTP {status}"
    if replies.server_spoke:
        return ToolFailed, error.message
    if status is not None and status != 200:
        return NoAnswer, f"the reply was HTTP {status}, with no answer in it"
    if _reply_was_unreadable(error, over_http=status is not None):
        return NoAnswer, f"the reply could not be read: {error.message}"
    return ToolFailed, error.message


def _reply_was_unreadable(error: MCPError, *, over_http: bool) -> bool:
    """Whether our own SDK made this error up, as it does for a reply that it can't read."""
    if error.code == types.PARSE_ERROR:
        return True
    broken_stream = error.code == types.CONNECTION_CLOSED and "SSE" in error.message
    return over_http and (broken_stream or error.code == types.INVALID_REQUEST)
