"""The store's time: the server's clock, less every jump that it has been seen to make.

Leases, backoffs, `settle` and `key_ttl` are durations, and a server's clock can be set, or be
another server's after a failover. So each process holds every reading against its own monotonic
clock. The first to see a jump records it as the namespace's `skew`, which everyone subtracts.

The namespace also keeps `latest`, the newest time that anything was stored at, to within
`LATEST_LAG`. Its time never goes back past that, so nothing is ever left waiting in the future.
"""

import logging
from collections.abc import Callable
from typing import NamedTuple

from sagas.engine.elapsed import elapsed as elapsed
from sagas.engine.ports import Time

log = logging.getLogger("sagas")

LATEST_LAG = 1_000
"""As in lua/prelude.lua. It spares most commits and polls a write."""
_TOLERANCE = 100
_DRIFT = 0.001
# A reading that took longer, as one that had to reconnect may, could hide a jump.
_SLOW = 500


class ClockReading(NamedTuple):
    """What the server says, in milliseconds."""

    wall: int
    skew: int
    latest: int


class _Seen(NamedTuple):
    """A reading that was made between two moments of this process's clock."""

    wall: int
    now: int
    asked: float
    heard: float


class SteadyClock:
    def __init__(
        self,
        read: Callable[[], ClockReading],
        set_skew: Callable[[int, int], bool],
        monotonic: Callable[[], float] = elapsed,
    ) -> None:
        """`set_skew` takes the old skew and the new, and says whether the old was still there."""
        self._read, self._set_skew, self.monotonic = read, set_skew, monotonic
        self._last: _Seen | None = None

    def read(self) -> Time:
        asked = self.monotonic()
        return self.check(self._read(), asked)

    def check(self, reading: ClockReading, asked: float) -> Time:
        """The time, from a reading that was asked for at `asked` and has just come."""
        heard = self.monotonic()
        if (heard - asked) * 1000 > _SLOW and self._last:
            asked, reading, heard = self.monotonic(), self._read(), self.monotonic()
        wall, skew, latest = reading
        now = max(self._expected(reading, asked * 1000, heard * 1000), latest - _TOLERANCE)
        if now != wall - skew:
            # When a wrong clock is put right, the store's time is the server's again.
            now = wall if abs(wall - now) <= _TOLERANCE and wall >= latest else max(now, latest)
            if not self._set_skew(skew, wall - now):
                # The last reading is kept, so that the next one is held against it too.
                return Time(now, wall - now)
            said = "Redis's clock has jumped by %+.1f s. Leases and timers keep their lengths."
            log.warning(said, (wall - now - skew) / 1000)
        self._last = _Seen(wall, now, asked * 1000, heard * 1000)
        return Time(now, wall - now)

    def plain(self, reading: ClockReading, asked: float, heard: float) -> Time | None:
        """The time of an earlier reading, unless it shows a jump, which is for `check` to mend."""
        now = reading.wall - reading.skew
        steady = self._last and self._expected(reading, asked * 1000, heard * 1000) == now
        return Time(now, reading.skew) if steady and now >= reading.latest - _TOLERANCE else None

    def _expected(self, reading: ClockReading, asked: float, heard: float) -> int:
        """The reading's own time, unless this process has seen a jump that the skew leaves out."""
        now, last = reading.wall - reading.skew, self._last
        if last is None:
            return now
        slack = _TOLERANCE + _DRIFT * (heard - last.asked)
        least, most = asked - last.heard - slack, heard - last.asked + slack
        if least <= reading.wall - last.wall <= most or least <= now - last.now <= most:
            return now
        # While this process was idle or suspended others kept watch, and they know better.
        watched = reading.latest > last.now + 2 * LATEST_LAG
        if watched and 0 <= now - reading.latest <= 2 * LATEST_LAG:
            return now
        # Either reading may have been slow on one side only, and a guess could cut `settle` short.
        return last.now + max(round(asked - last.heard), 0)
