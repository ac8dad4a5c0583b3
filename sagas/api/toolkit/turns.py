"""Puts one turn's calls back in the model's order, when a framework runs them all at once."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress

# A call may never come, since middleware can answer it. The rest wait this long to see.
_SECONDS_TO_ARRIVE = 2.0


class Turn:
    """It serves threads and tasks alike."""

    def __init__(self, calls: int) -> None:
        self._arrived = [futures.Future[None]() for _ in range(calls)]
        self._left = [futures.Future[None]() for _ in range(calls)]
        self._last_news = time.monotonic()

    @contextmanager
    def taking(self, position: int) -> Iterator[None]:
        """The whole of a call, from its arrival."""
        self._tell(self._arrived[position])
        try:
            yield
        finally:
            self._tell(self._left[position])

    def wait_for(self, positions: Iterable[int]) -> None:
        for future, seconds in self._waits(positions):
            futures.wait([future], seconds)

    async def wait_for_async(self, positions: Iterable[int]) -> None:
        for future, seconds in self._waits(positions):
            await asyncio.wait([asyncio.wrap_future(future)], timeout=seconds)

    def _waits(
        self, positions: Iterable[int]
    ) -> Iterator[tuple[futures.Future[None], float | None]]:
        for at in positions:
            if not self._arrived[at].done():
                yield self._arrived[at], self._last_news + _SECONDS_TO_ARRIVE - time.monotonic()
            if self._arrived[at].done():
                yield self._left[at], None

    def _tell(self, future: futures.Future[None]) -> None:
        self._last_news = time.monotonic()
        # Middleware may try a call again.
        with suppress(futures.InvalidStateError):
            future.set_result(None)
