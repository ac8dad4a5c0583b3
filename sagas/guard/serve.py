"""A guard's life: joining its parts up, serving one client, and stopping with nothing lost."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server

from sagas.core.context import Unavailable
from sagas.core.errors import StoreUnavailable
from sagas.engine.engine import Engine
from sagas.engine.keeper import Keeper
from sagas.guard.calls import Calls, in_thread
from sagas.guard.driver import Driver
from sagas.guard.exchanges import Exchanges
from sagas.guard.front import Front
from sagas.guard.notices import Notices
from sagas.guard.pipes import Pipes
from sagas.guard.roster import Roster
from sagas.guard.sessions import Sessions
from sagas.guard.settings import Settings
from sagas.guard.tender import Tender
from sagas.guard.tools import Tools
from sagas.guard.upstream import Upstream
from sagas.store.redis.local import STOP_SIGNALS

log = logging.getLogger("sagas.guard")

# The official clients send SIGKILL two seconds after SIGTERM.
_GRACE_SECONDS = 0.7
_FIRST_WORD_SECONDS = 1.0


def serve(engine: Engine, settings: Settings, revive: Callable[[], object]) -> None:
    """Until the client leaves, or a signal comes. `revive` is called while the store is away.

    Raises `Unavailable` if the server can't be reached at the start.
    """
    # The SDK logs tracebacks for faults that the guard reports in its own words.
    for name in ("mcp", "client"):
        logging.getLogger(name).addHandler(logging.NullHandler())

    async def main() -> None:
        await _Guard(engine, settings, revive).run()

    asyncio.run(main())


class _Guard:
    def __init__(self, engine: Engine, settings: Settings, revive: Callable[[], object]) -> None:
        self._engine, self._settings, self._revive = engine, settings, revive
        self._pipes, self._upstream = Pipes(), Upstream(settings)
        self._roster = Roster(engine, settings.address.saga)
        self._driver = Driver(engine, self._upstream, self._roster.me)
        self._sessions = Sessions(self._driver, settings)
        self._tender = Tender(self._driver, self._roster, self._sessions)
        self._exchanges, self._tools = Exchanges(), Tools(settings)
        self._calls = Calls(self._upstream, self._tools, self._sessions)
        self._notices = Notices(
            self._upstream, self._exchanges, self._tools, settings.start_timeout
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
        self._notices.offer(await self._pipes.abilities(_FIRST_WORD_SECONDS))
        real = await self._upstream.client()
        front = Front(
            real,
            self._upstream,
            self._exchanges,
            self._tools,
            self._calls,
            self._notices,
            self._settings.call_timeout,
        )
        await in_thread(lambda: self._engine.insist(self._roster.join))
        await self._calls.line.acquire()
        self._work += (
            in_thread(lambda: self._tender.run(self._winding_down)),
            asyncio.ensure_future(self._catch_up()),
        )
        in_thread(lambda: self._tender.keep_present(self._stopped, self._revive))
        in_thread(lambda: Keeper(self._engine).run(self._stopped))
        # A client that was slow to speak has not been heard yet.
        self._notices.offer(await self._pipes.abilities(None))
        pipes, options = cast(Any, self._pipes), front.create_initialization_options()
        async with stdio_server(pipes, pipes) as (incoming, outgoing):
            if self._notices.needs_older_client(real):
                # The client falls back on the server's protocol, as it would with no guard.
                await serve_loop(front, incoming, outgoing, lifespan_state={}, init_options=options)
            else:
                await front.run(incoming, outgoing, options)

    async def _catch_up(self) -> None:
        """The client's calls wait for this. Its other requests do not."""
        try:
            with suppress(Unavailable):
                await self._tools.list(await self._upstream.client())
            await in_thread(self._tender.caught_up.wait)
        finally:
            self._calls.line.release()

    async def _wind_down(self, signalled: asyncio.Future[Any]) -> None:
        """What is under way is seen to its end, unless a signal says that there is no time."""
        self._winding_down.set()
        self._notices.client_left()
        for exchange in self._exchanges.active:
            exchange.drop()
        tasks = (exchange.task for exchange in self._exchanges.active)
        work = asyncio.gather(*self._work, *tasks, return_exceptions=True)
        await asyncio.wait((work, signalled), return_when=asyncio.FIRST_COMPLETED)
        self._driver.halted.set()
        await asyncio.wait([work], timeout=_GRACE_SECONDS)
        self._upstream.give_up()
        await asyncio.wait([work], timeout=_GRACE_SECONDS)
        self._stopped.set()
        await asyncio.wait([in_thread(self._leave)], timeout=5)

    def _leave(self) -> None:
        try:
            with self._sessions.turn:
                self._sessions.close()
                self._roster.leave()
        except StoreUnavailable as error:
            log.warning("sagas guard: %s The next guard will close the session.", error)
