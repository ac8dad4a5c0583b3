"""`tools/call`: from the client's request to a step, and from the step's end to a result."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar, cast

from mcp import types
from mcp.shared.exceptions import MCPError

from sagas.core.context import Rejected, Unavailable
from sagas.guard import wording
from sagas.guard.exchanges import PendingRequest
from sagas.guard.sessions import CallEnding, ClientSessions, ToolCall
from sagas.guard.steps import ErrorReply, Json
from sagas.guard.tools import ToolCache
from sagas.guard.upstream import Upstream
from sagas.mcp.connection import as_json

T = TypeVar("T")

_APPROVAL_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Allow this call"}},
    "required": ["approve"],
}
_PER_CONNECTION = "io.modelcontextprotocol/"


def in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """A daemon, unlike a pool's: one that waits for a lost store must not keep the guard alive."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)


def _forwarded_meta(request: PendingRequest) -> types.RequestParamsMeta | None:
    """Less what describes the connection to the client, which is not the server's."""
    meta = {
        name: value
        for name, value in (request.ctx.meta or {}).items()
        if name != "progress_token" and not name.startswith(_PER_CONNECTION)
    }
    return cast(types.RequestParamsMeta, meta) or None


class ToolCallHandler:
    def __init__(self, upstream: Upstream, tools: ToolCache, sessions: ClientSessions) -> None:
        self._upstream, self._tools, self._sessions = upstream, tools, sessions
        self.lock = asyncio.Lock()
        """Calls take their turns in the order they came."""

    async def serve(
        self, request: PendingRequest, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        async with self.lock:
            try:
                info = await self._tools.info(await self._upstream.ready(), params.name)
            except Unavailable as error:
                if isinstance(error.__cause__, MCPError):
                    self._upstream.close_if_lost(error.__cause__)
                return _failure(wording.refusal(params.name, str(error)))
            loop = asyncio.get_running_loop()
            replies: list[types.CallToolResult | Exception] = []

            def send(tool: str, arguments: Json | None, seconds: float) -> Json:
                if call.dropped.is_set():
                    raise Rejected("it was not sent: the client no longer waits")
                call.sent = True
                sending = self._upstream.call(tool, arguments, seconds, **_call_options(request))
                try:
                    result = asyncio.run_coroutine_threadsafe(sending, loop).result()
                except Exception as error:
                    replies.append(error)
                    raise
                replies.append(result)
                return as_json(result)

            client = request.ctx.session.client_params
            call = ToolCall(
                tool=params.name,
                arguments=params.arguments,
                info=info,
                send=send,
                ask=lambda text: asyncio.run_coroutine_threadsafe(_confirm(request, text), loop),
                client=client.client_info.name if client else "unnamed",
            )
            # A call that was sent is seen to its end: cancelling it would leave it unknown.
            request.on_drop = call.dropped.set
            ending = await in_thread(lambda: self._sessions.perform(call))
        if ending.kind == "own":
            return _failure(ending.text)
        return _result(params.name, replies[-1], ending)


def _call_options(request: PendingRequest) -> dict[str, Any]:
    async def progress(progress: float, total: float | None, message: str | None) -> None:
        await request.ctx.session.report_progress(progress, total, message)

    wanted = "progress_token" in (request.ctx.meta or {})
    return {"meta": _forwarded_meta(request), "progress_callback": progress if wanted else None}


async def _confirm(request: PendingRequest, prompt: str) -> bool | None:
    capabilities = request.ctx.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    if modes is None or (modes.form is None and modes.url is not None):
        return None
    form = types.ElicitRequestFormParams(message=prompt, requested_schema=_APPROVAL_FORM)
    try:
        answer = await request.ask(types.ElicitRequest(params=form), types.ElicitResult)
    except (MCPError, ValueError):
        # The dialog failed, which is no refusal: `sagas approve` can still answer.
        return None
    return answer.action == "accept" and (answer.content or {}).get("approve") is True


def _result(
    tool: str, reply: types.CallToolResult | Exception, ending: CallEnding
) -> types.CallToolResult:
    said = reply.reply if isinstance(reply, ErrorReply) else reply
    if isinstance(said, MCPError) and not ending.text:
        raise said
    if isinstance(said, MCPError):
        said = _failure(said.message)
    elif isinstance(said, Exception):
        said = _failure(f"sagas guard: {wording.quoted(tool)} has no result: {said}.")
    if not ending.text:
        return said
    return said.model_copy(update={"content": [*said.content, types.TextContent(text=ending.text)]})


def _failure(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
