"""The barrier's table. Its primary key makes concurrent calls with one key take turns."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

from sagas.core.errors import Refused, StoreUnavailable

MAX_KEY_LENGTH = 255
VERSION = "1"
"""The newest migration, whose table is the one below."""


class Connection(Protocol):
    """A SQLAlchemy connection, or what stands for one on Django's."""

    def execute(self, statement: Any, parameters: Any = None, /) -> Any: ...


class CallState(StrEnum):
    OPEN = "open"
    """Only ever seen by the transaction that made the row."""
    LANDED = "landed"
    REJECTED = "rejected"
    BARRED = "barred"
    """A do that has not come, though its undo has."""
    FENCED = "fenced"
    """A call that has not come, though a probe has. It is open to later attempts."""


class _Table(SQLModel, registry=registry()):
    """Not `database.Table`, which would load Alembic into every service."""


class BarrierCall(_Table, table=True):
    __tablename__ = "sagas_barrier"

    key: str = Field(sa_column=sa.Column(sa.String(MAX_KEY_LENGTH), primary_key=True))
    state: str = Field(sa_column=sa.Column(sa.String(16), nullable=False))
    args_digest: str | None = Field(sa_column=sa.Column(sa.String(64)))
    do_key: str | None = Field(sa_column=sa.Column(sa.String(MAX_KEY_LENGTH)))
    outcome: str | None = Field(sa_column=sa.Column(sa.Text))
    """JSON: the output, or the rejection's message."""
    undone_by: str | None = Field(sa_column=sa.Column(sa.String(MAX_KEY_LENGTH)))
    fence: int | None = Field(sa_column=sa.Column(sa.Integer))
    """The last attempt of which a probe said that it had not landed."""
    changed_at: datetime = Field(
        sa_column=sa.Column(sa.DateTime(timezone=True), nullable=False, index=True)
    )


class BarrierRecord(NamedTuple):
    state: str
    args_digest: str | None
    do_key: str | None
    outcome: str | None
    undone_by: str | None
    fence: int | None


_CALLS = _Table.metadata.tables["sagas_barrier"]
_VERSIONS = sa.Table(
    "sagas_barrier_version",
    _Table.metadata,
    sa.Column("version_num", sa.String(32), primary_key=True),
)
# Text, since both databases read it alike and SQLAlchemy compiles its own upsert anew each time.
# DO NOTHING would neither lock the row nor return it. A row that is already open belongs to a
# block further up this very transaction, and gives nothing.
_TAKE = sa.text(
    "INSERT INTO sagas_barrier (key, state, changed_at) VALUES (:key, 'open', :now) "
    "ON CONFLICT (key) DO UPDATE "
    "SET state = CASE sagas_barrier.state WHEN 'fenced' THEN 'open' ELSE sagas_barrier.state END "
    "WHERE sagas_barrier.state <> 'open' "
    f"RETURNING {', '.join(BarrierRecord._fields)}"
).bindparams(sa.bindparam("now", type_=_CALLS.c.changed_at.type))
_WRITE = sa.update(_CALLS).where(_CALLS.c.key == sa.bindparam("taken"))


def upgrade(connection: sa.Connection) -> None:
    """Create or migrate the table. Services call this at each start, so it avoids Alembic."""
    if sa.inspect(connection).has_table(_VERSIONS.name):
        if connection.scalar(sa.select(_VERSIONS)) == VERSION:
            return
    elif connection.dialect.name == "sqlite":
        # PostgreSQL goes on to the migrations, whose lock makes rival services take turns.
        _Table.metadata.create_all(connection, checkfirst=False)
        connection.execute(sa.insert(_VERSIONS).values(version_num=VERSION))
        return
    from sagas.sql import migrations

    migrations.current(connection, "barrier")  # Refuses a newer schema by name.
    migrations.upgrade(connection, "barrier")


def create(connection: Connection, dialect: str, tables: Callable[[], Collection[str]]) -> None:
    """`upgrade` for a connection that Alembic can't use. It makes only the newest table."""
    from sagas.sql.migrations import LOCK

    if dialect == "postgresql":
        connection.execute(LOCK)
    if _VERSIONS.name in tables():
        found = [row[0] for row in connection.execute(sa.select(_VERSIONS)).all()]
        if found != [VERSION]:
            raise Refused(
                f"The barrier has schema version {', '.join(found):.80}, and this release uses "
                f"{VERSION}. Run `sagas migrate --barrier URL`, or upgrade celery-sagas."
            )
        return
    for table in (_CALLS, _VERSIONS):
        connection.execute(sa.schema.CreateTable(table))
        for index in table.indexes:
            connection.execute(sa.schema.CreateIndex(index))
    connection.execute(sa.insert(_VERSIONS).values(version_num=VERSION))


def take(connection: Connection, key: str) -> BarrierRecord:
    """Lock the key's row, or make it open. Waits for any transaction that has taken it.

    Above READ COMMITTED, PostgreSQL fails this rather than give a row that is out of date.
    """
    try:
        rows = connection.execute(_TAKE, {"key": key, "now": datetime.now(UTC)}).all()
    except Exception as error:
        # Both SQLAlchemy and Django raise their own error from the driver's.
        if _table_is_missing(error.__cause__):
            raise StoreUnavailable(
                "the barrier has no table in this database. Run `sagas migrate --barrier URL`, "
                "or call sagas.barrier.migrate at start-up."
            ) from error
        raise
    if not rows:
        raise RuntimeError(f"the key {key!r} is used inside its own barrier's block.")
    return BarrierRecord(*rows[0])


def _table_is_missing(error: BaseException | None) -> bool:
    code = getattr(error, "sqlstate", getattr(error, "pgcode", None))
    # pg8000 has the code only in its text, and SQLite has none.
    return code == "42P01" or "'42P01'" in str(error) or "no such table" in str(error)


def write(connection: Connection, key: str, **columns: Any) -> None:
    connection.execute(_WRITE, {"taken": key, "changed_at": datetime.now(UTC), **columns})


def delete(connection: Connection, before: datetime, standing: bool, limit: int) -> int:
    calls = _CALLS.c
    old = [calls.changed_at < before]
    if not standing:
        stands = (calls.state == CallState.LANDED.value) & calls.do_key.is_(None)
        old.append(~(stands & calls.undone_by.is_(None)))
    # A row that a call has taken is in use, and is left for the next time.
    batch = sa.select(calls.key).where(*old).limit(limit).with_for_update(skip_locked=True)
    return int(connection.execute(sa.delete(_CALLS).where(calls.key.in_(batch))).rowcount)
