"""Moves ended runs from Redis to SQL. Any number of keepers may do it at once.

SQL is written first and Redis after, each atomically, so a kill between them only repeats work.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import URL

from sagas.core.errors import Conflict, StoreUnavailable
from sagas.engine.engine import Engine
from sagas.engine.ports import RunCopy, Store
from sagas.engine.snapshot import Snapshot
from sagas.sql.archive.copies import SqlCopies, move_to_namespace
from sagas.sql.database import Database, DatabaseUnavailable
from sagas.store.redis.retention import Retention
from sagas.store.redis.store import RedisStore

log = logging.getLogger("sagas")

# A fork waits for the keeper's round, so a round is short.
BATCH = 20
_LEASES_BETWEEN_TRIES = 6


class Archive:
    def __init__(
        self, url: str | URL, redis: RedisStore, namespace: str, retention: int | None
    ) -> None:
        """With no retention, as in a `Client`, it copies runs and removes none."""
        self.database, self.namespace = Database(url, "archive"), namespace
        self.store: Store = redis
        self._copies = redis.tombstones.archive = SqlCopies(self.database, namespace)
        self._ended, self._retention = Retention(redis), retention
        self._answered = False

    def tick(self, engine: Engine) -> bool:
        """Copy or remove one batch of ended runs. Returns whether more are waiting."""
        if not self._answered:
            # A keeper that can't reach SQL takes no runs, and so holds none back from the others.
            self._check()
        ended = self._ended.take(self._retention, engine.lease, BATCH)
        for run_id in ended.uncopied + ended.expired:
            self._try(engine, run_id)
        return BATCH in (len(ended.uncopied), len(ended.expired))

    def erase(self, engine: Engine, run_id: str) -> None:
        """Erase a run's values from SQL, after its redaction is committed in Redis."""
        try:
            # If SQL holds another history of the run, that is erased too. Keepers report it.
            with suppress(Conflict):
                self._save(engine, run_id)
        except DatabaseUnavailable as error:
            raise StoreUnavailable(
                f"run {run_id} is redacted in Redis, but not yet in SQL: {error} "
                "A keeper will finish it."
            ) from error

    def take_over(self, namespace: str, run_ids: Sequence[str]) -> None:
        """Move these runs' rows from another namespace to this one."""
        move_to_namespace(self.database, namespace, self.namespace, run_ids)

    def _check(self) -> None:
        self._answered = False
        self._copies.check()
        self._answered = True

    def _try(self, engine: Engine, run_id: str) -> None:
        """Archive one run. Its failure holds up no other, unless a whole server is unreachable."""
        try:
            self._move(engine, run_id)
        except Exception as error:
            self._check()
            self._retry_later(engine, run_id)
            trace = not isinstance(error, Conflict | StoreUnavailable)
            log.error("Run %s stays in Redis, not archived: %s", run_id, error, exc_info=trace)

    def _retry_later(self, engine: Engine, run_id: str) -> None:
        self._ended.put_off(run_id, self.store.now() + _LEASES_BETWEEN_TRIES * engine.lease)

    def _move(self, engine: Engine, run_id: str) -> None:
        """Copy a run to SQL, and remove it from Redis if its retention is over."""
        snapshot, copy = self._save(engine, run_id)
        header, stored = snapshot.state.header, snapshot.stored
        if not header.status.ended:
            if header.redacted:
                # A slow keeper of an earlier release may yet write a copy from before that.
                self._retry_later(engine, run_id)
            else:
                self._ended.mark_copied(run_id, copy.head, None)
            return
        if self._retention is None or stored.now < header.updated_at + self._retention:
            self._ended.mark_copied(run_id, copy.head, header.updated_at - header.skew)
            return
        kept = self._copies.fetch(run_id)
        if kept is None or (kept.head == copy.head and kept.digest != copy.digest):
            raise Conflict(
                "its copy in the archive was altered. To have it copied again, delete its row "
                "from sagas_runs."
            )
        self._ended.remove(copy)

    def _save(self, engine: Engine, run_id: str) -> tuple[Snapshot, RunCopy]:
        snapshot = engine.insist(lambda: engine.load(run_id, None))
        state, stored = snapshot.state, snapshot.stored
        copy = RunCopy(
            run_id=run_id,
            format=stored.format,
            head=stored.head,
            status=stored.status,
            saga=state.header.saga,
            plan_hash=state.header.plan,
            plan=state.plan.text,
            header=stored.header,
            active=state.header.active,
            steps=stored.steps,
            payloads=stored.payloads,
            journal=engine.insist(lambda: self.store.journal(run_id, stored.entries)),
        )
        if self._copies.save(copy, state, lambda: self._ended.has_moved_on(copy)):
            return snapshot, copy
        return self._save(engine, run_id)
