"""A decision in the making."""

from collections.abc import Mapping

from sagas.core.events import Event
from sagas.core.evolve import evolve
from sagas.core.state import Header, State


class Draft:
    """The events so far, the state they lead to, and when the run must be looked at next."""

    def __init__(self, state: State, now: int, leases: Mapping[str, int]) -> None:
        self.state = state
        self.now = now
        self.leases = leases
        self.events: list[Event] = []
        self.wake_at: int | None = None

    @property
    def header(self) -> Header:
        return self.state.header

    @property
    def overdue(self) -> bool:
        return self.header.deadline is not None and self.now >= self.header.deadline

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
