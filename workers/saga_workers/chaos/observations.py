"""What was seen and done during a chaos run, kept for the audit."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from saga_catalogue.providers.wire import Records
from saga_workers.chaos.script import Harm
from sagas import EventType, Report


@dataclass(frozen=True)
class Strike:
    """A blow that was made, while `worker` was making a call for `order`."""

    harm: Harm
    at: float
    order: str
    worker: str | None = None


@dataclass(frozen=True)
class ParkedSnapshot:
    """A parked run's report, and the ledger at that same version."""

    report: Report[Any]
    ledger: Records


@dataclass
class Observations:
    """No entry is written by two threads."""

    started: dict[str, str] = field(default_factory=dict)
    """Each order whose start was acknowledged, and the run's id that came back."""
    start_retries: int = 0
    acknowledged: dict[tuple[str, EventType], list[tuple[float, float]]] = field(
        default_factory=dict
    )
    """When each order's start and decisions were asked for, and acknowledged."""
    cuts: list[tuple[float, float]] = field(default_factory=list)
    """The periods whose writes Redis was made to forget."""
    forgotten: dict[str, set[str]] = field(default_factory=dict)
    """For each held order that was abandoned, the effects that its report lacked."""
    decisions: dict[str, Counter[EventType]] = field(default_factory=dict)
    """Each order's acknowledged decisions."""
    sightings: dict[str, dict[int, ParkedSnapshot]] = field(default_factory=dict)
    """By order, then by the run's version."""
    strikes: list[Strike] = field(default_factory=list)
    purged: int = 0
    exits: list[str] = field(default_factory=list)
    """Each process that exited unasked, in words."""

    def acknowledge(self, order: str, what: EventType, asked_at: float) -> None:
        self.acknowledged.setdefault((order, what), []).append((asked_at, time.time()))

    def times_cut(self, order: str, what: EventType) -> int:
        """How many of these were acknowledged in a period that Redis forgot."""
        return sum(
            any(asked <= end and begin <= answered for begin, end in self.cuts)
            for asked, answered in self.acknowledged.get((order, what), ())
        )
