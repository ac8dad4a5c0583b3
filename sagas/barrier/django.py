"""Joins the service's own transaction, if a Django connection holds it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any, NamedTuple

from sagas.adapters.django import compiled_for
from sagas.core.errors import InvalidInput
from sagas.sql import barrier as rows


class _Result(NamedTuple):
    rows: Sequence[Any]
    rowcount: int

    def all(self) -> Sequence[Any]:
        return self.rows


class _Statements:
    """Runs the statements of the barrier's table on Django's cursor."""

    def __init__(self, db: Any) -> None:
        self._db = db

    def execute(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> _Result:
        with self._db.cursor() as cursor:
            cursor.execute(*compiled_for(self._db.vendor, statement, parameters))
            return _Result(cursor.fetchall() if cursor.description else [], cursor.rowcount)


class _Block:
    """An `atomic` block. Unlike a savepoint, it drops its `on_commit` callbacks if it fails."""

    def __init__(self, db: Any) -> None:
        self._atomic = import_module("django.db.transaction").atomic(db.alias)
        self._atomic.__enter__()
        self._open = True

    def commit(self) -> None:
        self._open = False
        self._atomic.__exit__(None, None, None)

    def rollback(self) -> None:
        if self._open:
            self._open = False
            self._atomic.__exit__(Exception, None, None)


class DjangoWork:
    """The `Work` of a Django connection. If it is to commit, it opens the outermost block."""

    def __init__(self, db: Any, *, commit: bool) -> None:
        self._db, self._commit = db, commit
        self._blocks: list[_Block] = []
        self.connection = _Statements(db)

    def join(self) -> None:
        db = self._db
        if db.vendor not in ("postgresql", "sqlite"):
            raise InvalidInput(f"the barrier takes PostgreSQL or SQLite, not {db.vendor!r}.")
        if not (self._commit or db.in_atomic_block):
            raise InvalidInput(
                f"Django's connection {db.alias!r} is in no transaction. "
                "Use the barrier inside transaction.atomic(), or pass commit=True."
            )
        if not self._commit:
            return
        # Django's TestCase wraps each test in blocks, which it does not count as the user's.
        nested = any(not block._from_testcase for block in db.atomic_blocks)
        if nested or not (db.in_atomic_block or db.get_autocommit()):
            raise InvalidInput(
                f"the barrier can't commit on Django's connection {db.alias!r}, which is already "
                "in a transaction. Call it outside transaction.atomic(), with AUTOCOMMIT on."
            )
        self.savepoint()

    def savepoint(self) -> _Block:
        self._blocks.append(_Block(self._db))
        return self._blocks[-1]

    def no_commit(self, block: object) -> AbstractContextManager[None]:
        # Django itself refuses a commit or a rollback inside `atomic`.
        return nullcontext()

    def has_ended(self) -> bool:
        return False

    def flush(self) -> None:
        # Django would roll the block back in silence, and the call would be recorded as landed.
        if self._db.needs_rollback:
            raise RuntimeError(
                "the barrier's block marked its transaction for rollback, as by catching a "
                "database error. Put what may fail in a transaction.atomic() of its own."
            )

    def commit(self) -> None:
        self.flush()
        self._blocks[0].commit()

    def rollback(self) -> None:
        while self._blocks:
            self._blocks.pop().rollback()

    def rollback_to(self, outer: object) -> None:
        self.rollback()

    def warn_if_rolled_back(self) -> None:
        """Django tells nobody of a rollback."""

    def upgrade(self) -> None:
        rows.create(self.connection, self._db.vendor, self._db.introspection.table_names)
