"""Which recorded calls a client still wants. The guard refuses all others, so none runs late.

A call is *attended* while its request is being served. It is *held* once the client has been told
that it needs approval, so that the client can send it again.
"""

import json
import threading
import time
from collections import Counter
from typing import NamedTuple

from sagas.core.enums import DO
from sagas.core.state import Phase, State


class Place(NamedTuple):
    """Where a call is recorded."""

    run_id: str
    step_id: str


class _Held(NamedTuple):
    identity: str
    until: float


def identity(recorded: object) -> str:
    """Return what two calls share if they are the same. It is text, since `True` would equal 1."""
    return json.dumps(recorded, sort_keys=True)


def can_be_sent_again(state: State, step_id: str, now: int) -> bool:
    """Whether the call waits for approval, or was approved no longer ago than it could wait."""
    do = state.op(step_id, DO)
    if do.approval is None or do.attempts:
        return False
    lasts = state.plan.declaration(step_id).approval_expires
    if do.phase is Phase.QUEUED:
        return now < do.queued_at + lasts
    return do.phase in (Phase.AWAITING_APPROVAL, Phase.PENDING)


class WaitingCalls:
    def __init__(self, approval_timeout: float) -> None:
        # Time to answer, and then time to send the call again.
        self._seconds = 2 * approval_timeout
        self._attended: Counter[Place] = Counter()
        self._held: dict[Place, _Held] = {}
        self._lock = threading.Lock()

    def attend(self, place: Place) -> None:
        with self._lock:
            self._attended[place] += 1

    def leave(self, place: Place) -> None:
        with self._lock:
            self._attended -= Counter([place])

    def attended_in(self, run_id: str) -> list[str]:
        with self._lock:
            return [place.step_id for place in self._attended if place.run_id == run_id]

    def hold(self, place: Place, call: str) -> None:
        with self._lock:
            now = time.monotonic()
            self._held = {at: each for at, each in self._held.items() if each.until > now}
            self._held[place] = _Held(call, now + self._seconds)

    def release(self, place: Place) -> None:
        with self._lock:
            self._held.pop(place, None)

    def held(self, call: str) -> list[Place]:
        """Return where calls with this identity are held, oldest first."""
        with self._lock:
            return [place for place, each in self._held.items() if each.identity == call]

    def held_in(self, run_id: str) -> list[str]:
        with self._lock:
            return [place.step_id for place in self._held if place.run_id == run_id]
