"""The guard's connection to the real server, and its list of that server's tools."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from sagas.adapters.http.headers import conceal, credentials
from sagas.core.context import Unavailable, Unknown
from sagas.core.enums import Kind
from sagas.guard.settings import GuardSettings
from sagas.guard.stdio import server_process
from sagas.guard.steps import ErrorReply, Json, ToolInfo
from sagas.guard.wording import quoted
from sagas.mcp.connection import ClientTask, Connection, Transport, as_json, over_http
from sagas.mcp.declarations import Classification, classify
from sagas.mcp.outcomes import (
    Replies,
    ToolFailed,
    classify_error,
    did_nothing,
    first_error,
    message_of,
    watching,
)

log = logging.getLogger("sagas.guard")

_STOPPING = "the guard is stopping"
_REPLACED = "it was replaced"


class Upstream:
    """One long-lived connection, which is made again whenever it has been lost."""

    def __init__(self, settings: GuardSettings) -> None:
        self._settings = settings
        self.options: Mapping[str, Any] = {}
        """The SDK client's callbacks. Assigning new ones makes `ready` reconnect."""
        self.on_connect: list[ClientTask] = []
        """Each runs in the background of every connection."""
        self.send_roots: Callable[[Client], Awaitable[bool]] | None = None
        """Awaited before any request. It returns False if the server must be restarted first."""
        self._preparing = asyncio.Lock()
        self._loop = asyncio.get_running_loop()
        self._connection: Connection | None = None
        self._connected_with: Mapping[str, Any] = self.options
        self._open: set[Connection] = set()
        """The current connection, and earlier ones that are still shutting down."""
        self._calls: set[anyio.CancelScope] = set()
        self._closed = False

    async def client(self) -> Client:
        """Return the SDK's client, connecting first if need be. Raises `Unavailable`."""
        if self._closed:
            raise Unavailable(_STOPPING)
        if self._connection is None or not self._connection.usable:
            self._connection, self._connected_with = self._connect(), self.options
        connection = self._connection
        try:
            return await connection.client()
        except Exception:
            server, why = self._settings.address.shown, self._why_closed(connection)
            raise Unavailable(f"can't reach the server `{server}`: {why}") from None

    async def ready(self) -> Client:
        """Like `client`, but the server has the client's roots and capabilities by then."""
        assert self.send_roots
        async with self._preparing:
            while True:
                client, connection = await self.client(), self._connection
                assert connection
                if self._connected_with is self.options and await self.send_roots(client):
                    return client
                while connection.calls:
                    await anyio.sleep(0.02)
                log.info(
                    "sagas guard: reconnecting, to pass on the client's roots or capabilities."
                )
                connection.close(_REPLACED)
                # Two copies of a server may not be able to share its files.
                await asyncio.wait([connection.task])

    async def call(
        self, tool: str, arguments: Json | None, seconds: float, **options: Any
    ) -> types.CallToolResult:
        """Call a tool within `seconds`.

        Raises `ErrorReply` if the server answers with an error, `Unavailable` if nothing was sent,
        and `Unknown` after any other failure.
        """
        connection, clean = None, tool in self._settings.fails_cleanly
        with anyio.move_on_after(seconds) as scope:
            self._calls.add(scope)
            try:
                client, connection = await self.ready(), self._connection
                assert connection
                connection.begin_call()
                with watching() as replies:
                    result = await client.call_tool(tool, arguments, **options)
            except Unavailable:
                raise
            except Exception as error:
                assert connection
                raise self._interpret(tool, error, replies, connection, clean=clean) from None
            finally:
                self._calls.discard(scope)
                if connection:
                    connection.end_call()
            if result.is_error:
                certain = did_nothing(tool, result, replies, fails_cleanly=clean)
                raise ErrorReply(result, self._hide_secrets(message_of(result)), certain=certain)
            return result
        if connection is None:
            raise Unavailable(f"the server could not be reached within {seconds:g} s")
        if self._closed:
            raise Unknown("the guard was stopped before the server replied")
        raise Unknown(f"the server did not reply within {seconds:g} s")

    def reach(self) -> None:
        """Run `ready` from another thread."""
        asyncio.run_coroutine_threadsafe(self.ready(), self._loop).result()

    def send(self, tool: str, arguments: Json | None, seconds: float) -> Json:
        """Run `call` from another thread."""
        call = self.call(tool, arguments, seconds)
        return as_json(asyncio.run_coroutine_threadsafe(call, self._loop).result())

    def close_if_lost(self, error: MCPError) -> None:
        """Drop the connection if the error of a request shows that it is gone."""
        if self._connection and isinstance(error, ConnectionClosedError | SessionNotFoundError):
            self._connection.close(error.message)

    def give_up(self) -> None:
        """Send no more calls, and end those that are under way as unknown."""
        self._closed = True
        for scope in self._calls:
            scope.cancel()
        for connection in self._open:
            if not connection.connected:
                connection.close(_STOPPING)

    async def close(self) -> None:
        self.give_up()
        for connection in self._open:
            connection.close(_STOPPING)
        if self._open:
            await asyncio.wait([connection.task for connection in self._open], timeout=5)

    def _connect(self) -> Connection:
        connection = Connection(
            self._transport(),
            start_timeout=self._settings.start_timeout,
            background=self.on_connect,
            cache=None,
            **self.options,
        )
        self._open.add(connection)
        connection.task.add_done_callback(lambda _: self._on_closed(connection))
        return connection

    def _transport(self) -> Transport:
        address = self._settings.address
        if address.url:
            return over_http(address.url, address.headers, httpx2.Timeout(30, read=None))
        return lambda connection: server_process(address.command, connection.close)

    def _on_closed(self, connection: Connection) -> None:
        self._open.discard(connection)
        if connection.connected and not self._closed and connection.cause != _REPLACED:
            why = self._why_closed(connection)
            log.warning("sagas guard: lost the server: %s. The next call reconnects.", why)

    def _why_closed(self, connection: Connection) -> str:
        if isinstance(connection.cause, str):
            return connection.cause
        error = first_error(connection.cause)
        if isinstance(error, OSError) and error.strerror:
            return self._hide_secrets(error.strerror)
        return self._hide_secrets(quoted(str(error) or type(error).__name__, 300))

    def _interpret(
        self, tool: str, error: Exception, replies: Replies, connection: Connection, *, clean: bool
    ) -> Exception:
        """Turn the SDK's error into one that gives the call's outcome."""
        kind, message = classify_error(error, replies)
        message = self._hide_secrets(message)
        if isinstance(error, ConnectionClosedError | SessionNotFoundError):
            connection.close(error.message)
        if kind is ToolFailed and isinstance(error, MCPError):
            certain = did_nothing(tool, error, replies, fails_cleanly=clean)
            return ErrorReply(error, message, certain=certain)
        if kind is Unavailable:
            return Unavailable(message)
        if isinstance(error, ConnectionClosedError):
            why = self._why_closed(connection)
            return Unknown(f"the server went away before it replied: {why}")
        return Unknown(f"{message:.300}")

    def _hide_secrets(self, text: str) -> str:
        # A server's error may quote the credentials that it was given.
        address = self._settings.address
        return conceal(text, [*address.headers.values(), *credentials(os.environ, address.url)])


class ToolCache:
    """The server's tools. The guard lists them itself, since a client need not."""

    def __init__(self, settings: GuardSettings) -> None:
        self._settings = settings
        self._known: dict[str, types.Tool] = {}
        self._listed_by: Client | None = None
        self._warned: set[str] = set()

    def forget(self) -> None:
        self._listed_by = None

    def compare(self, page: Sequence[types.Tool]) -> None:
        """Forget the list if the client's listing differs: a server may not announce changes."""
        if any(self._known.get(tool.name) != tool for tool in page):
            self.forget()

    async def info(self, client: Client, name: str) -> ToolInfo:
        """Classify a tool. Raises `Unavailable` if the tools can't be listed."""
        if self._listed_by is not client or name not in self._known:
            await self.list(client)
        classification = self._classify(name)
        undo = classification.compensation
        return ToolInfo(classification, bool(undo and self._classify(undo.tool_name).idempotent))

    async def list(self, client: Client) -> None:
        # Noted first, so that a change which is announced meanwhile is not missed.
        self._listed_by = client
        try:
            with anyio.fail_after(self._settings.start_timeout):
                self._known = await _every_page(client)
        except Exception as error:
            self.forget()
            why = "it did not answer" if isinstance(error, TimeoutError) else quoted(str(error))
            raise Unavailable(f"the server's tools can't be listed: {why}") from error
        for name in self._settings.declared.keys() - self._known.keys():
            self._warn_once(f"--declare names {quoted(name)}, a tool that the server lacks.")
        for name in self._settings.fails_cleanly - self._known.keys():
            self._warn_once(f"--fails-cleanly names {quoted(name)}, a tool that the server lacks.")
        for name in self._known:
            classification = self._classify(name)
            if classification.kind is Kind.UNDECLARED and classification.source != "none":
                self._warn_once(f"{quoted(name)} counts as undeclared: {classification.reason}.")

    def _classify(self, name: str) -> Classification:
        tool = self._known.get(name) or types.Tool(name=name, input_schema={"type": "object"})
        return classify(tool, self._known, self._settings.declared, trusted=self._settings.trusted)

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("sagas guard: %s", text)


async def _every_page(client: Client) -> dict[str, types.Tool]:
    """List every tool. Unlike an import, a guard serves on if names or cursors are repeated."""
    tools: dict[str, types.Tool] = {}
    cursor, seen = None, set[str | None]()
    while client.server_capabilities.tools is not None:
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor) or cursor in seen:
            break
        seen.add(cursor)
    return tools
