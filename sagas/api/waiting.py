"""Waits for a run to change, in code that serves callers with and without an event loop.

A flow is a generator that makes blocking calls to the store, and yields when it has to pause.
`run_blocking` and `run_async` each drive a flow to its result.
"""

import math
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial
from typing import Literal, NamedTuple, TypeVar

from sagas.api.backend import Backend
from sagas.core.context import Duration, to_milliseconds
from sagas.core.enums import Status
from sagas.core.errors import InvalidInput, InvalidPlan, NotFound, StoreUnavailable, WaitTimeout
from sagas.engine.ports import Host
from sagas.engine.snapshot import Snapshot
from sagas.store.redis.wakeups import Subscription


class WaitForChange(NamedTuple):
    seconds: float
    left: float
    """The seconds left of the whole wait."""
    watch: Subscription | None
    """A subscription that ends the pause early when the run settles."""


T = TypeVar("T")
Until = Literal["settled", "ended"]
Flow = Generator[WaitForChange, None, T]

_FIRST_PAUSE, _LONGEST_PAUSE = 0.004, 0.1
# Subscribers still poll: a worker of the first release publishes nothing, and a link can go silent.
_WATCHED_PAUSE = 1.0
_OUTAGE_SECONDS = 30
_TOO_YOUNG_TO_HAVE_SETTLED = 0.002


def run_blocking(host: Host, flow: Flow[T]) -> T:
    """Drive a flow in this thread."""
    with closing(flow):
        while not isinstance(pause := _resume(flow), StopIteration):
            if pause.watch:
                pause.watch.sleep(pause.seconds)
            else:
                host.idle(pause.seconds, pause.left)
    result: T = pause.value
    return result


async def run_async(host: Host, flow: Flow[T]) -> T:
    """Drive a flow on the event loop."""
    over = False

    def close_if_over() -> None:
        # A flow can't be closed while it runs. If cancelled then, it is closed once it next pauses.
        if over:
            with suppress(ValueError):
                flow.close()

    def resume() -> WaitForChange | StopIteration:
        try:
            return _resume(flow)
        finally:
            close_if_over()

    try:
        while not isinstance(pause := await host.call_async(resume), StopIteration):
            if pause.watch:
                await pause.watch.sleep_async(pause.seconds)
            else:
                await host.idle_async(pause.seconds, pause.left)
    finally:
        over = True
        close_if_over()
    result: T = pause.value
    return result


def _resume(flow: Flow[T]) -> WaitForChange | StopIteration:
    try:
        return next(flow)
    except StopIteration as end:
        return end


def seconds(timeout: Duration | None, name: str = "timeout", *, allow_zero: bool = True) -> float:
    """Convert a caller's timeout to seconds. `None` is infinite."""
    if timeout is None:
        return float("inf")
    try:
        return to_milliseconds(timeout, name, allow_zero=allow_zero) / 1000
    except InvalidPlan as error:
        raise InvalidInput(str(error)) from None


def poll(host: Host, look: Callable[[], T | None], limit: float) -> Flow[T | None]:
    """Call `look` until it returns something. Gives `None` after `limit` seconds."""
    return _poll(host, lambda _: look(), limit, None)


def on_settling(
    backend: Backend,
    run_id: str,
    look: Callable[[str | None], T | None],
    limit: float,
    *,
    watch_first: bool = False,
) -> Flow[T | None]:
    """Like `poll`, but woken when the run settles. `look` gets the published status, if any."""
    begin = partial(backend.wakeups.watch, run_id) if backend.wakeups else None
    return _poll(backend.engine.host, look, limit, begin, watch_first)


def _poll(
    host: Host,
    look: Callable[[str | None], T | None],
    limit: float,
    begin_watch: Callable[[], Subscription] | None,
    watch_first: bool = False,
) -> Flow[T | None]:
    started = heard = host.monotonic()
    end, watch = started + limit, None
    try:
        if begin_watch and watch_first:
            watch = begin_watch()
            yield WaitForChange(min(_FIRST_PAUSE, limit), limit, watch)
        while True:
            try:
                if (found := look(watch.take() if watch else None)) is not None:
                    return found
            except StoreUnavailable:
                # A restart or a failover is worth waiting out; a store that stays away is not.
                if host.monotonic() >= min(end, heard + _OUTAGE_SECONDS):
                    raise
                covered = False
            else:
                if (heard := host.monotonic()) >= end:
                    return None
                if begin_watch and not watch:
                    watch = begin_watch()
                covered = bool(watch and watch.live)
            now = host.monotonic()
            # A quarter of the time waited so far, so that the answer is never much later.
            brief = min(max((now - started) / 4, _FIRST_PAUSE), _LONGEST_PAUSE)
            left = max(end - now, 0)
            yield WaitForChange(min(_WATCHED_PAUSE if covered else brief, left), left, watch)
    finally:
        if watch:
            watch.close()


def until(
    backend: Backend,
    run_id: str,
    limit: float,
    goal: str = "settled",
    started_at: float = -math.inf,
) -> Flow[Snapshot]:
    """Wait until the run is settled or ended, and return all of it.

    `started_at` is when this process started the run, if it did.
    """
    if goal not in ("settled", "ended"):
        raise InvalidInput(f'until takes "settled" or "ended", not {goal!r:.80}.')
    engine, wakeups = backend.engine, backend.wakeups
    # A run that has only just begun can't have settled, so subscribe before the first load.
    young = engine.host.monotonic() - started_at < _TOO_YOUNG_TO_HAVE_SETTLED
    watch_first = bool(young and limit and wakeups and wakeups.connected)
    status: str | None = Status.RUNNING if watch_first else None

    def arrived(status: str) -> bool:
        # A status from a later release is loaded, so that its format is refused by name.
        known = Status._value2member_map_.get(status)
        return known is None or bool(getattr(known, goal))

    def look(published: str | None) -> Snapshot | None:
        nonlocal status
        if status is None:
            # One round trip for a small run that is there already, and no whole load of a long one.
            snapshot = engine.load(run_id, ())
            status = snapshot.state.header.status
            if not arrived(status):
                return None
            if snapshot.stored.complete:
                return snapshot
        elif not (published and arrived(published)):
            status = engine.store.status(run_id)
            if status is None:
                raise NotFound(f"there is no run {run_id!r:.80}.")
            if not arrived(status):
                return None
        # The run may have moved on since.
        snapshot = engine.load(run_id, None)
        status = snapshot.state.header.status
        return snapshot if arrived(status) else None

    snapshot = yield from on_settling(backend, run_id, look, limit, watch_first=watch_first)
    if snapshot is None:
        raise WaitTimeout(
            f"run {run_id} is still {status} after {limit:g} s. "
            f"It goes on; `sagas why {run_id}` says what it is waiting for."
        )
    return snapshot
