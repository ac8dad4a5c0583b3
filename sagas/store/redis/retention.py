"""Tracks which ended runs the archive has copied, and replaces those with tombstones."""

from typing import NamedTuple

from sagas.engine.ports import RunCopy
from sagas.store.redis import scripts
from sagas.store.redis.store import RedisStore


class Ended(NamedTuple):
    uncopied: list[str]
    expired: list[str]


class Retention:
    def __init__(self, store: RedisStore) -> None:
        self._store, self._keys = store, store.keys

    def take(self, retention: int | None, hold: int, limit: int) -> Ended:
        """Other keepers won't get these runs for `hold` milliseconds."""
        k = self._keys
        keys = (k.uncopied, k.copied)
        uncopied, expired = self._store.script(
            scripts.TAKE_ENDED,
            keys,
            "" if retention is None else retention,
            hold,
            limit,
            self._store.now(),
        )
        return Ended([i.decode() for i in uncopied], [i.decode() for i in expired])

    def has_moved_on(self, copy: RunCopy) -> bool:
        head = self._store.command("HGET", self._keys.run(copy.run_id), "head")
        return head is not None and head.decode() != copy.head

    def mark_copied(self, run_id: str, head: str, since: int | None) -> None:
        """`since` is when its retention began, or `None` if the run has not ended."""
        keys = (self._keys.run(run_id), self._keys.uncopied, self._keys.copied)
        self._store.script(scripts.MARK_COPIED, keys, run_id, head, "" if since is None else since)

    def put_off(self, run_id: str, until: int) -> None:
        """It counts as not copied, and is tried again at `until`."""
        keys = (self._keys.run(run_id), self._keys.uncopied, self._keys.copied)
        self._store.script(scripts.PUT_OFF, keys, run_id, until)

    def remove(self, copy: RunCopy) -> None:
        k, run_id = self._keys, copy.run_id
        keys = [k.run(run_id), k.journal(run_id), k.leases(run_id), k.timers, k.uncopied, k.copied]
        keys += [k.all, k.saga(copy.saga), k.status(copy.status)]
        self._store.script(scripts.REMOVE, keys, run_id, copy.head, copy.digest)
