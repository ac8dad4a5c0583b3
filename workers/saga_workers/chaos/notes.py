"""What was seen and done during a chaos run, kept for the audit."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from saga_catalogue.providers.wire import Records
from saga_workers.chaos.script import Harm
from sagas import EventType, Report


@dataclass(frozen=True)
class Strike:
    """A blow that fell, while `worker` was making a call for `order`."""

    harm: Harm
    at: float
    order: str
    worker: str | None = None


@dataclass(frozen=True)
class Sighting:
    """A parked run's report, and the ledger at that same version."""

    report: Report[Any]
    ledger: Records


@dataclass
class Notes:
    """Each field has one thread that writes it."""

    started: dict[str, str] = field(default_factory=dict)
    """Each order whose start was acknowledged, and the run's id that came back."""
    start_retries: int = 0
    decisions: dict[str, Counter[EventType]] = field(default_factory=dict)
    """Each order's acknowledged decisions."""
    sightings: dict[str, dict[int, Sighting]] = field(default_factory=dict)
    """By order, then by the run's version."""
    strikes: list[Strike] = field(default_factory=list)
    purged: int = 0
    exits: list[str] = field(default_factory=list)
    """Each process that exited unasked, in words."""
