"""A server as its steps see it: listing its tools, and calling one."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import mcp
from mcp.shared.exceptions import MCPError
from mcp.types import Tool

from sagas.adapters.http.headers import conceal, credentials
from sagas.core.context import Rejected, Unavailable
from sagas.core.errors import InvalidPlan
from sagas.mcp.connection import Link, over_http, over_stdio
from sagas.mcp.options import Location
from sagas.mcp.outcomes import ErrorReply, ToolFailed, describe, did_nothing, judge, message_of
from sagas.mcp.replies import watching


class _Connection(NamedTuple):
    link: Link
    client: mcp.Client
    discreet: Callable[[str], str]


class Server:
    def __init__(self, location: Location) -> None:
        self.location = location
        # By process too: a fork inherits its parent's pipes, and must not write to them.
        self._links: dict[tuple[int, asyncio.AbstractEventLoop], Link] = {}

    def tools(self) -> dict[str, Tool]:
        """Nothing of this outlasts it, so a worker has no thread or server when it forks."""
        # On a thread, since the caller's may already have a loop.
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(lambda: asyncio.run(self._list())).result()
            except Unavailable as error:
                raise InvalidPlan(f"its tools can't be listed: {error}.") from None

    async def call(
        self, tool: str, arguments: Mapping[str, Any], seconds: float, *, fails_cleanly: bool
    ) -> dict[str, Any]:
        """The whole result, under its wire names."""
        reply: ErrorReply
        async with self._connect(seconds) as (_, client, discreet):
            try:
                with watching() as replies:
                    async with asyncio.timeout(seconds):
                        reply = await client.call_tool(tool, dict(arguments))
            except Exception as error:
                kind, message = judge(error, replies)
                if kind is not ToolFailed or not isinstance(error, MCPError):
                    raise kind(discreet(message)) from None
                reply = error
        if isinstance(reply, MCPError) or reply.is_error:
            certain = did_nothing(tool, reply, replies, fails_cleanly=fails_cleanly)
            raise (Rejected if certain else ToolFailed)(discreet(message_of(reply)))
        return reply.model_dump(by_alias=True, mode="json", exclude_none=True)

    async def _list(self) -> dict[str, Tool]:
        seconds, link = self.location.connect_timeout, None
        try:
            async with self._connect(seconds) as (link, client, discreet):
                link.usable = False
                try:
                    async with asyncio.timeout(seconds):
                        return await _every_page(client)
                except TimeoutError:
                    raise Unavailable(f"the listing did not end in {seconds:g} s") from None
                except Exception as error:
                    raise Unavailable(discreet(describe(error))) from None
        finally:
            # Cancelling them, as asyncio.run would, could cut a server's shutdown short.
            held = [each.holder for each in {link, *self._links.values()} if each]
            await asyncio.gather(*held)

    @asynccontextmanager
    async def _connect(self, call_seconds: float) -> AsyncIterator[_Connection]:
        where, clock = self.location, asyncio.get_running_loop().time
        deadline = clock() + where.connect_timeout
        headers = await where.headers.fetch(where.connect_timeout)

        def discreet(text: str) -> str:
            return conceal(text, [*headers.values(), *credentials(where.env, where.url)])

        if where.url:
            # One for each call: its headers are then fresh, and a server that is down is found
            # out before anything is sent.
            link = Link(over_http(where.url, headers, where.connect_timeout + call_seconds))
        else:
            link = self._process()
        link.enter()
        sound = False
        try:
            try:
                async with asyncio.timeout_at(deadline):
                    client = await link.client()
            except Exception as error:
                why = discreet(_why_not(error, link, where.connect_timeout))
                raise Unavailable(f"{where.label} could not be reached: {why}") from None
            yield _Connection(link, client, discreet)
            sound = True
        finally:
            # A server that left one call unanswered may be stuck for good.
            link.leave(retire=bool(where.url) or not sound)

    def _process(self) -> Link:
        key, where = (os.getpid(), asyncio.get_running_loop()), self.location
        link = self._links.get(key)
        if link is None or not link.usable:
            link = self._links[key] = Link(over_stdio(where.command, where.env, where.cwd))

            def forget(_: object) -> None:
                if self._links.get(key) is link:
                    del self._links[key]

            link.holder.add_done_callback(forget)
        return link


def _why_not(error: Exception, link: Link, seconds: float) -> str:
    if isinstance(error, TimeoutError):
        return f"it did not answer within connect_timeout, {seconds:g} s"
    if link.status and link.status >= 400:
        return f"it answered HTTP {link.status}"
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
            raise ValueError("its pages go round in a circle")
        cursors.add(cursor)
