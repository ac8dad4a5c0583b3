"""Makes a store safe after it was restored from a backup, for `sagas restored`.

It holds each unfinished run until a person has checked it, takes from the archive the runs that
ended after the backup, and retires the start keys that the store has forgotten.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from sagas.admin import schedules
from sagas.api.backend import Backend
from sagas.core.commands import Abandon, HoldRun
from sagas.core.enums import Status
from sagas.core.ids import FORGOTTEN
from sagas.core.messages import encode_message, news_for_parent
from sagas.core.plan import PlanDocument, RunPlan, SessionTerms
from sagas.engine.ports import RunCopy
from sagas.engine.snapshot import Snapshot, decode_header
from sagas.reports.unrecorded import UnrecordedCall, unrecorded_calls
from sagas.store.redis.retention import Retention

PAGE = 1000

_LOST = "the store was restored, and has forgotten the run that had this key"
_PLACEHOLDER = PlanDocument(
    saga=FORGOTTEN, steps=(), catalogue={}, session=SessionTerms(idle=None, on_idle="unwind")
)


@dataclass(frozen=True)
class UnfinishedRun:
    """A run that was unfinished in the backup."""

    run_id: str
    key: str | None
    saga: str
    status: Status
    paused: bool
    action: str
    calls: list[UnrecordedCall]
    """Those that it may have made since, with no record of them."""
    open_ended: bool
    """It has a loop not yet entered, or is a session or a workflow, so it may have made others."""


@dataclass(frozen=True)
class RestorePlan:
    runs: list[UnfinishedRun]
    from_archive: list[str]
    """The ids of the runs that the archive saw end. Its record of them is taken."""
    retired: list[str]


def prepare(backend: Backend, keys: Sequence[str], *, keys_only: bool = False) -> RestorePlan:
    """Work out what `carry_out` would do, and change nothing. `keys` are start keys used since."""
    archived = {} if keys_only or backend.archive is None else dict(newer_in_archive(backend))
    unfinished = () if keys_only else _unfinished(backend)
    runs = [
        _examine(backend, backend.load(run_id, whole=True))
        for run_id in unfinished
        if run_id not in archived
    ]
    known, engine = set(archived.values()), backend.engine
    free = [k for k in keys if k not in known and not engine.insist(partial(engine.store.find, k))]
    return RestorePlan(runs, list(archived), free)


def carry_out(backend: Backend, sheet: RestorePlan, by: str, *, keys_only: bool = False) -> None:
    """Hold the runs, take those that the archive has seen end, and retire the keys."""
    if backend.redis and not keys_only:
        schedules.distrust(backend)
    for suspect in sheet.runs:
        if suspect.action == "abandon":
            _abandon(backend, suspect.run_id, by)
        else:
            # Without `send`, it wakes no run that waits for its locks and is yet to be held.
            hold = HoldRun(f"{by} said that the store was restored from a backup")
            backend.engine.apply(suspect.run_id, hold, send=False)
    for run_id in sheet.from_archive:
        backend.engine.insist(partial(catch_up, backend, run_id, FORGOTTEN))
    for key in sheet.retired:
        _retire(backend, key, by)


def _retire(backend: Backend, key: str, by: str) -> None:
    """Give a forgotten start key a run, so that starting with it again is a `Conflict`."""
    engine, plan = backend.engine, RunPlan(_PLACEHOLDER)
    run_id, _ = engine.start(plan, b"null", key=key, fingerprint=FORGOTTEN, by=by)
    _abandon(backend, run_id, by)


def _abandon(backend: Backend, run_id: str, by: str) -> None:
    note = backend.engine.note(_LOST)
    backend.engine.apply(run_id, Abandon(by=by, reason=note.ref), [note])


def _unfinished(backend: Backend) -> Iterator[str]:
    engine = backend.engine
    for status in (status for status in Status if not status.ended):
        before = None
        while page := engine.insist(partial(engine.store.page, status, None, before)):
            yield from page
            before = page[-1]


def _examine(backend: Backend, snapshot: Snapshot) -> UnfinishedRun:
    state, header = snapshot.state, snapshot.state.header
    # An interrupted `_retire` leaves its run open.
    action = "abandon" if state.plan.document == _PLACEHOLDER else "hold"
    facts = (header.run_id, header.key, header.saga, header.status, header.paused, action)
    return UnfinishedRun(*facts, *unrecorded_calls(backend.engine.namespace, state))


class ArchivedRun(NamedTuple):
    run_id: str
    key: str | None


def newer_in_archive(backend: Backend) -> Iterator[ArchivedRun]:
    """The runs that Redis lacks, or of which it has only the beginning."""
    redis, insist = backend.redis, backend.engine.insist
    assert redis
    for run_id, key, head in _rows(backend):
        own = insist(partial(redis.command, "HGET", redis.keys.run(run_id), "head"))
        if own is None:
            yield ArchivedRun(run_id, key)
        elif own.decode() != head:
            # A tombstone reads as the archive's copy already, and so has its head.
            stored, copy = backend.load(run_id, whole=False).stored, _copy(backend, run_id)
            if stored.head != copy.head and copy.includes(stored.entries, stored.head):
                yield ArchivedRun(run_id, key)


def catch_up(backend: Backend, run_id: str, fingerprint: str) -> None:
    """Replace Redis's record of a run with the archive's.

    The archive keeps no fingerprint, so a forgotten start key gets the one given.
    """
    redis, copy = backend.redis, _copy(backend, run_id)
    assert redis
    keys, header = redis.keys, decode_header(copy.header)
    if redis.command("EXISTS", keys.run(run_id)):
        stored = backend.load(run_id, whole=False).stored
        for name in header.queues:
            redis.command("ZREM", keys.lock(name), run_id)
        for news in news_for_parent(Status.RUNNING, header):
            # The news of its ending was lost too. A keeper sends what is owed from time 0.
            redis.command("ZADD", keys.messages, 0, encode_message(news))
        Retention(redis).remove(replace(copy, head=stored.head, status=stored.status))
        redis.tombstones.restore(run_id)
        return
    # The key goes first: once there is a tombstone, a second try passes this run by.
    if header.key is not None:
        redis.command("HSETNX", keys.starts, header.key, f"{run_id} {fingerprint}")
    facts = ("head", copy.head, "digest", copy.digest, "status", copy.status)
    commits = len(copy.journal)
    redis.command("HSET", keys.run(run_id), *facts, "commits", commits, "was", commits)


def _copy(backend: Backend, run_id: str) -> RunCopy:
    assert backend.redis and backend.redis.tombstones.archive
    copy = backend.redis.tombstones.archive.fetch(run_id)
    assert copy
    return copy


def _rows(backend: Backend) -> Iterator[tuple[str, str | None, str]]:
    # Imported here, since they bring in SQLAlchemy.
    from sqlmodel import col, select

    from sagas.sql.archive.tables import RunRow

    assert backend.archive
    query = select(RunRow.run_id, RunRow.key, RunRow.head).order_by(col(RunRow.run_id))
    query, after = query.where(RunRow.namespace == backend.archive.namespace).limit(PAGE), ""
    while True:
        with backend.archive.database.transaction() as tx:
            page = tx.exec(query.where(col(RunRow.run_id) > after)).all()
        if not page:
            return
        yield from page
        after = page[-1][0]
