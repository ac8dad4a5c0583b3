"""Giving a restored store the runs that the archive has seen end since the backup."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from sqlmodel import col, select

from sagas.api.backend import Backend
from sagas.engine.copies import Copy
from sagas.engine.snapshot import decode_header
from sagas.sql.archive.tables import RunRow
from sagas.store.redis.retention import Retention

PAGE = 1000


class Newer(NamedTuple):
    run_id: str
    key: str | None


def newer_in_archive(backend: Backend) -> Iterator[Newer]:
    """The runs that Redis lacks, or of which it has only the beginning."""
    redis, insist = backend.redis, backend.engine.insist
    assert redis
    for run_id, key, head in _rows(backend):
        own = insist(partial(redis.command, "HGET", redis.keys.run(run_id), "head"))
        if own is None:
            yield Newer(run_id, key)
        elif own.decode() != head:
            # A tombstone reads as the archive's copy already, and so has its head.
            stored, copy = backend.load(run_id, whole=False).stored, _copy(backend, run_id)
            if stored.head != copy.head and copy.includes(stored.entries, stored.head):
                yield Newer(run_id, key)


def catch_up(backend: Backend, run_id: str, fingerprint: str) -> None:
    """The archive keeps no fingerprint, so a forgotten start key gets the one given."""
    redis, copy = backend.redis, _copy(backend, run_id)
    assert redis
    keys, header = redis.keys, decode_header(copy.header)
    if redis.command("EXISTS", keys.run(run_id)):
        stored = backend.load(run_id, whole=False).stored
        for name in header.locks:
            redis.command("ZREM", keys.lock(name), run_id)
        Retention(redis).remove(replace(copy, head=stored.head, status=stored.status))
        redis.tombstones.restore(run_id)
        return
    # The key goes first: once there is a tombstone, a second try passes this run by.
    if header.key is not None:
        redis.command("HSETNX", keys.starts, header.key, f"{run_id} {fingerprint}")
    facts = ("head", copy.head, "digest", copy.digest, "status", copy.status)
    commits = len(copy.journal)
    redis.command("HSET", keys.run(run_id), *facts, "commits", commits, "was", commits)


def _copy(backend: Backend, run_id: str) -> Copy:
    assert backend.redis and backend.redis.tombstones.archive
    copy = backend.redis.tombstones.archive.fetch(run_id)
    assert copy
    return copy


def _rows(backend: Backend) -> Iterator[tuple[str, str | None, str]]:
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
