"""The MCP server that the client sees. It runs tool calls as steps, and forwards the rest."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from mcp import Client, types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel

from sagas.core.context import Unavailable
from sagas.guard import own_tools, verbatim
from sagas.guard.handler import ToolCallHandler
from sagas.guard.patience import Patience
from sagas.guard.relay import NotificationRelay
from sagas.guard.requests import Context, PendingRequest, PendingRequests, served
from sagas.guard.settings import GuardSettings
from sagas.guard.steps import Json
from sagas.guard.tools import ToolCache
from sagas.guard.upstream import Upstream
from sagas.mcp.declarations import EXTENSION

Fetch = Callable[[Client, Any, types.RequestParamsMeta | None], Awaitable[BaseModel]]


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
        calls: ToolCallHandler,
        relay: NotificationRelay,
        settings: GuardSettings,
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
        self._upstream, self._requests, self._settings = upstream, requests, settings
        self._tools, self._calls = tools, calls
        self.middleware[:] = [relay.remember_client, verbatim.send_result]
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
            tools=capabilities.tools or (types.ToolsCapability() if self._settings.tools else None),
            prompts=capabilities.prompts,
            resources=capabilities.resources,
            logging=capabilities.logging,
            completions=capabilities.completions,
            extensions=None if extension is None else {EXTENSION: extension},
        )

    async def _call(self, ctx: Context, params: types.CallToolRequestParams) -> BaseModel:
        work = partial(self._calls.serve, params=params)
        return verbatim.reply(await self._requests.serve(ctx, params, work))

    async def _forward(self, fetch: Fetch, ctx: Context, params: BaseModel) -> BaseModel:
        async def work(request: PendingRequest) -> Json:
            try:
                client = await self._upstream.ready()
                if ctx.method == "tools/list":
                    return await self._list_tools(client, fetch, params, request)
                return await self._fetch(client, fetch, params, request)
            except Unavailable as error:
                raise MCPError(types.INTERNAL_ERROR, f"sagas guard: {error}.") from None
            except MCPError as error:
                self._upstream.close_if_lost(error)
                raise

        return verbatim.reply(await self._requests.serve(ctx, params, work))

    async def _fetch(
        self, client: Client, fetch: Fetch, params: BaseModel, request: PendingRequest
    ) -> Json:
        settings, request.at_server = self._settings, True
        patience = Patience(settings.call_timeout, settings.longest_call, self._upstream.questions)
        served.set(request)
        fetching = fetch(client, params, request.forwarded_meta)
        task = asyncio.ensure_future(verbatim.fetch(request.ctx.method, fetching))
        try:
            if not await patience.wait(task):
                raise Unavailable(patience.complaint)
            return task.result()
        finally:
            task.cancel()

    async def _list_tools(
        self, client: Client, fetch: Fetch, params: BaseModel, request: PendingRequest
    ) -> Json:
        settings, page = self._settings, {}
        if client.server_capabilities.tools is not None or not settings.tools:
            page = await self._fetch(client, fetch, params, request)
        tools = await self._tools.callable(client, page)
        if settings.tools and not page.get("nextCursor"):
            tools += [
                own_tools.TOOLS[name]
                for name, kind in own_tools.KINDS.items()
                if settings.rules.verdict(name, kind).action != "deny"
            ]
        return page | {"tools": tools}
