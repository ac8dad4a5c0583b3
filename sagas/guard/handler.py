"""Turns a `tools/call` request into a call in a thread, and its ending into a result."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from mcp import types
from mcp.shared.exceptions import MCPError

from sagas.core.context import Rejected, Unavailable
from sagas.core.enums import Kind
from sagas.core.errors import InvalidInput, StoreUnavailable
from sagas.guard import calls, own_tools, wording
from sagas.guard.calls import CallEnding, ToolCall
from sagas.guard.requests import PendingRequest, served
from sagas.guard.sessions import ClientSessions
from sagas.guard.steps import ErrorReply, Json, ToolInfo
from sagas.guard.tools import ToolCache
from sagas.guard.upstream import STILL_RUNNING, NoReply, Upstream
from sagas.guard.waiting import identity

T = TypeVar("T")

_APPROVAL_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Allow this call"}},
    "required": ["approve"],
}


class ToolCallHandler:
    def __init__(self, upstream: Upstream, tools: ToolCache, sessions: ClientSessions) -> None:
        self._upstream, self._tools, self._sessions = upstream, tools, sessions
        self._own = own_tools.OwnTools(sessions)
        self.caught_up = asyncio.Event()
        """Calls are held back until it is set."""
        self._arrivals = asyncio.Lock()

    async def serve(self, request: PendingRequest, params: types.CallToolRequestParams) -> Json:
        # Without the lock, a call that came as the wait ended would overtake those that waited.
        async with self._arrivals:
            await self.caught_up.wait()
        turns, turn = self._sessions.turns, object()
        # Before its kind is known, so that effects keep the order in which they came.
        turns.join(turn)
        try:
            return await self._serve(request, params, turn)
        except (Unavailable, InvalidInput, StoreUnavailable) as error:
            if isinstance(error.__cause__, MCPError):
                self._upstream.close_if_lost(error.__cause__)
            return _failure(wording.refusal(params.name, str(error).rstrip(".")))
        finally:
            turns.leave(turn)

    async def _serve(
        self, request: PendingRequest, params: types.CallToolRequestParams, turn: object
    ) -> Json:
        tool, loop = params.name, asyncio.get_running_loop()
        is_own = self._sessions.settings.tools and tool in own_tools.TOOLS
        info = own_tools.INFO
        if not is_own:
            info = await self._tools.info(await self._upstream.ready(), tool, params.arguments)
        has_effect = info.classification.kind is not Kind.READONLY
        if has_effect and self._upstream.may_be_running(tool, params.arguments):
            raise Unavailable(STILL_RUNNING)
        sender = _Sender(
            self._upstream, request, params, info, self._sessions.settings.call_timeout
        )
        client = request.ctx.session.client_params
        call = sender.call = ToolCall(
            tool=tool,
            arguments=params.arguments,
            info=info,
            send=sender.send,
            ask=lambda text: asyncio.run_coroutine_threadsafe(_confirm(request, text), loop),
            client=client.client_info.name if client else "unnamed",
            turn=turn,
            may_see_diff=not self._tools.restricts_reads(),
        )

        def perform() -> CallEnding:
            prepared = self._own.prepare(call, sender.replies.append) if is_own else call
            return calls.perform(self._sessions, prepared)

        # A call that was sent is left to finish: cancelling it would leave it unknown.
        request.on_drop = call.dropped.set
        ending = await in_thread(perform)
        if ending.kind == "own":
            return _failure(ending.text)
        return _result(tool, ending.found or sender.replies[-1], ending)


class _Sender:
    """Sends a client's call, and the reads that its declaration makes around it."""

    call: ToolCall

    def __init__(
        self,
        upstream: Upstream,
        request: PendingRequest,
        params: types.CallToolRequestParams,
        info: ToolInfo,
        read_timeout: float,
    ) -> None:
        self._upstream, self._request, self._params = upstream, request, params
        self._has_effect = info.classification.kind is not Kind.READONLY
        self._read_timeout, self._loop = read_timeout, asyncio.get_running_loop()
        self.replies: list[Json | Exception] = []
        """What each attempt of the client's call came to."""

    def send(self, tool: str, arguments: Json | None, seconds: float) -> Json:
        upstream, params = self._upstream, self._params
        if tool != params.name or identity(arguments or {}) != identity(params.arguments or {}):
            seconds = min(seconds, self._read_timeout)
            sending = upstream.call(tool, arguments, seconds, has_effect=False)
            result = asyncio.run_coroutine_threadsafe(sending, self._loop).result()
            return upstream.checked(tool, result)
        if self.replies and isinstance(last := self.replies[-1], NoReply):
            raise Rejected(f"{last}. It may still be running, so it was not repeated")
        self.call.sent = True
        try:
            result = asyncio.run_coroutine_threadsafe(self._send(seconds), self._loop).result()
        except Exception as error:
            self.replies.append(error)
            raise
        self.replies.append(result)
        return upstream.checked(tool, result)

    async def _send(self, seconds: float) -> Json:
        request = self._request

        async def progress(done: float, total: float | None, message: str | None) -> None:
            if request.at_server and "progress_token" in (request.ctx.meta or {}):
                await request.ctx.session.report_progress(done, total, message)

        served.set(request)
        request.at_server = True
        try:
            return await self._upstream.call(
                self._params.name,
                self._params.arguments,
                seconds,
                extendable=True,
                has_effect=self._has_effect,
                report=progress,
                meta=request.forwarded_meta,
            )
        finally:
            request.at_server = False


async def _confirm(request: PendingRequest, prompt: str) -> bool | None:
    """Ask the client's user to approve a call. Returns `None` unless they said yes or no."""
    capabilities = request.ctx.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    if modes is None or (modes.form is None and modes.url is not None):
        return None
    form = types.ElicitRequestFormParams(message=prompt, requested_schema=_APPROVAL_FORM)
    try:
        answer = await request.ask(types.ElicitRequest(params=form), types.ElicitResult)
    except (MCPError, ValueError):
        return None
    if answer.action == "decline":
        return False
    # Someone who accepts without ticking the box has probably missed it.
    return (answer.action == "accept" and (answer.content or {}).get("approve") is True) or None


def _result(tool: str, reply: Json | Exception, ending: CallEnding) -> Json:
    """Return the server's reply, with any text of the guard's added after it."""
    if isinstance(reply, ErrorReply) and isinstance(reply.reply, MCPError):
        if not ending.text:
            raise reply.reply
        reply = _failure(reply.reply.message)
    elif isinstance(reply, Exception):
        reply = _failure(f"sagas guard: {wording.quoted(tool)} has no result: {reply}.")
    if not ending.text:
        return reply
    content = reply["content"] if isinstance(reply.get("content"), list) else []
    return reply | {"content": [*content, {"type": "text", "text": ending.text}]}


def _failure(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Run blocking work in a daemon thread.

    A pool's thread would keep the guard alive for as long as it waited for a lost store.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)
