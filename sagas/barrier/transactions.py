"""Joins the service's own SQLAlchemy transaction, whether a session or a connection holds it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import sqlalchemy as sa
from sqlalchemy import event
from sqlalchemy.orm import Session, SessionTransaction, scoped_session

from sagas.core.errors import InvalidInput
from sagas.sql import barrier as rows

Db = Session | sa.Connection
Savepoint = SessionTransaction | sa.NestedTransaction

ENDED_EARLY = (
    "the transaction can't be committed or rolled back inside the barrier's block, since the "
    "effect and its record must be committed together. Commit after it, or pass commit=True."
)

_log = logging.getLogger("sagas")
_holding_rejections: WeakSet[sa.RootTransaction] = WeakSet()


class SqlAlchemyWork:
    """The `Work` of a session or a connection."""

    connection: sa.Connection

    def __init__(self, db: object, if_async: str) -> None:
        if isinstance(db, scoped_session):
            db = db()
        if not isinstance(db, Db):
            hint = f" With an async one, use `{if_async}`." if hasattr(db, "run_sync") else ""
            raise InvalidInput(
                "the barrier takes a Django connection, or a SQLAlchemy Session or Connection, "
                f"not {type(db).__name__}.{hint}"
            )
        self._db = db

    def join(self) -> None:
        self.connection = _connection_of(self._db)
        _begin(self.connection)
        self._root = self._db.get_transaction()

    def savepoint(self) -> Savepoint:
        made = self._db.begin_nested()
        # A session sends SAVEPOINT only once it is asked for its connection.
        _connection_of(self._db)
        return made

    @contextmanager
    def no_commit(self, block: Savepoint) -> Iterator[None]:
        db = self._db

        def refuse(_: object) -> None:
            if isinstance(db, sa.Connection):
                # SQLAlchemy sends no rollback after a failed commit, so the next would keep it all.
                db.connection.rollback()
            elif db.get_nested_transaction() not in (block, None):
                return  # One of the block's own savepoints.
            raise RuntimeError(ENDED_EARLY)

        name = "before_commit" if isinstance(db, Session) else "commit"
        event.listen(db, name, refuse)
        try:
            yield
        finally:
            event.remove(db, name, refuse)

    def has_ended(self) -> bool:
        root = self._root
        return self._db.get_transaction() is not root or not (root and root.is_active)

    def flush(self) -> None:
        if isinstance(self._db, Session):
            self._db.flush()

    def commit(self) -> None:
        self._db.commit()

    def rollback(self) -> None:
        self._db.rollback()

    def rollback_to(self, outer: Savepoint) -> None:
        while (newest := self._db.get_nested_transaction()) is not None:
            newest.rollback()
            if newest is outer:
                break

    def warn_if_rolled_back(self) -> None:
        """Log a warning if the transaction that holds a rejection's record is later rolled back."""
        if transaction := self.connection.get_transaction():
            _holding_rejections.add(transaction)
        if _warn not in self.connection.dispatch.rollback:
            event.listen(self.connection, "rollback", _warn)

    def upgrade(self) -> None:
        rows.upgrade(self.connection)


def _connection_of(db: Db) -> sa.Connection:
    return db.connection() if isinstance(db, Session) else db


def _begin(connection: sa.Connection) -> None:
    """Have the database itself begin a transaction, unless it has."""
    dialect = connection.dialect.name
    if dialect not in ("postgresql", "sqlite"):
        raise InvalidInput(f"the barrier takes PostgreSQL or SQLite, not {dialect!r}.")
    if not connection.in_transaction():
        connection.begin()
    pooled = connection.connection
    driver: Any = pooled.driver_connection
    if dialect == "sqlite" and driver.in_transaction:
        return
    if getattr(pooled.dbapi_connection, "autocommit", None) is True or (
        dialect == "sqlite" and driver.isolation_level is None
    ):
        raise InvalidInput("the barrier needs a transaction, and this connection autocommits.")
    if dialect == "sqlite":
        # The driver begins only at a write. Releasing a savepoint made before that would commit.
        connection.exec_driver_sql("BEGIN IMMEDIATE")


def _warn(connection: sa.Connection) -> None:
    if connection.get_transaction() in _holding_rejections:
        _log.warning(
            "A rejection was rolled back with its transaction, so the barrier won't replay it. "
            "Catch Rejected and commit, or pass commit=True."
        )
