"""Connects to a SQL database, checks its schema, and opens transactions on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.orm import registry
from sqlmodel import Session, SQLModel

from sagas.core.errors import InvalidInput, StoreUnavailable
from sagas.engine.forks import PerProcess
from sagas.sql import migrations
from sagas.sql.migrations import Part
from sagas.sql.urls import parse_url, without_secrets

_PATIENCE_SECONDS = 5


class Table(SQLModel, registry=registry()):
    """Its own registry keeps these tables out of the application's `SQLModel.metadata`."""


class DatabaseUnavailable(StoreUnavailable):
    """SQL did not answer, or has not been migrated."""


class Migration(NamedTuple):
    before: str | None
    after: str


class Database:
    """The database of the archive, the outbox or the barrier. It connects on first use.

    No lock, setting or prepared statement outlives a transaction, since a pooler such as PgBouncer
    may give the next one another session.
    """

    def __init__(self, url: str | sa.URL, part: Part) -> None:
        self.url, self.part = parse_url(url, part), part
        self.address = without_secrets(self.url)
        # A forked process must not share its parent's connections.
        self._engine = PerProcess(self._connect)
        self._checked = False

    @property
    def is_sqlite(self) -> bool:
        return self.url.drivername == "sqlite"

    @property
    def engine(self) -> sa.Engine:
        return self._engine.get()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Session]:
        """Commits unless the block raises. Reads see one instant, and SQLite's writers queue."""
        with self._begin(write) as connection, Session(connection, expire_on_commit=False) as tx:
            if not self._checked:
                if problem := migrations.problem(connection, self.part):
                    raise DatabaseUnavailable(f"the {self.part} at {self.address} {problem}")
                self._checked = True
            yield tx
            tx.flush()

    def migrate(self) -> Migration:
        with self._begin(write=True) as connection:
            before = migrations.upgrade(connection, self.part)
        return Migration(before, migrations.newest(self.part))

    def version(self) -> str | None:
        with self._begin(write=False) as connection:
            return migrations.current(connection, self.part)

    def close(self) -> None:
        if engine := self._engine.pop():
            engine.dispose()

    @contextmanager
    def _begin(self, write: bool) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                if not self.is_sqlite:
                    # Whatever the server's default, a writer that waited for a lock reads afresh.
                    level = "READ COMMITTED" if write else "REPEATABLE READ"
                    connection.execution_options(isolation_level=level)
                with connection.begin():
                    if self.is_sqlite:
                        # The driver would begin only at the first write, and never for DDL.
                        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield connection
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).strip().split("\n")[0].rstrip(".")
            if "unsupported startup parameter" in cause:
                cause += ". Take it out of the URL, and set it with ALTER ROLE"
            raise DatabaseUnavailable(
                f"the {self.part} at {self.address} is unavailable: {cause}."
            ) from error

    def _connect(self) -> sa.Engine:
        defaults: dict[str, Any] = {"timeout": _PATIENCE_SECONDS}
        if not self.is_sqlite:
            defaults = {"connect_timeout": _PATIENCE_SECONDS, "tcp_user_timeout": 30_000}
        if self.url.get_driver_name() == "psycopg":
            defaults["prepare_threshold"] = None
        options = {name: value for name, value in defaults.items() if name not in self.url.query}
        try:
            return sa.create_engine(
                self.url, connect_args=options, pool_pre_ping=True, hide_parameters=True
            )
        except ImportError as error:
            two = self.url.get_driver_name() == "psycopg2"
            package = "psycopg2-binary" if two else '"celery-sagas[postgres]"'
            raise InvalidInput(
                f"the {self.part} needs a driver ({error}): pip install {package}."
            ) from None
