"""The MCP server that the client sees. It runs tool calls as steps, and forwards the rest."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar, cast

import anyio
from mcp import Client, types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel

from sagas.core.context import Rejected, Unavailable
from sagas.guard import wording
from sagas.guard.relay import NotificationRelay
from sagas.guard.requests import Context, PendingRequest, PendingRequests
from sagas.guard.sessions import CallEnding, ClientSessions, ToolCall
from sagas.guard.steps import ErrorReply, Json
from sagas.guard.upstream import ToolCache, Upstream
from sagas.mcp.connection import as_json
from sagas.mcp.declarations import EXTENSION

Fetch = Callable[[Client, Any, types.RequestParamsMeta | None], Awaitable[BaseModel]]

T = TypeVar("T")

_APPROVAL_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Allow this call"}},
    "required": ["approve"],
}
_PER_CONNECTION = "io.modelcontextprotocol/"


def _page(name: str) -> tuple[type[BaseModel], Fetch]:
    return (
        types.PaginatedRequestParams,
        lambda client, params, meta: getattr(client, name)(cursor=params.cursor, meta=meta),
    )


_FORWARDED: dict[str, tuple[type[BaseModel], Fetch]] = {
    "tools/list": _page("list_tools"),
    "prompts/list": _page("list_prompts"),
    "resources/list": _page("list_resources"),
    "resources/templates/list": _page("list_resource_templates"),
    "resources/read": (
        types.ReadResourceRequestParams,
        lambda client, params, meta: client.read_resource(params.uri, meta=meta),
    ),
    "prompts/get": (
        types.GetPromptRequestParams,
        lambda client, params, meta: client.get_prompt(params.name, params.arguments, meta=meta),
    ),
    "completion/complete": (
        types.CompleteRequestParams,
        lambda client, params, meta: client.complete(
            params.ref, params.argument.model_dump(), params.context and params.context.arguments
        ),
    ),
}


class ProxyServer(Server[Any]):
    """Presents the real server's name and capabilities as its own.

    A method with no handler here is refused: it could have effects that nothing records.
    """

    def __init__(
        self,
        server: Client,
        upstream: Upstream,
        requests: PendingRequests,
        tools: ToolCache,
        calls: "ToolCallHandler",
        relay: NotificationRelay,
        timeout: float,
    ) -> None:
        about = server.server_info or types.Implementation(name="sagas-guard", version="")
        super().__init__(
            about.name,
            version=about.version,
            title=about.title,
            description=about.description,
            website_url=about.website_url,
            icons=about.icons,
            instructions=server.instructions,
        )
        self._capabilities = server.server_capabilities
        self._upstream, self._requests, self._timeout = upstream, requests, timeout
        self._tools, self._calls = tools, calls
        self.middleware[:] = [relay.remember_client]
        for method, (params, fetch) in _FORWARDED.items():
            self.add_request_handler(method, params, partial(self._forward, fetch))
        handle = self.add_request_handler
        handle("tools/call", types.CallToolRequestParams, self._call)
        handle("logging/setLevel", types.SetLevelRequestParams, relay.set_level)
        handle("resources/subscribe", types.SubscribeRequestParams, relay.subscribe)
        handle("resources/unsubscribe", types.UnsubscribeRequestParams, relay.unsubscribe)
        handle("subscriptions/listen", types.SubscriptionsListenRequestParams, relay.listen)
        self.add_notification_handler(
            "notifications/roots/list_changed", types.NotificationParams, relay.roots_changed
        )

    def get_capabilities(self, *args: Any, **options: Any) -> types.ServerCapabilities:
        capabilities = self._capabilities
        extension = (capabilities.extensions or {}).get(EXTENSION)
        return types.ServerCapabilities(
            tools=capabilities.tools,
            prompts=capabilities.prompts,
            resources=capabilities.resources,
            logging=capabilities.logging,
            completions=capabilities.completions,
            extensions=None if extension is None else {EXTENSION: extension},
        )

    async def _call(self, ctx: Context, params: types.CallToolRequestParams) -> BaseModel:
        return await self._requests.serve(ctx, params, partial(self._calls.serve, params=params))

    async def _forward(self, fetch: Fetch, ctx: Context, params: BaseModel) -> BaseModel:
        async def work(request: PendingRequest) -> BaseModel:
            try:
                client = await self._upstream.ready()
                with anyio.fail_after(self._timeout):
                    result = await fetch(client, params, _forwarded_meta(request))
            except Unavailable as error:
                raise MCPError(types.INTERNAL_ERROR, f"sagas guard: {error}.") from None
            except TimeoutError:
                late = f"sagas guard: the server did not reply within {self._timeout:g} s."
                raise MCPError(types.INTERNAL_ERROR, late) from None
            except MCPError as error:
                self._upstream.close_if_lost(error)
                raise
            if isinstance(result, types.ListToolsResult):
                self._tools.compare(result.tools)
            return result

        return await self._requests.serve(ctx, params, work)


class ToolCallHandler:
    """Turns a `tools/call` request into a step, and the step's outcome into a result."""

    def __init__(self, upstream: Upstream, tools: ToolCache, sessions: ClientSessions) -> None:
        self._upstream, self._tools, self._sessions = upstream, tools, sessions
        self.lock = asyncio.Lock()
        """Makes calls run one at a time, in the order that they came."""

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
            # A call that was sent is left to finish: cancelling it would leave it unknown.
            request.on_drop = call.dropped.set
            ending = await in_thread(lambda: self._sessions.perform(call))
        if ending.kind == "own":
            return _failure(ending.text)
        return _result(params.name, replies[-1], ending)


def _forwarded_meta(request: PendingRequest) -> types.RequestParamsMeta | None:
    """Return the request's `_meta`, without what describes the client's own connection."""
    meta = {
        name: value
        for name, value in (request.ctx.meta or {}).items()
        if name != "progress_token" and not name.startswith(_PER_CONNECTION)
    }
    return cast(types.RequestParamsMeta, meta) or None


def _call_options(request: PendingRequest) -> dict[str, Any]:
    async def progress(progress: float, total: float | None, message: str | None) -> None:
        await request.ctx.session.report_progress(progress, total, message)

    wanted = "progress_token" in (request.ctx.meta or {})
    return {"meta": _forwarded_meta(request), "progress_callback": progress if wanted else None}


async def _confirm(request: PendingRequest, prompt: str) -> bool | None:
    """Ask the client's user to approve a call. Returns `None` if the user can't be asked."""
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
    """Return the server's reply, with any text of the guard's added after it."""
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
