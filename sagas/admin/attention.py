"""Gathers what needs a person in one namespace. It reads a bounded number of runs."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from sagas.admin import doctor
from sagas.admin.doctor import Diagnosis
from sagas.admin.stats import Queue, Stats, stats
from sagas.api import listing
from sagas.api.backend import Backend
from sagas.core.context import to_datetime
from sagas.core.enums import ReasonCode, Status
from sagas.core.errors import NotFound, Refused
from sagas.core.ids import request_id
from sagas.core.state import Phase
from sagas.reports.build import STALLED_LEASES, ReportBuilder
from sagas.reports.models import Summary
from sagas.store.redis import search
from sagas.store.redis.stats import survey

MOST_GROUPED = 10_000
RUNS_IN_A_GROUP = 5
MOST_ASKING = 20
_STALLED_AT_ONCE, _STALLED_PATIENCE = 100, 0.015
_GRAVEST = (
    ReasonCode.WRITES_LOST,
    ReasonCode.COMPENSATION_FAILED,
    ReasonCode.LATE_REPORT,
    ReasonCode.UNKNOWN_OUTCOME,
)


class ParkedGroup(NamedTuple):
    code: ReasonCode
    size: int
    oldest: list[Summary]


class PendingRequest(NamedTuple):
    expires_at: datetime
    id: str
    step_id: str
    role: str | None


class AwaitingApproval(NamedTuple):
    run: Summary
    requests: list[PendingRequest]
    """The first to expire comes first."""


class Attention(NamedTuple):
    now: datetime
    stats: Stats
    groups: list[ParkedGroup]
    """The gravest first, then the largest."""
    ungrouped: int
    """Parked runs beyond `MOST_GROUPED`."""
    asking: list[AwaitingApproval]
    """The oldest runs that await approval."""
    unreadable: list[str]
    keepers: list[Diagnosis]
    stalled_queues: dict[str, Queue]
    outbox_is_behind: bool
    stalled: listing.RunPage
    """With a `next`, there may be more."""

    @property
    def is_calm(self) -> bool:
        """Whether nothing needs a person."""
        seen, outbox = self.stats, self.stats.outbox
        return not (
            seen.runs[Status.NEEDS_HUMAN]
            or seen.pending_approvals
            or self.groups
            or self.asking
            or self.unreadable
            or self.keepers
            or self.stalled_queues
            or self.stalled.runs
            or self.outbox_is_behind
            or (outbox and (outbox.error or outbox.conflicts))
        )


def attention(backend: Backend) -> Attention:
    seen, store, engine = stats(backend), backend.redis, backend.engine
    assert store
    reader, surveyed = _RunReader(backend), engine.insist(partial(survey, store))
    parked = engine.insist(partial(search.parked_by_reason, store, MOST_GROUPED))
    asking = engine.insist(partial(search.oldest, store, Status.AWAITING_APPROVAL, MOST_ASKING))
    stalls_after = STALLED_LEASES * engine.lease / 1000
    return Attention(
        now=to_datetime(surveyed.now + surveyed.skew),
        stats=seen,
        groups=sorted(reader.groups(parked), key=_gravity),
        ungrouped=max(seen.runs[Status.NEEDS_HUMAN] - MOST_GROUPED, 0),
        asking=sorted(reader.asking(asking), key=lambda each: each.requests[0]),
        unreadable=reader.unreadable,
        keepers=[each for each in doctor.keeper(surveyed, engine.lease) if each.verdict != "ok"],
        stalled_queues={n: q for n, q in seen.queues.items() if q.wait_seconds > stalls_after},
        outbox_is_behind=bool(seen.outbox and (seen.outbox.wait_seconds or 0) > stalls_after),
        stalled=_stalled(backend),
    )


def _gravity(group: ParkedGroup) -> tuple[int, int]:
    return _GRAVEST.index(group.code) if group.code in _GRAVEST else len(_GRAVEST), -group.size


def _stalled(backend: Backend) -> listing.RunPage:
    try:
        found = listing.page(
            backend, limit=_STALLED_AT_ONCE, patience=_STALLED_PATIENCE, stalled=True
        )
    except (Refused, ValueError):
        # A run that can't be read ends the search, which then counts as unfinished.
        return listing.RunPage([], "")
    runs = found.runs[:RUNS_IN_A_GROUP]
    return listing.RunPage(runs, runs[-1].run_id if len(found.runs) > len(runs) else found.next)


class _RunReader:
    """Reads runs. It notes those that can't be read, and skips those whose status has changed."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.unreadable: list[str] = []

    def groups(self, parked: dict[str, list[str]]) -> Iterator[ParkedGroup]:
        for code, ids in parked.items():
            if code not in tuple(ReasonCode):
                self.unreadable += ids[:RUNS_IN_A_GROUP]
                continue
            read = self._read(ids[:RUNS_IN_A_GROUP], Status.NEEDS_HUMAN)
            yield ParkedGroup(ReasonCode(code), len(ids), [summary for summary, _ in read])

    def asking(self, ids: list[str]) -> Iterator[AwaitingApproval]:
        for summary, reading in self._read(ids, Status.AWAITING_APPROVAL):
            requests = [
                PendingRequest(
                    to_datetime(op.approval.expires_at),
                    request_id(reading.state.plan, summary.run_id, step_id, op.approval.number),
                    step_id,
                    op.approval.role,
                )
                for step_id, _, op in reading.state.active_ops()
                if op.approval and op.phase is Phase.AWAITING_APPROVAL
            ]
            if requests:
                yield AwaitingApproval(summary, sorted(requests))

    def _read(self, ids: list[str], status: Status) -> Iterator[tuple[Summary, ReportBuilder]]:
        for run_id in ids:
            try:
                reading = self._backend.read(self._backend.load(run_id, whole=False))
                summary = reading.summary()
            except (NotFound, Refused, ValueError):
                self.unreadable.append(run_id)
                continue
            if summary.status is status:
                yield summary, reading
