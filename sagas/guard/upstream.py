"""The connection to the server. One that is lost is made again when it is next needed."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.client import advertise
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    SessionNotFoundError,
)

from sagas.adapters.http.headers import conceal, credentials
from sagas.core.context import Unavailable, Unknown
from sagas.guard.child import child
from sagas.guard.lines import MAX_MESSAGE_BYTES
from sagas.guard.settings import Settings
from sagas.guard.steps import ErrorReply, Json
from sagas.guard.wording import quoted
from sagas.mcp.declarations import EXTENSION, EXTENSION_SETTINGS
from sagas.mcp.outcomes import ToolFailed, did_nothing, judge, message_of
from sagas.mcp.replies import Replies, note_reply, watching

log = logging.getLogger("sagas.guard")


class Link:
    """One connection, held open by a task of its own."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options, self.calls = options, 0
        self.replaced = False
        self.client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.over = asyncio.Event()
        self.why = "the connection closed"
        self.scope = anyio.CancelScope()

    def end(self, why: str) -> None:
        if not self.over.is_set():
            self.why = why
        self.over.set()


class Upstream:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.options: Mapping[str, Any] = {}
        """For the SDK's client: where the server's notifications and questions go."""
        self.on_connect: list[Callable[[Client], Awaitable[None]]] = []
        """Each runs beside every connection, for as long as it likes."""
        self.pass_limits: Callable[[Client], Awaitable[bool]] | None = None
        """Awaited before any work. False if only a new connection can take the client's limits."""
        self._passing = asyncio.Lock()
        self._loop = asyncio.get_running_loop()
        self._link: Link | None = None
        self._holders: dict[asyncio.Task[None], Link] = {}
        self._calls: set[anyio.CancelScope] = set()
        self._closed = False

    async def client(self) -> Client:
        """Raises `Unavailable`."""
        if self._closed:
            raise Unavailable("the guard is stopping")
        if self._link is None or self._link.over.is_set():
            self._link = Link(self.options)
            task = asyncio.create_task(self._hold(self._link))
            self._holders[task] = self._link
            task.add_done_callback(self._holders.pop)
        return await asyncio.shield(self._link.client)

    async def ready(self) -> Client:
        """A connection that is under the client's limits. Raises `Unavailable`."""
        assert self.pass_limits
        async with self._passing:
            while True:
                client, link = await self.client(), self._link
                assert link
                if link.options is self.options and await self.pass_limits(client):
                    return client
                while link.calls:
                    await anyio.sleep(0.02)
                log.info("sagas guard: connecting to the server again, with the client's limits.")
                link.replaced = True
                link.end("it was replaced")
                # Two copies of a server may not be able to share its files.
                if holders := [task for task, held in self._holders.items() if held is link]:
                    await asyncio.wait(holders)

    async def call(
        self, tool: str, arguments: Json | None, seconds: float, **options: Any
    ) -> types.CallToolResult:
        """Raises `ErrorReply`, `Unavailable` if nothing was sent, and otherwise `Unknown`."""
        link, clean = None, tool in self._settings.fails_cleanly
        with anyio.move_on_after(seconds) as scope:
            self._calls.add(scope)
            try:
                client, link = await self.ready(), self._link
                assert link
                link.calls += 1
                with watching() as replies:
                    result = await client.call_tool(tool, arguments, **options)
            except Unavailable:
                raise
            except Exception as error:
                assert link
                raise _interpret(tool, error, replies, link, self._discreet, clean=clean) from None
            finally:
                self._calls.discard(scope)
                if link:
                    link.calls -= 1
            if result.is_error:
                certain = did_nothing(tool, result, replies, fails_cleanly=clean)
                raise ErrorReply(result, self._discreet(message_of(result)), certain=certain)
            return result
        if link is None:
            raise Unavailable(f"the server could not be reached within {seconds:g} s")
        if self._closed:
            raise Unknown("the guard was stopped before the server replied")
        raise Unknown(f"the server did not reply within {seconds:g} s")

    def _discreet(self, text: str) -> str:
        """A server's error may quote what it was given to sign in with."""
        address = self._settings.address
        return conceal(text, [*address.headers.values(), *credentials(os.environ, address.url)])

    def reach(self) -> None:
        """From a thread, as is `send`."""
        asyncio.run_coroutine_threadsafe(self.ready(), self._loop).result()

    def send(self, tool: str, arguments: Json | None, seconds: float) -> Json:
        call = self.call(tool, arguments, seconds)
        return on_the_wire(asyncio.run_coroutine_threadsafe(call, self._loop).result())

    def give_up(self) -> None:
        """No call is sent any more, and those under way end as unknown."""
        self._closed = True
        for scope in self._calls:
            scope.cancel()
        for link in self._holders.values():
            if not link.client.done():
                link.end("the guard is stopping")
                link.scope.cancel()

    async def close(self) -> None:
        self.give_up()
        for link in self._holders.values():
            link.end("the guard is stopping")
        if self._holders:
            await asyncio.wait(self._holders, timeout=5)

    async def _hold(self, link: Link) -> None:
        limit = self._settings.start_timeout
        link.scope.deadline = anyio.current_time() + limit
        try:
            with link.scope:
                async with self._connect(link) as client, anyio.create_task_group() as group:
                    link.scope.deadline = float("inf")
                    for work in self.on_connect:
                        group.start_soon(_quietly, work, client)
                    link.client.set_result(client)
                    await link.over.wait()
                    # The calls under way hear of it first.
                    await anyio.sleep(0.05 * bool(self._calls))
                    group.cancel_scope.cancel()
            link.end(f"it did not answer within {limit:g} s")
        except Exception as error:
            link.end(self._discreet(_cause(error)))
        server = self._settings.address.shown
        if not link.client.done():
            link.client.set_exception(Unavailable(f"can't reach the server `{server}`: {link.why}"))
        elif not (self._closed or link.replaced):
            log.warning("sagas guard: lost the server: %s. The next call reconnects.", link.why)

    @asynccontextmanager
    async def _connect(self, link: Link) -> AsyncIterator[Client]:
        address = self._settings.address
        transport = self._http(address.url) if address.url else child(address.command, link.end)
        # A result that breaks its schema is still the result of a call that ran.
        async with Client(
            transport,
            cache=None,
            validate_tool_results=False,
            extensions=[advertise(EXTENSION, dict(EXTENSION_SETTINGS))],
            **link.options,
        ) as client:
            yield client

    @asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[Any]:
        timeout, headers = httpx2.Timeout(30, read=None), dict(self._settings.address.headers)
        hooks = {"response": [note_reply]}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks=hooks) as http,
            streamable_http_client(
                url,
                http_client=http,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def suspect(self, error: MCPError) -> None:
        """After any other request: a connection that is gone is not used again."""
        if self._link and isinstance(error, ConnectionClosedError | SessionNotFoundError):
            self._link.end(error.message)


def on_the_wire(result: types.CallToolResult) -> Json:
    return result.model_dump(by_alias=True, mode="json", exclude_none=True)


def _interpret(
    tool: str,
    error: Exception,
    replies: Replies,
    link: Link,
    discreet: Callable[[str], str],
    *,
    clean: bool,
) -> Exception:
    kind, message = judge(error, replies)
    message = discreet(message)
    if isinstance(error, ConnectionClosedError | SessionNotFoundError):
        link.end(error.message)
    if kind is ToolFailed and isinstance(error, MCPError):
        certain = did_nothing(tool, error, replies, fails_cleanly=clean)
        return ErrorReply(error, message, certain=certain)
    if kind is Unavailable:
        return Unavailable(message)
    if isinstance(error, ConnectionClosedError):
        return Unknown(f"the server went away before it replied: {link.why}")
    return Unknown(f"{message:.300}")


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return quoted(str(error) or type(error).__name__, 300)


async def _quietly(work: Callable[[Client], Awaitable[None]], client: Client) -> None:
    """A stream of notifications that fails is no reason to drop the connection."""
    with suppress(Exception):
        await work(client)
