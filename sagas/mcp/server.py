"""The MCP server behind imported steps: lists its tools, and calls them.

Over HTTP each call has a connection of its own. A server that is a command is started once for
each process and event loop, and is ended if a call to it goes unanswered.
"""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import mcp
from mcp.client.stdio import stdio_client
from mcp.shared.exceptions import MCPError
from mcp.types import Tool

from sagas.adapters.http.headers import conceal, credentials
from sagas.core.context import Rejected, Unavailable
from sagas.core.errors import InvalidPlan
from sagas.mcp.connection import Connection, Transport, as_json, over_http
from sagas.mcp.options import ServerLocation
from sagas.mcp.outcomes import (
    FailedReply,
    ToolFailed,
    classify_error,
    describe,
    did_nothing,
    message_of,
    watching,
)

_WATCHDOG = str(Path(__file__).with_name("watchdog.py"))


class _Connected(NamedTuple):
    connection: Connection
    client: mcp.Client
    hide_secrets: Callable[[str], str]


class McpServer:
    def __init__(self, location: ServerLocation) -> None:
        self.location = location
        # Keyed by process too: a fork inherits its parent's pipes, and must not write to them.
        self._shared: dict[tuple[int, asyncio.AbstractEventLoop], Connection] = {}

    def tools(self) -> dict[str, Tool]:
        """List the tools, leaving no thread or server behind, since the worker may yet fork."""
        # On a thread, since the caller's may already have a loop.
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(lambda: asyncio.run(self._list())).result()
            except Unavailable as error:
                raise InvalidPlan(f"its tools can't be listed: {error}.") from None

    async def call(
        self, tool: str, arguments: Mapping[str, Any], seconds: float, *, fails_cleanly: bool
    ) -> dict[str, Any]:
        """Call a tool and return its whole result. The class of an error gives the outcome."""
        reply: FailedReply
        async with self._connect(seconds) as (_, client, hide_secrets):
            try:
                with watching() as replies:
                    async with asyncio.timeout(seconds):
                        reply = await client.call_tool(tool, dict(arguments))
            except Exception as error:
                kind, message = classify_error(error, replies)
                if kind is not ToolFailed or not isinstance(error, MCPError):
                    raise kind(hide_secrets(message)) from None
                reply = error
        if isinstance(reply, MCPError) or reply.is_error:
            certain = did_nothing(tool, reply, replies, fails_cleanly=fails_cleanly)
            raise (Rejected if certain else ToolFailed)(hide_secrets(message_of(reply)))
        return as_json(reply)

    async def _list(self) -> dict[str, Tool]:
        seconds, connection = self.location.connect_timeout, None
        try:
            async with self._connect(seconds) as (connection, client, hide_secrets):
                connection.retire()
                try:
                    async with asyncio.timeout(seconds):
                        return await _every_page(client)
                except TimeoutError:
                    raise Unavailable(f"the listing did not end in {seconds:g} s") from None
                except Exception as error:
                    raise Unavailable(hide_secrets(describe(error))) from None
        finally:
            # Cancelling them, as asyncio.run would, could cut a server's shutdown short.
            held = [each.task for each in {connection, *self._shared.values()} if each]
            await asyncio.gather(*held)

    @asynccontextmanager
    async def _connect(self, call_seconds: float) -> AsyncIterator[_Connected]:
        where, clock = self.location, asyncio.get_running_loop().time
        deadline = clock() + where.connect_timeout
        headers = await where.headers.fetch(where.connect_timeout)

        def hide_secrets(text: str) -> str:
            return conceal(text, [*headers.values(), *credentials(where.env, where.url)])

        if where.url:
            # One for each call: its headers are then fresh, and a server that is down is found
            # out before anything is sent.
            connection = Connection(
                over_http(where.url, headers, where.connect_timeout + call_seconds)
            )
        else:
            connection = self._shared_connection()
        connection.begin_call()
        answered = False
        try:
            try:
                async with asyncio.timeout_at(deadline):
                    client = await connection.client()
            except Exception as error:
                why = hide_secrets(_why_unreachable(error, connection, where.connect_timeout))
                raise Unavailable(f"{where.label} could not be reached: {why}") from None
            yield _Connected(connection, client, hide_secrets)
            answered = True
        finally:
            connection.end_call()
            # A server that left one call unanswered may be stuck for good.
            if where.url or not answered:
                connection.retire()

    def _shared_connection(self) -> Connection:
        key, where = (os.getpid(), asyncio.get_running_loop()), self.location
        connection = self._shared.get(key)
        if connection is None or not connection.usable:
            connection = self._shared[key] = Connection(
                _over_stdio(where.command, where.env, where.cwd)
            )

            def forget(_: object) -> None:
                if self._shared.get(key) is connection:
                    del self._shared[key]

            connection.task.add_done_callback(forget)
        return connection


def _over_stdio(command: Sequence[str], env: Mapping[str, str], cwd: str | None) -> Transport:
    """Start a server with the SDK's own transport, under a watchdog that ends it with us."""

    @asynccontextmanager
    async def transport(connection: Connection) -> AsyncIterator[Any]:
        program = os.path.join(cwd or "", command[0]) if os.sep in command[0] else command[0]
        if not shutil.which(program, path=env.get("PATH")):
            raise FileNotFoundError(f"there is no program {command[0]!r}")
        watched = ["-I", "-S", _WATCHDOG, str(os.getpid()), *command]
        parameters = mcp.StdioServerParameters(
            command=sys.executable, args=watched, env=dict(env), cwd=cwd
        )
        # Celery replaces sys.stderr with an object that has no descriptor.
        async with (
            stdio_client(parameters, errlog=sys.__stderr__ or sys.stderr) as (incoming, outgoing),
            anyio.create_task_group() as group,
        ):
            inlet, outlet = anyio.create_memory_object_stream[Any]()

            async def relay() -> None:
                with inlet, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    async for message in incoming:
                        await inlet.send(message)
                # A death between calls must be seen now, or the next call would be in doubt.
                connection.retire()

            group.start_soon(relay)
            with outlet:
                yield outlet, outgoing
            group.cancel_scope.cancel()

    return transport


def _why_unreachable(error: Exception, connection: Connection, seconds: float) -> str:
    if isinstance(error, TimeoutError):
        return f"it did not answer within connect_timeout, {seconds:g} s"
    if connection.http_status and connection.http_status >= 400:
        return f"it answered HTTP {connection.http_status}"
    return describe(error)


async def _every_page(client: mcp.Client) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    cursor, cursors = None, set[str]()
    while True:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            if tools.setdefault(tool.name, tool) != tool:
                raise ValueError(f"it has two tools named {tool.name!r:.80}")
        if (cursor := page.next_cursor) is None:
            return tools
        if cursor in cursors:
            raise ValueError("its list never ends, since it gave the same page cursor twice")
        cursors.add(cursor)
