"""A connection to an MCP server, as both imported steps and the guard use it.

They differ in when they open and close one: see `mcp/server.py` and `guard/upstream.py`.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.client import advertise
from mcp.client.streamable_http import streamable_http_client

from sagas.mcp.declarations import EXTENSION, EXTENSION_SETTINGS
from sagas.mcp.outcomes import note_reply

Transport = Callable[["Connection"], AbstractAsyncContextManager[Any]]
"""Opens the pair of streams that the SDK's client reads and writes."""

ClientTask = Callable[[Client], Awaitable[None]]

# A message holds a result twice, as text and as structure. This is well above the store's own
# limit, whose error is the clearer one.
MAX_MESSAGE_BYTES = 16 * 1024 * 1024

_SECONDS_TO_FAIL_CALLS = 0.05
# An event loop keeps only weak references to its tasks.
_tasks: set[asyncio.Task[None]] = set()


class Connection:
    """Starts connecting at once, and stays open until it is closed, retired or lost.

    A task of its own holds it open, because the SDK's client must be entered and left in one task.

    Args:
        transport: How to reach the server.
        start_timeout: Seconds to wait for the server's handshake.
        background: Functions that run beside the connection while it is open.
        client_options: Passed on to the SDK's `Client`.
    """

    def __init__(
        self,
        transport: Transport,
        *,
        start_timeout: float = math.inf,
        background: Sequence[ClientTask] = (),
        **client_options: Any,
    ) -> None:
        self.usable = True
        """Whether it may be given a new call."""
        self.calls = 0
        """How many calls are using it."""
        self.cause: str | Exception = "the connection was closed"
        """The first reason that it had to close."""
        self.http_status: int | None = None
        """The status of the newest reply to a POST, which may say why connecting failed."""
        self._client: Client | None = None
        self._started, self._closing = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + start_timeout)
        self.task = asyncio.create_task(
            self._run(transport, start_timeout, background, client_options)
        )
        """Ends once the transport has shut down."""
        _tasks.add(self.task)
        self.task.add_done_callback(_tasks.discard)

    @property
    def connected(self) -> bool:
        """Whether the handshake succeeded. It stays true after the connection has closed."""
        return self._client is not None

    async def client(self) -> Client:
        """Wait for the handshake. If it fails, raise the `cause`."""
        await self._started.wait()
        if self._client is None:
            raise ConnectionError(self.cause) if isinstance(self.cause, str) else self.cause
        return self._client

    def begin_call(self) -> None:
        self.calls += 1

    def end_call(self) -> None:
        self.calls -= 1
        if not self.usable:
            self.retire()

    def retire(self) -> None:
        """Take no new call, and close after those that are under way."""
        self.usable = False
        if not self.calls:
            self.close()

    def close(self, cause: str | Exception | None = None) -> None:
        """Close now. Calls that are under way fail."""
        if cause is not None and not self._closing.is_set():
            self.cause = cause
        self.usable = False
        self._closing.set()
        if not self._started.is_set():
            self._scope.cancel()

    async def _run(
        self,
        transport: Transport,
        start_timeout: float,
        background: Sequence[ClientTask],
        client_options: Mapping[str, Any],
    ) -> None:
        try:
            with self._scope:
                async with Client(
                    transport(self),
                    # A result that breaks its schema is still the result of a call that ran.
                    validate_tool_results=False,
                    extensions=[advertise(EXTENSION, dict(EXTENSION_SETTINGS))],
                    **client_options,
                ) as client:
                    self._scope.deadline = math.inf
                    await self._stay_open(client, background)
            self.close(f"it did not answer within {start_timeout:g} s")
        except Exception as error:
            self.close(error)
        finally:
            self.usable = False
            self._started.set()

    async def _stay_open(self, client: Client, background: Sequence[ClientTask]) -> None:
        async with anyio.create_task_group() as group:
            for work in background:
                group.start_soon(_ignoring_errors, work, client)
            self._client = client
            self._started.set()
            await self._closing.wait()
            if self.calls:
                # Let them fail with the transport's own error, which says more.
                await anyio.sleep(_SECONDS_TO_FAIL_CALLS)
            group.cancel_scope.cancel()


async def _ignoring_errors(work: ClientTask, client: Client) -> None:
    # A stream of notifications that fails is no reason to drop the connection.
    with suppress(Exception):
        await work(client)


def over_http(
    url: str,
    headers: Mapping[str, str],
    timeout: float | httpx2.Timeout,
    first_hooks: Mapping[str, Any] | None = None,
) -> Transport:
    """Reach a server by Streamable HTTP. `first_hooks` are event hooks of the HTTP client."""

    @asynccontextmanager
    async def transport(connection: Connection) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                connection.http_status = response.status_code

        hooks = dict(first_hooks or {})
        hooks["response"] = [*hooks.get("response", ()), note_status, note_reply]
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

    return transport


def as_json(result: types.CallToolResult) -> dict[str, Any]:
    """Return a tool's whole result, with the field names that the protocol uses."""
    return result.model_dump(by_alias=True, mode="json", exclude_none=True)
