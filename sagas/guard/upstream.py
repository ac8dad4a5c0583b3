"""The guard's connection to the real server."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from sagas.adapters.http.headers import conceal, credentials
from sagas.core.context import Rejected, Unavailable, Unknown
from sagas.guard import surrogates, verbatim
from sagas.guard.patience import Patience, Questions
from sagas.guard.settings import GuardSettings
from sagas.guard.stdio import server_process
from sagas.guard.steps import ErrorReply, Json
from sagas.guard.waiting import identity
from sagas.guard.wording import quoted
from sagas.mcp.connection import ClientTask, Connection, Transport, over_http
from sagas.mcp.outcomes import (
    FailedReply,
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


STILL_RUNNING = "an earlier call with these arguments got no reply, and may still be running"

Progress = Callable[[float, float | None, str | None], Awaitable[None]]


class NoReply(Unknown):
    """The server may still be at work on the call."""


class InvalidCall(ErrorReply):
    """The server knows no such tool, or refused its arguments. The client can simply correct it."""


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
        self.questions = Questions()
        self._calls: set[asyncio.Future[Json]] = set()
        self._unfinished: dict[str, asyncio.Future[Any]] = {}
        """The effects that the server may still be at work on, though nobody waits for them."""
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

    def may_be_running(self, tool: str, arguments: Json | None) -> bool:
        return bool(self._unfinished) and identity([tool, arguments or {}]) in self._unfinished

    async def call(
        self,
        tool: str,
        arguments: Json | None,
        seconds: float,
        *,
        extendable: bool = False,
        has_effect: bool = True,
        report: Progress | None = None,
        meta: types.RequestParamsMeta | None = None,
    ) -> Json:
        """Call a tool within `seconds`, and return its result even if that is marked `isError`.

        Raises `ErrorReply` for a JSON-RPC error, `Unavailable` or `Rejected` if nothing was sent,
        and `Unknown` after any other failure. An `extendable` call also ends if it goes silent.
        """
        if has_effect and self.may_be_running(tool, arguments):
            raise Rejected(f"it was not sent: {STILL_RUNNING}")
        silence = self._settings.call_timeout if extendable else seconds
        patience = Patience(silence, seconds, self.questions)
        try:
            with anyio.fail_after(patience.silence):
                client, connection = await self.ready(), self._connection
        except TimeoutError:
            late = f"the server could not be reached within {patience.silence:g} s"
            raise Unavailable(late) from None
        assert connection

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            patience.note_progress()
            if report:
                await report(progress, total, message)

        # Progress is asked for even if the client wants none, since it extends the call.
        request = partial(
            client.call_tool, tool, arguments, progress_callback=on_progress, meta=meta
        )
        self._calls.add(task := asyncio.ensure_future(self._exchange(tool, request, connection)))
        task.add_done_callback(self._on_finished)
        connection.begin_call()
        try:
            if not await patience.wait(task):
                raise NoReply(patience.complaint)
            if task.cancelled():
                raise NoReply("the guard was stopped before the server replied")
            return task.result()
        except NoReply:
            if has_effect:
                self._watch(identity([tool, arguments or {}]), task)
            else:
                task.cancel()
            raise
        finally:
            connection.end_call()

    async def _exchange(
        self, tool: str, request: Callable[[], Awaitable[object]], connection: Connection
    ) -> Json:
        with watching() as replies:
            try:
                return await verbatim.fetch("tools/call", request())
            except Exception as error:
                failure = self._interpret(tool, error, replies, connection)
                if isinstance(error, ConnectionClosedError) and not self._settings.address.url:
                    # The call is over only once the server's processes are.
                    await asyncio.wait([connection.task])
                raise failure from None

    def _on_finished(self, task: asyncio.Future[Json]) -> None:
        self._calls.discard(task)
        if not task.cancelled():
            # Read, so that asyncio does not log one that nobody waits for.
            task.exception()

    def _watch(self, call: str, task: asyncio.Future[Json]) -> None:
        """Count a call as running until its reply comes, or else for as long as any call may run.

        It is not cancelled, since a server need not stop, and would then never say that it has.
        """

        async def watch() -> None:
            longest = self._settings.longest_call
            with anyio.move_on_after(longest), suppress(Exception):
                try:
                    await task
                except NoReply:
                    await anyio.sleep(longest)
            del self._unfinished[call]

        self._unfinished[call] = asyncio.ensure_future(watch())

    def checked(self, tool: str, result: Json) -> Json:
        """Return a result with its defaults filled in, or raise `ErrorReply` if it is an error."""
        if result.get("isError") is not True:
            return {"content": [], "isError": False} | result
        parts = result["content"] if isinstance(result.get("content"), list) else []
        texts = (part.get("text") for part in parts if isinstance(part, dict))
        content: list[Any] = [
            types.TextContent(text=each) for each in texts if isinstance(each, str)
        ]
        raise self._error(tool, types.CallToolResult(content=content, is_error=True), Replies())

    def reach(self) -> None:
        """Run `ready` from another thread."""
        asyncio.run_coroutine_threadsafe(self.ready(), self._loop).result()

    def send(self, tool: str, arguments: Json | None, seconds: float) -> Json:
        """Run `call` from another thread."""
        call = self.call(tool, arguments, seconds)
        return self.checked(tool, asyncio.run_coroutine_threadsafe(call, self._loop).result())

    def close_if_lost(self, error: MCPError) -> None:
        """Drop the connection if the error of a request shows that it is gone."""
        if self._connection and isinstance(error, ConnectionClosedError | SessionNotFoundError):
            self._connection.close(error.message)

    def give_up(self) -> None:
        """Send no more calls, and end those that are under way as unknown."""
        self._closed = True
        for task in self._calls:
            task.cancel()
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
            middleware=[verbatim.note_result],
            **self.options,
        )
        self._open.add(connection)
        connection.task.add_done_callback(lambda _: self._on_closed(connection))
        return connection

    def _transport(self) -> Transport:
        address = self._settings.address
        if address.url:
            timeout = httpx2.Timeout(30, read=None)
            return over_http(address.url, address.headers, timeout, surrogates.HTTP_HOOKS)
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
        self, tool: str, error: Exception, replies: Replies, connection: Connection
    ) -> Exception:
        """Turn the SDK's error into one that gives the call's outcome."""
        kind, message = classify_error(error, replies)
        message = self._hide_secrets(message)
        if isinstance(error, ConnectionClosedError | SessionNotFoundError):
            connection.close(error.message)
        if kind is ToolFailed and isinstance(error, MCPError):
            return self._error(tool, error, replies)
        if kind is Unavailable:
            return Unavailable(message)
        # Over HTTP, the server outlives a lost connection or a gateway's timeout.
        unknown = NoReply if self._settings.address.url else Unknown
        if isinstance(error, ConnectionClosedError):
            why = self._why_closed(connection)
            return unknown(f"the server went away before it replied: {why}")
        return unknown(f"{message:.300}")

    def _error(self, tool: str, reply: FailedReply, replies: Replies) -> ErrorReply:
        text = self._hide_secrets(message_of(reply))
        if did_nothing(tool, reply, replies, fails_cleanly=False):
            return InvalidCall(reply, text, certain=True)
        clean = tool in self._settings.fails_cleanly
        return ErrorReply(
            reply, text, certain=did_nothing(tool, reply, replies, fails_cleanly=clean)
        )

    def _hide_secrets(self, text: str) -> str:
        # A server's error may quote the credentials that it was given.
        address = self._settings.address
        return conceal(text, [*address.headers.values(), *credentials(os.environ, address.url)])
