"""Writing a start inside the application's own transaction.

No statement here fails on a taken key or a missing table, since on PostgreSQL a failure would end
the whole transaction.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlmodel import col

from sagas.core.errors import Conflict, InvalidInput
from sagas.core.secrets import same_start
from sagas.sql.database import Database
from sagas.sql.outbox.table import Row

# A URL can't tell, since one server has many names. Nor can an id in a table, which a copy shares.
_WHICH_TABLE = sa.text(
    "SELECT current_database(), CAST(CAST(to_regclass('sagas_outbox') AS oid) AS text),"
    " CAST(extract(epoch FROM pg_postmaster_start_time()) AS text)"
)
_WHICH_FILE = sa.text("PRAGMA database_list")


class Transaction(Protocol):
    """The application's, whichever library it belongs to."""

    @property
    def dialect(self) -> str: ...

    def execute(self, statement: Any) -> Sequence[Sequence[Any]]: ...

    def is_open(self) -> bool: ...

    def on_commit(self, hint: Callable[[], None]) -> None:
        """It may be called just before the commit, or never."""


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._place: tuple[Any, ...] | None = None

    def prepare(self) -> None:
        """The first time, check the schema and learn where it is, on a connection of our own."""
        if self._place is None:
            self._locate()

    def write(self, tx: Transaction, values: Mapping[str, Any]) -> None:
        self._require_same_database(tx)
        key, insert = values["key"], sqlite.insert if tx.dialect == "sqlite" else postgresql.insert
        add = insert(Row).values(**values).on_conflict_do_nothing().returning(col(Row.id))
        holder = sa.select(col(Row.fingerprint), col(Row.rival_fingerprint)).where(
            col(Row.namespace) == values["namespace"], col(Row.key) == key
        )
        # The row that was in the way may be relayed before it is read. Then the key is free.
        while not tx.execute(add):
            for own, rival in tx.execute(holder):
                if same_start(rival or own, values["fingerprint"]):
                    return
                raise Conflict(
                    f"the key {key!r} is taken by another saga or input. "
                    "Use a new key for a new run."
                )

    def _locate(self) -> tuple[Any, ...]:
        with self._database.transaction() as own:
            which = _WHICH_FILE if self._database.is_sqlite else _WHICH_TABLE
            self._place = tuple(own.connection().execute(which).all()[0])
        return self._place

    def _require_same_database(self, tx: Transaction) -> None:
        self.prepare()
        assert self._place
        if tx.dialect != self._database.url.get_backend_name():
            theirs = f"a {tx.dialect} database"
        elif self._database.is_sqlite:
            file = tx.execute(_WHICH_FILE)[0][2]
            if file and os.path.realpath(file) == os.path.realpath(self._place[2]):
                return
            theirs = file or "a database in memory"
        else:
            place = tuple(tx.execute(_WHICH_TABLE)[0])
            # The server may have restarted since we last asked.
            if place == self._place or place == self._locate():
                return
            theirs = f"another database, schema or server (database {place[0]!r})"
        raise InvalidInput(
            f"the transaction is on {theirs}, but keepers read the outbox at "
            f"{self._database.address}, so the run would never start. "
            "Give outbox= the application's own database."
        )
