"""The server that the client sees: the real one's name and abilities, and its answers."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio
from mcp import Client, types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel

from sagas.core.context import Unavailable
from sagas.guard.calls import ToolCallHandler, _forwarded_meta
from sagas.guard.exchanges import Context, PendingRequest, PendingRequests
from sagas.guard.notices import NotificationRelay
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
    """A method that is not listed here is refused: it could have effects that nothing records."""

    def __init__(
        self,
        server: Client,
        upstream: Upstream,
        requests: PendingRequests,
        tools: ToolCache,
        calls: ToolCallHandler,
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
