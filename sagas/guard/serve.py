"""Starts a guard, serves one client, and stops without losing a call's outcome."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mcp.server.runner import serve_loop

from sagas.core.context import Unavailable
from sagas.core.errors import StoreUnavailable
from sagas.engine.engine import Engine
from sagas.engine.keeper import Keeper
from sagas.guard import own_tools
from sagas.guard.handler import ToolCallHandler, in_thread
from sagas.guard.proxy import ProxyServer
from sagas.guard.registry import GuardRegistry
from sagas.guard.relay import NotificationRelay
from sagas.guard.requests import PendingRequests
from sagas.guard.sessions import ClientSessions
from sagas.guard.settings import GuardSettings
from sagas.guard.stdio import ClientPipes
from sagas.guard.sweeper import Sweeper
from sagas.guard.tools import ToolCache
from sagas.guard.upstream import Upstream
from sagas.guard.waiting import WaitingCalls
from sagas.guard.worker import SessionWorker
from sagas.store.redis.local import STOP_SIGNALS

log = logging.getLogger("sagas.guard")

# The official clients send SIGKILL two seconds after SIGTERM.
_GRACE_SECONDS = 0.7
_FIRST_MESSAGE_SECONDS = 1.0


def serve(engine: Engine, settings: GuardSettings, restart_store: Callable[[], object]) -> None:
    """Run a guard on standard input and output, until the client leaves or a signal comes.

    Args:
        engine: The engine that records the sessions.
        settings: Which server to guard, and how.
        restart_store: Called at each heartbeat while the store can't be reached.

    Raises:
        Unavailable: The server can't be reached at the start.
    """
    # The SDK logs tracebacks for faults that the guard reports in its own words.
    for name in ("mcp", "client"):
        logging.getLogger(name).addHandler(logging.NullHandler())

    async def main() -> None:
        await _Guard(engine, settings, restart_store).run()

    asyncio.run(main())


class _Guard:
    def __init__(
        self, engine: Engine, settings: GuardSettings, restart_store: Callable[[], object]
    ) -> None:
        self._engine, self._settings, self._restart_store = engine, settings, restart_store
        self._pipes, self._upstream = ClientPipes(), Upstream(settings)
        sources = [each.name for each in settings.python]
        self._registry = GuardRegistry(
            engine, settings.address.saga, sources, settings.surroundings
        )
        own = own_tools.TOOLS if settings.tools else ()
        self._tools = ToolCache(settings, own, self._upstream)
        waiting = WaitingCalls(settings.approval_timeout)
        self._worker = SessionWorker(
            engine, self._upstream, self._registry.me, waiting, sources, self._tools.python_step
        )
        self._sessions = ClientSessions(self._worker, self._registry.index, settings)
        self._sweeper = Sweeper(self._worker, self._registry, self._sessions)
        self._requests = PendingRequests()
        self._calls = ToolCallHandler(self._upstream, self._tools, self._sessions)
        self._relay = NotificationRelay(
            self._upstream, self._requests, self._tools, settings.start_timeout
        )
        self._winding_down, self._stopped = threading.Event(), threading.Event()
        self._work: list[asyncio.Future[Any]] = []

    async def run(self) -> None:
        interrupted = asyncio.Event()
        for signum in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(signum, interrupted.set)
        signalled = asyncio.ensure_future(interrupted.wait())
        serving = asyncio.ensure_future(self._serve())
        try:
            await asyncio.wait((serving, signalled), return_when=asyncio.FIRST_COMPLETED)
            await self._wind_down(signalled)
            if serving.done():
                serving.result()
        finally:
            serving.cancel()
            await self._upstream.close()

    async def _serve(self) -> None:
        self._relay.offer(await self._pipes.capabilities(_FIRST_MESSAGE_SECONDS))
        server = await self._upstream.client()
        proxy = ProxyServer(
            server,
            self._upstream,
            self._requests,
            self._tools,
            self._calls,
            self._relay,
            self._settings,
        )
        await in_thread(lambda: self._engine.insist(self._registry.join))
        self._work += (
            in_thread(lambda: self._sweeper.run(self._winding_down)),
            asyncio.ensure_future(self._catch_up()),
        )
        in_thread(lambda: self._sweeper.send_heartbeats(self._stopped, self._restart_store))
        in_thread(lambda: Keeper(self._engine).run(self._stopped))
        # Again, in case the client's first message came too late for the first look.
        self._relay.offer(await self._pipes.capabilities(None))
        options = proxy.create_initialization_options()
        async with self._pipes.streams() as (incoming, outgoing):
            if self._relay.needs_older_client(server):
                # The client falls back on the server's protocol, as it would with no guard.
                await serve_loop(proxy, incoming, outgoing, lifespan_state={}, init_options=options)
            else:
                await proxy.run(incoming, outgoing, options)

    async def _catch_up(self) -> None:
        """Hold the client's tool calls back until what earlier guards left has been dealt with."""
        try:
            with suppress(Unavailable):
                await self._tools.refresh(await self._upstream.client())
            await in_thread(self._sweeper.caught_up.wait)
        finally:
            self._calls.caught_up.set()

    async def _wind_down(self, signalled: asyncio.Future[Any]) -> None:
        """Let the work under way finish. After a signal, it gets only a short grace period."""
        self._winding_down.set()
        self._relay.client_left()
        for request in self._requests.active:
            request.drop()
        tasks = (request.task for request in self._requests.active)
        work = asyncio.gather(*self._work, *tasks, return_exceptions=True)
        await asyncio.wait((work, signalled), return_when=asyncio.FIRST_COMPLETED)
        self._worker.halted.set()
        await asyncio.wait([work], timeout=_GRACE_SECONDS)
        self._upstream.give_up()
        await asyncio.wait([work], timeout=_GRACE_SECONDS)
        self._stopped.set()
        await asyncio.wait([in_thread(self._leave)], timeout=5)

    def _leave(self) -> None:
        try:
            # A call may still be waiting to record its failure, which the next guard must see.
            if not self._requests.active:
                self._sessions.close(leaving=True)
            self._registry.leave()
        except StoreUnavailable as error:
            log.warning("sagas guard: %s The next guard will close the session.", error)
