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

Db = Session | sa.Connection
Savepoint = SessionTransaction | sa.NestedTransaction

ENDED_EARLY = (
    "the transaction can't be committed or rolled back inside the barrier's block, since the "
    "effect and its record must be committed together. Commit after it, or pass commit=True."
)

_log = logging.getLogger("sagas")
_holding_rejections: WeakSet[sa.RootTransaction] = WeakSet()


def resolve(db: object, if_async: str) -> Db:
    if isinstance(db, scoped_session):
        db = db()
    if isinstance(db, Db):
        return db
    hint = f" With an async one, use `{if_async}`." if hasattr(db, "run_sync") else ""
    raise InvalidInput(
        f"the barrier takes a SQLAlchemy Session or Connection, not {type(db).__name__}.{hint}"
    )


def connection_of(db: Db) -> sa.Connection:
    return db.connection() if isinstance(db, Session) else db


def join(db: Db) -> sa.Connection:
    """Return the connection of `db`, once the database itself has begun a transaction on it."""
    connection = connection_of(db)
    dialect = connection.dialect.name
    if dialect not in ("postgresql", "sqlite"):
        raise InvalidInput(f"the barrier takes PostgreSQL or SQLite, not {dialect!r}.")
    if not connection.in_transaction():
        connection.begin()
    pooled = connection.connection
    driver: Any = pooled.driver_connection
    if dialect == "sqlite" and driver.in_transaction:
        return connection
    if getattr(pooled.dbapi_connection, "autocommit", None) is True or (
        dialect == "sqlite" and driver.isolation_level is None
    ):
        raise InvalidInput("the barrier needs a transaction, and this connection autocommits.")
    if dialect == "sqlite":
        # The driver begins only at a write. Releasing a savepoint made before that would commit.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    return connection


def savepoint(db: Db) -> Savepoint:
    made = db.begin_nested()
    # A session sends SAVEPOINT only once it is asked for its connection.
    connection_of(db)
    return made


@contextmanager
def no_commit(db: Db, block: Savepoint) -> Iterator[None]:
    """Make a commit raise while the barrier's block is running."""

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


def warn_if_rolled_back(connection: sa.Connection) -> None:
    """Log a warning if the transaction that holds a rejection's record is later rolled back."""
    if transaction := connection.get_transaction():
        _holding_rejections.add(transaction)
    if _warn not in connection.dispatch.rollback:
        event.listen(connection, "rollback", _warn)


def _warn(connection: sa.Connection) -> None:
    if connection.get_transaction() in _holding_rejections:
        _log.warning(
            "A rejection was rolled back with its transaction, so the barrier won't replay it. "
            "Catch Rejected and commit, or pass commit=True."
        )
