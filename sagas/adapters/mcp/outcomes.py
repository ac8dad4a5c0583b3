"""What a failed call says about its effect."""

import httpx2
from mcp import types
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)

from sagas.adapters.mcp.replies import Replies
from sagas.core.calls import Rejected, Unavailable

_TURNED_AWAY = (401, 403, 429)
_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout)


class NoAnswer(Exception):
    """The call was sent, and may have landed."""


def message_of(result: types.CallToolResult) -> str:
    texts = [part.text for part in result.content if isinstance(part, types.TextContent)]
    return "\n".join(texts).strip() or "the tool reported an error, with no text"


def describe(error: BaseException) -> str:
    while inner := (error.exceptions[0] if isinstance(error, ExceptionGroup) else None):
        error = inner
    if isinstance(error, ConnectionClosedError) and error.__cause__ is None:
        return "it closed the connection"
    return str(error) or type(error).__name__


def judge(error: Exception, replies: Replies) -> tuple[type[Exception], str]:
    """The class to raise, and its message. Only the server's own word is a rejection."""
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
        return Rejected, error.message
    if status is not None and status != 200:
        return NoAnswer, f"the reply was HTTP {status}, with no answer in it"
    if _made_up(error, over_http=status is not None):
        return NoAnswer, f"the reply could not be read: {error.message}"
    return Rejected, error.message


def _made_up(error: MCPError, *, over_http: bool) -> bool:
    """The SDK reports a reply that it can't read as if the server had sent an error."""
    if error.code == types.PARSE_ERROR:
        return True
    broken_stream = error.code == types.CONNECTION_CLOSED and "SSE" in error.message
    return over_http and (broken_stream or error.code == types.INVALID_REQUEST)
