"""A decision in the making."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from sagas.core.decide.status import blocker
from sagas.core.events import Event
from sagas.core.evolve import evolve
from sagas.core.state import Cause, Header, Ref, State


class Lookups(Protocol):
    """What is too large, or too widely shared, to be part of a run's state."""

    def value(self, ref: Ref) -> Any: ...

    def holders(self, locks: Sequence[str]) -> list[str | None]:
        """The run that heads each lock's queue."""


class Draft:
    """The events so far, the state they lead to, and when the run must be looked at next."""

    def __init__(self, state: State, now: int, leases: Mapping[str, int], lookups: Lookups) -> None:
        self.state = state
        self.now = now
        self.leases, self.lookups = leases, lookups
        self._blocked: tuple[State | None, Cause | None] = (None, None)
        self.events: list[Event] = []
        self.wake_at: int | None = None

    @property
    def header(self) -> Header:
        return self.state.header

    @property
    def overdue(self) -> bool:
        return self.header.deadline is not None and self.now >= self.header.deadline

    @property
    def blocker(self) -> Cause | None:
        # Every operation asks, and a loop may have a hundred.
        if self._blocked[0] is not self.state:
            self._blocked = (self.state, blocker(self.state))
        return self._blocked[1]

    def emit(self, event: Event) -> None:
        self.events.append(event)
        self.state = evolve(self.state, event)

    def wake(self, at: int) -> None:
        self.wake_at = at if self.wake_at is None else min(self.wake_at, at)

    def reached(self, at: int) -> bool:
        """Whether the time has come. The only way to wait, so that no wait lacks a timer."""
        if self.now < at:
            self.wake(at)
        return self.now >= at
