"""Runs that have left Redis: reading them from the archive, and bringing them back."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from sagas.core.errors import StoreUnavailable
from sagas.engine.ports import (
    PAGE_BYTES,
    ArchiveReader,
    ArchiveUnavailable,
    NoArchive,
    RunCopy,
    StoredRun,
)
from sagas.engine.yielding import off_loop
from sagas.store.redis import scripts

if TYPE_CHECKING:
    from sagas.store.redis.store import RedisStore


class Tombstone(NamedTuple):
    run_id: str
    revision: int
    head: str
    commits: int
    digest: str


class Tombstones:
    def __init__(self, store: "RedisStore") -> None:
        self._store = store
        self.archive: ArchiveReader | None = None

    def at(self, run_id: str) -> Tombstone | None:
        fields = ("was", "head", "commits", "digest")
        revision, head, commits, digest = self._store.read(
            "HMGET", self._store.keys.run(run_id), *fields
        )
        if digest is None:
            return None
        return Tombstone(run_id, int(revision), head.decode(), int(commits), digest.decode())

    @off_loop
    def copy(self, tombstone: Tombstone) -> RunCopy:
        """The archive's copy of the run, which may be newer than the tombstone."""
        run_id = tombstone.run_id
        if self.archive is None:
            raise NoArchive(
                f"run {run_id} has left Redis for the archive. Give the archive's URL: "
                "archive= in code, or --archive on the command line."
            )
        try:
            copy = self.archive.fetch(run_id)
        except StoreUnavailable as error:
            raise ArchiveUnavailable(f"run {run_id} has left Redis, and {error}") from error
        if copy is None or not copy.includes(tombstone.commits, tombstone.head):
            raise ArchiveUnavailable(
                f"run {run_id} has left Redis, and the archive at {self.archive.address} lacks "
                f"{'its last commits' if copy else 'it'}. Is it the right one, and up to date?"
            )
        return copy

    def load(self, tombstone: Tombstone, now: int) -> StoredRun:
        copy = self.copy(tombstone)
        return StoredRun(
            now=now,
            format=copy.format,
            revision=tombstone.revision,
            head=copy.head,
            status=copy.status,
            entries=len(copy.journal),
            header=copy.header,
            steps=copy.steps,
            payloads=copy.payloads,
            leases={},
            complete=True,
        )

    def restore(self, run_id: str) -> None:
        """Bring a run back into Redis.

        It keeps its revision, so what was decided on the archive's copy can be committed.
        """
        if (tombstone := self.at(run_id)) is None:
            return
        copy, k = self.copy(tombstone), self._store.keys
        if copy.head == tombstone.head and copy.digest != tombstone.digest:
            raise ArchiveUnavailable(
                f"the archive's copy of run {run_id} was altered, so it is not brought back. "
                f"`sagas verify {run_id}` says how. Put its rows back from a backup."
            )
        size = sum(map(len, chain(copy.steps.values(), copy.payloads.values())))
        fields: list[object] = ["format", copy.format, "head", copy.head, "status", copy.status]
        fields += ["header", copy.header, "active", "\n".join(copy.active), "size", size]
        fields += ["revision", tombstone.revision]
        values = {f"s:{name}": text for name, text in copy.steps.items()}
        values |= {f"p:{name}": text for name, text in copy.payloads.items()}
        keys, before = [k.run(run_id), k.journal(run_id)], 0
        write = partial(self._store.script, scripts.RESTORE_PAGE, keys, tombstone.head)
        for entries in _pages((entry,) for entry in copy.journal):
            write(before, len(entries), *entries)
            before += len(entries)
        for page in _pages((name.encode(), text) for name, text in values.items()):
            write(0, 0, *page)
        keys += [k.plans, k.copied, k.all, k.saga(copy.saga), k.status(copy.status)]
        args = (run_id, tombstone.head, copy.plan_hash, copy.plan, self._store.now())
        self._store.script(scripts.RESTORE, keys, *args, before, len(values), *fields)


def _pages(groups: Iterable[tuple[bytes, ...]]) -> Iterator[list[bytes]]:
    page, size = list[bytes](), 0
    for group in groups:
        page += group
        size += sum(map(len, group))
        if size >= PAGE_BYTES:
            yield page
            page, size = [], 0
    if page:
        yield page
