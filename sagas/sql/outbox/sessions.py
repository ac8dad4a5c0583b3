"""An application's SQLAlchemy or SQLModel session or connection, as a transaction."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, ref

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session
from sqlalchemy.orm import Session, scoped_session

from sagas.core.errors import InvalidInput

T = TypeVar("T")

SYNC = (Session, scoped_session, sa.Connection)
ASYNC = (AsyncSession, async_scoped_session, AsyncConnection)

_callbacks: WeakKeyDictionary[sa.Connection, list[Callable[[], None]]] = WeakKeyDictionary()


class SessionTransaction:
    def __init__(self, given: Session | scoped_session[Any] | sa.Connection) -> None:
        try:
            connection = given if isinstance(given, sa.Connection) else given.connection()
        except sa.exc.UnboundExecutionError:
            raise InvalidInput(
                "the session has no one database. Give the connection instead: "
                'session.connection(bind_arguments={"mapper": YourModel}).'
            ) from None
        if _commits_at_once(connection):
            raise InvalidInput(
                "the connection is in autocommit, so there is no transaction to start with. "
                "Use one that has transactions, or call start."
            )
        self.dialect = connection.dialect.name
        # Weakly, so that a run's handle keeps no forgotten connection from its pool.
        self._root = ref(connection.get_transaction() or connection.begin())
        self._connection = ref(connection)

    def execute(self, statement: Any) -> Sequence[Sequence[Any]]:
        connection = self._connection()
        assert connection
        return connection.execute(statement).all()

    def is_open(self) -> bool:
        root = self._root()
        return root is not None and root.is_active

    def on_commit(self, callback: Callable[[], None]) -> None:
        connection = self._connection()
        assert connection
        if connection not in _callbacks:
            sa.event.listen(connection, "commit", _committing)
            sa.event.listen(connection, "rollback", lambda ended: _callbacks[ended].clear())
        # One is enough, however many runs the transaction starts; keepers see to the rest.
        _callbacks[connection] = [callback]


async def run_sync(
    given: AsyncSession | async_scoped_session[Any] | AsyncConnection, work: Callable[[Any], T]
) -> T:
    return await (given() if isinstance(given, async_scoped_session) else given).run_sync(work)


def _committing(connection: sa.Connection) -> None:
    while _callbacks[connection]:
        _callbacks[connection].pop()()


def _commits_at_once(connection: sa.Connection) -> bool:
    if connection.dialect.name != "sqlite":
        return getattr(connection.connection.dbapi_connection, "autocommit", False) is True
    # For working savepoints, applications turn the driver's transactions off and begin their own.
    if not connection.in_transaction():
        connection.begin()
    driver: Any = connection.connection.driver_connection
    manual = driver.isolation_level is None or getattr(driver, "autocommit", None) is True
    return manual and not driver.in_transaction
