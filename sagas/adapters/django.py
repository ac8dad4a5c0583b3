"""Lets the outbox and the barrier write inside Django's `transaction.atomic()`."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from importlib import import_module
from typing import Any

from sqlalchemy import ClauseElement
from sqlalchemy.dialects.postgresql.base import PGDialect
from sqlalchemy.dialects.sqlite.base import SQLiteDialect

from sagas.core.errors import InvalidInput

_DIALECTS: dict[str, Any] = {"postgresql": PGDialect, "sqlite": SQLiteDialect}


def connection_of(given: object) -> Any | None:
    """This thread's own connection, if `given` is one or stands for one."""
    db = import_module("django.db")
    if given is db.connection:
        return db.connections[db.DEFAULT_DB_ALIAS]
    wrapper = import_module("django.db.backends.base.base").BaseDatabaseWrapper
    return given if isinstance(given, wrapper) else None


def compiled_for(
    vendor: str, statement: ClauseElement, parameters: Mapping[str, Any] | None = None
) -> tuple[str, list[Any]]:
    """A SQLAlchemy statement and its values, as Django's cursor takes them."""
    dialect = _DIALECTS[vendor](paramstyle="format")
    keys: dict[str, Any] = {"column_keys": list(parameters)} if parameters else {}
    compiled: Any = statement.compile(dialect=dialect, **keys)
    given = compiled.construct_params(parameters) or {}
    values = [given[name] for name in getattr(compiled, "positiontup", ())]
    if vendor == "sqlite":
        # SQLite compares times as text, so they are written as SQLAlchemy writes them.
        values = [f"{v:%Y-%m-%d %H:%M:%S.%f}" if isinstance(v, datetime) else v for v in values]
    return str(compiled), values


class DjangoTransaction:
    def __init__(self, connection: Any) -> None:
        if not connection.in_atomic_block:
            raise InvalidInput(
                f"Django's connection {connection.alias!r} is in no transaction. "
                "Call start_on_commit inside transaction.atomic(), or call start."
            )
        self._connection = connection
        self._hint: Callable[[], None] | None = None
        self.dialect: str = connection.vendor

    def execute(self, statement: Any) -> Sequence[Sequence[Any]]:
        with self._connection.cursor() as cursor:
            cursor.execute(*compiled_for(self.dialect, statement))
            return list(cursor.fetchall())

    def is_open(self) -> bool:
        # Django forgets a callback when its transaction ends, or its savepoint is rolled back.
        return any(entry[1] is self._hint for entry in list(self._connection.run_on_commit))

    def on_commit(self, hint: Callable[[], None]) -> None:
        self._hint = hint
        self._connection.on_commit(hint)
