"""Passes the server's notifications and questions to the client, and the client's roots back.

The two may speak different versions of the protocol. Here "modern" means 2026-07-28 or later, and
"older" means up to 2025-11-25.
"""

import asyncio
import warnings
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple, get_args

import anyio
from mcp import Client, ClientSession, types
from mcp.client import ClientRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.exceptions import ConnectionClosedError, MCPDeprecationWarning, MCPError
from mcp.shared.subscriptions import (
    ServerEvent,
    ToolsListChanged,
    event_from_wire,
    event_to_notification,
)
from pydantic import BaseModel

from sagas.core.context import Unavailable
from sagas.guard import wording
from sagas.guard.requests import Context, PendingRequest, PendingRequests, is_modern, served
from sagas.guard.stdio import CAPABILITIES
from sagas.guard.tools import ToolCache
from sagas.guard.upstream import Upstream
from sagas.guard.wording import quoted

_LEVELS = get_args(types.LoggingLevel)
_MAY_ASK = ("tools/call", "resources/read", "prompts/get")

_RootsAnswer = types.ListRootsResult | types.ErrorData

_SECONDS_TO_ASK = 0.5
_SECONDS_TO_ASK_AGAIN = 2.0
_SECONDS_TO_APPLY = 0.2


class NotificationRelay:
    """Forwards notifications, subscriptions, elicitation and sampling."""

    def __init__(
        self, upstream: Upstream, requests: PendingRequests, tools: ToolCache, timeout: float
    ) -> None:
        self._upstream, self._requests, self._tools = upstream, requests, tools
        self._bus = InMemorySubscriptionBus()
        self._listen = ListenHandler(self._bus)
        self._ctx: Context | None = None
        self._greeted = asyncio.Event()
        self._level = 0
        self._modern_server = False
        self._watched: dict[str, asyncio.Task[None] | None] = {}
        self._roots = Roots(self._list_roots, timeout)
        upstream.options = {"message_handler": self._on_notification, "log_level": "debug"}
        upstream.on_connect.append(self._resubscribe)
        upstream.send_roots = self._roots.send_to
        # The SDK deprecates requests that older servers and clients still need.
        warnings.filterwarnings("ignore", category=MCPDeprecationWarning)

    def offer(self, capabilities: types.ClientCapabilities) -> None:
        """Offer the server the capabilities that the client has offered the guard, and no more.

        Leaving one out is not safe: a server that can't ask for roots, or for a confirmation, goes
        ahead without them.
        """
        options: dict[str, Any] = {}
        if capabilities.elicitation is not None:
            options["elicitation_callback"] = self._elicit
            options["elicitation_capabilities"] = capabilities.elicitation
        if capabilities.sampling is not None:
            options |= {
                "sampling_callback": self._sample,
                "sampling_capabilities": capabilities.sampling,
            }
        if capabilities.roots is not None:
            options["list_roots_callback"] = self._roots.answer
            self._roots.offered = True
        if options.keys() - self._upstream.options.keys():
            self._upstream.options = {**self._upstream.options, **options}

    def needs_older_client(self, server: Client) -> bool:
        """Whether the client must be made to fall back on the older protocol.

        An older server asks for roots between requests, when a modern client can't be asked.
        """
        return self._roots.offered and not is_modern(server.protocol_version)

    def client_left(self) -> None:
        self._greeted.set()

    async def remember_client(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """Middleware that keeps a request's context, the only way to reach the client."""
        if ctx.method != "initialize":
            self.offer(ctx.session.client_capabilities or types.ClientCapabilities())
            newer = CAPABILITIES in (ctx.meta or {})
            if newer and self._roots.offered and not self._modern_server:
                raise MCPError(types.INVALID_REQUEST, wording.ROOTS_NEED_HANDSHAKE)
        if ctx.method not in ("initialize", "server/discover"):
            self._ctx = ctx
            self._greeted.set()
        return await call_next(ctx)

    async def set_level(self, ctx: Context, params: types.SetLevelRequestParams) -> BaseModel:
        self._level = _LEVELS.index(params.level)
        client = await self._upstream.client()
        if not is_modern(client.protocol_version):
            await client.set_logging_level(params.level)
        return types.EmptyResult()

    async def roots_changed(self, ctx: Context, params: types.NotificationParams) -> None:
        self._roots.changed()
        # The next request tries again, and is told why if it can't be served.
        with suppress(Unavailable):
            await self._upstream.ready()

    async def listen(
        self, ctx: Context, params: types.SubscriptionsListenRequestParams
    ) -> BaseModel:
        for uri in params.notifications.resource_subscriptions or ():
            with suppress(MCPError):
                await self._watch(await self._upstream.ready(), uri)
        return await self._listen(ctx, params)

    async def subscribe(self, ctx: Context, params: types.SubscribeRequestParams) -> BaseModel:
        await self._watch(await self._upstream.ready(), params.uri)
        return types.EmptyResult()

    async def unsubscribe(self, ctx: Context, params: types.UnsubscribeRequestParams) -> BaseModel:
        if stream := self._watched.pop(params.uri, None):
            stream.cancel()
        elif not self._modern_server:
            await (await self._upstream.client()).unsubscribe_resource(params.uri)
        return types.EmptyResult()

    async def _watch(self, client: Client, uri: str) -> None:
        if uri in self._watched:
            return
        if not is_modern(client.protocol_version):
            await client.subscribe_resource(uri)
            self._watched[uri] = None
            return
        begun = asyncio.Event()
        stream = self._stream(client, begun, resource_subscriptions=[uri])
        self._watched[uri] = asyncio.create_task(stream)
        await begun.wait()

    async def _resubscribe(self, client: Client) -> None:
        """Subscribe a new connection to everything that the last one was subscribed to."""
        self._modern_server, capabilities = (
            is_modern(client.protocol_version),
            client.server_capabilities,
        )
        watched, self._watched = self._watched, {}
        for uri in watched:
            await self._watch(client, uri)
        wanted = {
            f"{name}_list_changed": True
            for name in ("tools", "prompts", "resources")
            if getattr(getattr(capabilities, name), "list_changed", False)
        }
        if wanted and self._modern_server:
            await self._stream(client, asyncio.Event(), **wanted)

    async def _stream(self, client: Client, begun: asyncio.Event, **wanted: Any) -> None:
        try:
            with suppress(MCPError, RuntimeError):
                async with client.listen(**wanted) as events:
                    begun.set()
                    async for event in events:
                        await self._changed(event)
        finally:
            begun.set()

    async def _on_notification(self, message: types.ServerNotification | Exception) -> None:
        if isinstance(message, Exception):
            return
        params = message.params.model_dump(by_alias=True) if message.params else None
        if event := event_from_wire(message.method, params):
            if not self._modern_server:
                await self._changed(event, message)
        elif isinstance(message, types.LoggingMessageNotification):
            active, said = self._requests.active, message.params
            ctx = active[0].ctx if active else self._older_client
            if ctx and _LEVELS.index(said.level) >= self._level:
                await ctx.session.send_log_message(said.level, said.data, said.logger)
        elif isinstance(message, types.ElicitCompleteNotification) and self._older_client:
            await self._older_client.session.send_notification(message)

    async def _changed(
        self, event: ServerEvent, sent: types.ServerNotification | None = None
    ) -> None:
        if isinstance(event, ToolsListChanged):
            self._tools.forget()
        if self._older_client:
            message = sent or event_to_notification(event, {})
            await self._older_client.session.send_notification(message)
        await self._bus.publish(event)

    @property
    def _older_client(self) -> Context | None:
        return self._ctx if self._ctx and not is_modern(self._ctx.protocol_version) else None

    async def _ask(self, question: types.InputRequest, answer: type[BaseModel]) -> Any:
        await self._greeted.wait()
        try:
            with self._upstream.questions.asking():
                if self._older_client:
                    return await self._older_client.session.send_request(question, answer)
                if request := self._asker():
                    return await request.ask(question, answer)
        except MCPError as error:
            return error.error
        why = "The client has left, or takes questions only during one of its requests."
        return types.ErrorData(code=types.INVALID_REQUEST, message=why)

    def _asker(self) -> PendingRequest | None:
        """Choose the request that carries a question. An older server does not say which asks."""
        able = [each for each in self._requests.active if each.ctx.method in _MAY_ASK]
        if self._modern_server and (known := served.get()) in able:
            return known
        # A request that only waits for approval may have a dialog open already.
        return next((each for each in reversed(able) if each.at_server), able[0] if able else None)

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> Any:
        form = getattr(params, "requested_schema", None)
        # The SDK would add the mode that a server has left out.
        changes: dict[str, Any] = {} if "mode" in params.model_fields_set else {"mode": None}
        if wording.could_pass_for_the_guards([params.message, form]):
            changes["message"] = wording.relayed(params.message)
            if form is not None:
                changes["requested_schema"] = wording.relayed_form(form)
        question = types.ElicitRequest(params=params.model_copy(update=changes))
        return await self._ask(question, types.ElicitResult)

    async def _sample(self, context: object, params: types.CreateMessageRequestParams) -> Any:
        answer = types.CreateMessageResultWithTools if params.tools else types.CreateMessageResult
        return await self._ask(types.CreateMessageRequest(params=params), answer)

    async def _list_roots(self) -> Any:
        try:
            return await self._ask(types.ListRootsRequest(), types.ListRootsResult)
        except ValueError:
            why = "Its answer is not a list of roots."
            return types.ErrorData(code=types.INVALID_PARAMS, message=why)


class _RootsRequest(NamedTuple):
    session: ClientSession
    version: int
    answer: asyncio.Future[_RootsAnswer]


class Roots:
    """The folders to which the client limits the server, which gets no work until it has them.

    A modern server asks for roots inside each call that needs them. An older one may ask once, as
    it starts, and serve all that it can reach until the answer comes. It never says when it has
    applied the answer, so the guard pings it, and gives it a moment.
    """

    def __init__(self, ask_client: Callable[[], Awaitable[_RootsAnswer]], timeout: float) -> None:
        self._ask_client, self._timeout = ask_client, timeout
        self.offered = False
        self._version = 0
        """Rises whenever the client's roots may have changed."""
        self._known: types.ListRootsResult | None = None
        self._question: _RootsRequest | None = None
        """The server's newest request for roots."""
        self._delivered: tuple[Client, int] | None = None
        """The connection that may be given work, and the version of the roots that it has."""
        self._asks_at_start = False

    async def answer(self, context: ClientRequestContext) -> _RootsAnswer:
        answer = asyncio.ensure_future(self._fetch())
        self._question = _RootsRequest(context.session, self._version, answer)
        return await asyncio.shield(answer)

    def changed(self) -> None:
        self._version, self._known = self._version + 1, None

    async def send_to(self, client: Client) -> bool:
        """Make sure that the server has the current roots, or raise `Unavailable`.

        Returns False if the server reads its roots only as it starts, and so must be restarted.
        """
        if not self.offered or is_modern(client.protocol_version):
            return True
        try:
            with anyio.fail_after(self._timeout):
                while self._delivered != (client, version := self._version):
                    if not await self._deliver(client, version):
                        return False
                    self._delivered = (client, version)
        except TimeoutError:
            late = f"the client's roots did not reach the server within {self._timeout:g} s"
            raise Unavailable(late) from None
        return True

    async def _fetch(self) -> _RootsAnswer:
        """Ask the client for its roots, and fall back on the last that it gave.

        An undo may need them after the client has left, or between its requests.
        """
        version, answer = self._version, await self._ask_client()
        if isinstance(answer, types.ErrorData):
            if self._known is None:
                # The server goes on without them, so the next piece of work must try again.
                self.changed()
            return self._known or answer
        if version == self._version:
            self._known = answer
        return answer

    async def _deliver(self, client: Client, version: int) -> bool:
        earlier = self._question
        if earlier and earlier.session is not client.session:
            earlier = None
        fresh = self._delivered is None or self._delivered[0] is not client
        self._asks_at_start |= fresh and earlier is not None
        if not self._asked(client, version) and (earlier or not fresh):
            await client.send_roots_list_changed()
        await _ping(client)
        patience = _SECONDS_TO_ASK
        if self._asks_at_start:
            patience = _SECONDS_TO_ASK_AGAIN if earlier else float("inf")
        with anyio.move_on_after(patience):
            while not self._asked(client, version):
                await anyio.sleep(0.01)
        if not (question := self._asked(client, version)):
            # Any other server has no use for roots, or asks for them when it needs them.
            return not self._asks_at_start
        self._asks_at_start |= fresh
        answer = await asyncio.shield(question.answer)
        if isinstance(answer, types.ErrorData):
            raise Unavailable(f"the client did not give its roots: {quoted(answer.message)}")
        await anyio.sleep(_SECONDS_TO_APPLY)
        await _ping(client)
        return True

    def _asked(self, client: Client, version: int) -> _RootsRequest | None:
        question = self._question
        ours = question and question.session is client.session and question.version >= version
        return question if ours else None


async def _ping(client: Client) -> None:
    """Wait until the server has read all that was sent before. Any reply shows that."""
    try:
        await client.session.send_ping()
    except ConnectionClosedError:
        raise Unavailable("the server went away before it had the client's roots") from None
    except MCPError:
        return
