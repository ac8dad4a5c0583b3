"""One connection to a server, held by a task of its own, since the SDK's scopes belong to one."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
import mcp
from mcp.client import advertise
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from sagas.mcp.declarations import EXTENSION, EXTENSION_SETTINGS
from sagas.mcp.replies import note_reply

Transport = Callable[["Link"], AbstractAsyncContextManager[Any]]

_TETHER = str(Path(__file__).with_name("watchdog.py"))
# An event holds a result twice, as text and as structure, and the store's limit should speak first.
_LARGEST_EVENT = 16 * 1024 * 1024
# A loop keeps only weak references to its tasks.
_holders: set[asyncio.Task[None]] = set()


class Link:
    def __init__(self, transport: Transport) -> None:
        self.usable = True
        self.status: int | None = None
        """Of the newest reply to a POST, to say why connecting failed."""
        self._calls = 0
        self._client: mcp.Client | Exception = ConnectionError("the connection was closed")
        self._ready = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._done = asyncio.Event()
        self.holder = asyncio.create_task(self._hold(transport))
        _holders.add(self.holder)
        self.holder.add_done_callback(_holders.discard)

    async def client(self) -> mcp.Client:
        await self._ready.wait()
        if isinstance(self._client, Exception):
            raise self._client
        return self._client

    def enter(self) -> None:
        self._calls += 1

    def leave(self, *, retire: bool) -> None:
        """A retired link takes no new call, and closes after those that are under way."""
        self._calls -= 1
        if retire:
            self.usable = False
        if not self.usable and not self._calls:
            self._close()

    def lost(self) -> None:
        self.usable = False
        if not self._calls:
            self._close()

    def _close(self) -> None:
        self._done.set()
        if not self._ready.is_set():
            self._scope.cancel()

    async def _hold(self, transport: Transport) -> None:
        try:
            with self._scope:
                async with mcp.Client(
                    transport(self),
                    # It would raise after the tool had run.
                    validate_tool_results=False,
                    extensions=[advertise(EXTENSION, EXTENSION_SETTINGS)],
                ) as client:
                    self._client = client
                    self._ready.set()
                    await self._done.wait()
        except Exception as error:
            if not self._ready.is_set():
                self._client = error
        finally:
            self.usable = False
            self._ready.set()


def over_stdio(command: Sequence[str], env: Mapping[str, str], cwd: str | None) -> Transport:
    @asynccontextmanager
    async def transport(link: Link) -> AsyncIterator[Any]:
        program = os.path.join(cwd or "", command[0]) if os.sep in command[0] else command[0]
        if not shutil.which(program, path=env.get("PATH")):
            raise FileNotFoundError(f"there is no program {command[0]!r}")
        tethered = ["-I", "-S", _TETHER, str(os.getpid()), *command]
        parameters = mcp.StdioServerParameters(
            command=sys.executable, args=tethered, env=dict(env), cwd=cwd
        )
        # Celery replaces sys.stderr with an object that has no descriptor.
        async with (
            stdio_client(parameters, errlog=sys.__stderr__ or sys.stderr) as (incoming, outgoing),
            anyio.create_task_group() as group,
        ):
            inlet, outlet = anyio.create_memory_object_stream[Any]()

            async def relay() -> None:
                """A death between calls must be seen now, or the next call would be in doubt."""
                with inlet, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    async for message in incoming:
                        await inlet.send(message)
                link.lost()

            group.start_soon(relay)
            with outlet:
                yield outlet, outgoing
            group.cancel_scope.cancel()

    return transport


def over_http(url: str, headers: Mapping[str, str], seconds: float) -> Transport:
    @asynccontextmanager
    async def transport(link: Link) -> AsyncIterator[Any]:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                link.status = response.status_code

        hooks = {"response": [note, note_reply]}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=seconds, event_hooks=hooks) as http,
            streamable_http_client(
                url,
                http_client=http,
                max_sse_event_size=_LARGEST_EVENT,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    return transport
