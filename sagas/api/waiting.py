"""Waiting for a run, the same way with and without an event loop."""

from typing import Literal

from sagas.api.backend import Backend
from sagas.core.calls import Duration, to_milliseconds
from sagas.core.errors import InvalidInput, InvalidPlan, NotFound, StoreUnavailable, WaitTimeout
from sagas.core.words import Status
from sagas.engine.snapshot import Snapshot

Until = Literal["settled", "ended"]

_FIRST_PAUSE, _LONGEST_PAUSE = 0.004, 0.1
_OUTAGE_SECONDS = 30


class Wait:
    """Call `look` until it gives the run, and sleep for `pause()` in between."""

    def __init__(self, backend: Backend, run_id: str, timeout: Duration | None, until: str) -> None:
        if until not in ("settled", "ended"):
            raise InvalidInput(f'until takes "settled" or "ended", not {until!r:.80}.')
        try:
            limit = (
                None if timeout is None else to_milliseconds(timeout, "timeout", allow_zero=True)
            )
        except InvalidPlan as error:
            raise InvalidInput(str(error)) from None
        self._backend, self._run_id, self._until = backend, run_id, until
        self._clock = backend.engine.host.monotonic
        self._started = self._heard = self._clock()
        self._end = float("inf") if limit is None else self._started + limit / 1000

    def look(self) -> Snapshot | None:
        engine = self._backend.engine
        try:
            status = engine.store.status(self._run_id)
            if status is None:
                raise NotFound(f"there is no run {self._run_id!r:.80}.")
            if self._arrived(status):
                # The run may have moved on between the two readings.
                snapshot = engine.load(self._run_id, None)
                if self._arrived(snapshot.state.header.status):
                    return snapshot
        except StoreUnavailable:
            # A restart or a failover is worth waiting out; a store that stays away is not.
            if self._clock() >= min(self._end, self._heard + _OUTAGE_SECONDS):
                raise
            return None
        self._heard = self._clock()
        if self._heard >= self._end:
            raise WaitTimeout(
                f"run {self._run_id} is still {status} after {self._end - self._started:g} s. "
                f"It goes on; `sagas why {self._run_id}` says what it is waiting for."
            )
        return None

    def pause(self) -> float:
        """A quarter of the time waited so far, so that the answer is never much later."""
        now = self._clock()
        pause = min(max((now - self._started) / 4, _FIRST_PAUSE), _LONGEST_PAUSE)
        return min(pause, self.remaining())

    def remaining(self) -> float:
        return max(self._end - self._clock(), 0)

    def _arrived(self, status: str) -> bool:
        # A status from a later release is loaded, so that its format is refused by name.
        known = Status._value2member_map_.get(status)
        return known is None or bool(getattr(known, self._until))
