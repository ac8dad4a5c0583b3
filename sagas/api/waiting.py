"""Waiting, written once for callers with and without an event loop.

A flow is a generator that makes blocking calls to the store, and yields when it has to pause.
"""

import asyncio
from collections.abc import Callable, Generator
from typing import Literal, TypeVar

from sagas.api.backend import Backend
from sagas.core.calls import Duration, to_milliseconds
from sagas.core.errors import InvalidInput, InvalidPlan, NotFound, StoreUnavailable, WaitTimeout
from sagas.core.words import Status
from sagas.engine.ports import Host
from sagas.engine.snapshot import Snapshot

T = TypeVar("T")
Until = Literal["settled", "ended"]
Flow = Generator[tuple[float, float], None, T]
"""It yields how long to pause, and how long is left."""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.004, 0.1
_OUTAGE_SECONDS = 30


def follow(host: Host, flow: Flow[T]) -> T:
    while not isinstance(pause := _resume(flow), StopIteration):
        host.idle(*pause)
    result: T = pause.value
    return result


async def follow_async(host: Host, flow: Flow[T]) -> T:
    while not isinstance(pause := await asyncio.to_thread(_resume, flow), StopIteration):
        await host.idle_async(*pause)
    result: T = pause.value
    return result


def _resume(flow: Flow[T]) -> tuple[float, float] | StopIteration:
    try:
        return next(flow)
    except StopIteration as end:
        return end


def seconds(timeout: Duration | None, name: str = "timeout", *, allow_zero: bool = True) -> float:
    """Infinite for `None`."""
    if timeout is None:
        return float("inf")
    try:
        return to_milliseconds(timeout, name, allow_zero=allow_zero) / 1000
    except InvalidPlan as error:
        raise InvalidInput(str(error)) from None


def poll(host: Host, look: Callable[[], T | None], limit: float) -> Flow[T | None]:
    """What `look` finds, or `None` if it has found nothing after `limit` seconds."""
    started = heard = host.monotonic()
    end = started + limit
    while True:
        try:
            if (found := look()) is not None:
                return found
        except StoreUnavailable:
            # A restart or a failover is worth waiting out; a store that stays away is not.
            if host.monotonic() >= min(end, heard + _OUTAGE_SECONDS):
                raise
        else:
            if (heard := host.monotonic()) >= end:
                return None
        now = host.monotonic()
        # A quarter of the time waited so far, so that the answer is never much later.
        pause, left = min(max((now - started) / 4, _FIRST_PAUSE), _LONGEST_PAUSE), max(end - now, 0)
        yield min(pause, left), left


def until(backend: Backend, run_id: str, limit: float, goal: str = "settled") -> Flow[Snapshot]:
    """The whole run, once it is settled or ended."""
    if goal not in ("settled", "ended"):
        raise InvalidInput(f'until takes "settled" or "ended", not {goal!r:.80}.')
    engine, status = backend.engine, None

    def arrived(status: str) -> bool:
        # A status from a later release is loaded, so that its format is refused by name.
        known = Status._value2member_map_.get(status)
        return known is None or bool(getattr(known, goal))

    def look() -> Snapshot | None:
        nonlocal status
        status = engine.store.status(run_id)
        if status is None:
            raise NotFound(f"there is no run {run_id!r:.80}.")
        if not arrived(status):
            return None
        # The run may have moved on between the two readings.
        snapshot = engine.load(run_id, None)
        return snapshot if arrived(snapshot.state.header.status) else None

    snapshot = yield from poll(engine.host, look, limit)
    if snapshot is None:
        raise WaitTimeout(
            f"run {run_id} is still {status} after {limit:g} s. "
            f"It goes on; `sagas why {run_id}` says what it is waiting for."
        )
    return snapshot
