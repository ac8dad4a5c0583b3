"""Steps that write to your own database with SQLAlchemy or SQLModel, through the barrier."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from keyword import iskeyword
from typing import Any, Unpack

import sqlalchemy as sa
from sqlalchemy import event
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, async_sessionmaker
from sqlalchemy.orm import MANYTOONE, Mapper, Session, sessionmaker, with_parent
from sqlalchemy.orm.attributes import set_committed_value
from sqlalchemy.util import await_only

from sagas.authoring.options import StepOptions
from sagas.authoring.signatures import REQUIRED, Parameter
from sagas.authoring.step import Step
from sagas.contrib.databases import DatabaseSteps, Job, Opened
from sagas.contrib.inherited import once_after_fork
from sagas.contrib.options import ClientSource, ProviderOptions
from sagas.contrib.rows import Inserted, declare_insert
from sagas.core.errors import InvalidInput, InvalidPlan

__all__ = ["Inserted", "SqlAlchemySteps"]

_Database = sa.Engine | AsyncEngine | sessionmaker[Any] | async_sessionmaker[Any]
_USUAL = ("builtins", "datetime", "decimal", "uuid")
_PLAIN, _ASYNC = (sa.Engine, sessionmaker), (AsyncEngine, async_sessionmaker)


class SqlAlchemySteps(DatabaseSteps):
    """A catalogue whose steps write to your database once, however often they are called.

    Its decorators are those of `Catalogue`. Each function runs in one transaction, with the
    barrier's record of its key. So the step and its undo are idempotent, and have probes.

    Args:
        database: An engine or a sessionmaker, plain or async, on PostgreSQL or SQLite. Or a
            function of `ctx` or of nothing that returns one.
        **options: `prefix` ("db"), `queue`, `timeout` (30 s) and `approval`.

    Attributes:
        session: The default of the parameter that is to get the session, as in
            `session: Session = db.session`. Don't commit it.
    """

    def __init__(
        self, database: ClientSource[_Database], **options: Unpack[ProviderOptions]
    ) -> None:
        super().__init__(options)
        self._source = self._provide(
            database,
            lambda given: isinstance(given, _PLAIN + _ASYNC),
            "an engine or a sessionmaker",
        )
        self._database = database
        self.session: Any = self._handle

    def insert(
        self, model: type, name: str | None = None, **options: Unpack[StepOptions]
    ) -> Step[..., Inserted]:
        """Declare a compensable step that inserts one row, and takes its columns as arguments.

        The undo deletes the row, unless someone has changed it or another row refers to it.

        Args:
            model: A mapped class.
            name: The step's name, after the prefix. Default: such as "insert_user".
            **options: Those of `compensable`.
        """
        mapper: object = sa.inspect(model, raiseerr=False) if isinstance(model, type) else None
        if not isinstance(mapper, Mapper):
            raise InvalidPlan(f"insert takes a class that is mapped to a table, not {model!r:.80}.")
        return declare_insert(self, _Model(mapper), name, options)

    def _is_async(self, function_is_async: bool, label: str) -> bool:
        if function_is_async and isinstance(self._database, _PLAIN):
            raise InvalidPlan(f"{label} is async, so SqlAlchemySteps needs an async engine.")
        return function_is_async or self._source.is_async or isinstance(self._database, _ASYNC)

    def _run(self, source: Any, job: Job) -> Any:
        if not isinstance(source, _PLAIN):
            raise _wrong_kind(source, "a plain")
        with Session(source) if isinstance(source, sa.Engine) else source() as session:
            _prepare(session)
            return job(Opened(session, session))

    async def _run_async(self, source: Any, job: Job) -> Any:
        if not isinstance(source, _ASYNC):
            raise _wrong_kind(source, "an async")
        async with AsyncSession(source) if isinstance(source, AsyncEngine) else source() as session:
            plain = session.sync_session

            def call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
                if not inspect.iscoroutinefunction(function):
                    return function(*args, **kwargs)
                kwargs = {name: session if v is plain else v for name, v in kwargs.items()}
                return await_only(function(*args, **kwargs))

            _prepare(plain)
            return await session.run_sync(lambda _: job(Opened(plain, plain, call)))


def _wrong_kind(source: object, kind: str) -> InvalidInput:
    return InvalidInput(
        f"the function given to SqlAlchemySteps returned this {type(source).__name__}, and the "
        f"step needs {kind} engine or sessionmaker. Make the function async if the engine is."
    )


def _prepare(session: Session) -> None:
    engine = session.get_bind().engine
    # These pools are for SQLite in memory, whose connection is the database.
    if not isinstance(engine.pool, sa.StaticPool | sa.SingletonThreadPool):
        once_after_fork(engine, lambda: engine.dispose(close=False))

    @event.listens_for(session, "after_begin")
    def refuse_another(_session: object, _transaction: object, connection: sa.Connection) -> None:
        if connection.engine.pool is not engine.pool:
            raise InvalidInput(
                "the session uses a second engine, whose writes the barrier could not record. "
                "Give each database a step of its own."
            )


class _Model:
    def __init__(self, mapper: Mapper[Any]) -> None:
        self._mapper, self.name = mapper, mapper.class_.__name__
        # Not `column_attrs`, which needs every class that a relationship names to be defined.
        self._columns = {
            name: column for name, column in mapper.columns.items() if isinstance(column, sa.Column)
        }
        keys = [name for name, column in self._columns.items() if column.primary_key]
        self.key_name = keys[0] if len(keys) == len(mapper.primary_key) == 1 else None

    def fields(self) -> Mapping[str, Parameter]:
        found = {}
        for name, column in self._columns.items():
            if name.isidentifier() and not iskeyword(name) and column.computed is None:
                kind = _python_type(column.type)
                optional = self._is_optional(column)
                found[name] = (
                    Parameter(kind | None, None) if optional else Parameter(kind, REQUIRED)
                )
        return found

    def _is_optional(self, column: sa.Column[Any]) -> bool:
        filled = (self._mapper.polymorphic_on, self._mapper.version_id_col)
        return bool(
            column.nullable
            or column.primary_key
            or column.default is not None
            or column.server_default is not None
            or any(column is each for each in filled)
        )

    def insert(self, db: Session, values: dict[str, Any]) -> tuple[Any, Mapping[str, Any]]:
        row = self._mapper.class_(**{name: v for name, v in values.items() if v is not None})
        db.add(row)
        db.flush()
        key = tuple(self._mapper.primary_key_from_instance(row))
        db.expire(row)
        # No referrers: a foreign key often has no index, so looking would scan a table each time.
        return key if len(key) > 1 else key[0], {}

    def lock(self, db: Session, key: Any) -> Any | None:
        # `of`, since PostgreSQL can't lock the outer join of an eager relationship.
        return db.get(
            self._mapper, key, with_for_update={"of": self._mapper.base_mapper.local_table}
        )

    def columns(self, row: Any) -> Mapping[str, Any]:
        return {
            name: getattr(row, name)
            for name, column in self._columns.items()
            if column.onupdate is None
            and column.server_onupdate is None
            and column is not self._mapper.version_id_col
        }

    def referrers(self, db: Session, row: Any) -> Iterator[tuple[str, Any]]:
        mapper: Any = self._mapper
        own = {
            column: getattr(row, attribute.key)
            for attribute in mapper.column_attrs
            for column in attribute.columns
        }
        keys = [
            key
            for table in mapper.tables[0].metadata.tables.values()
            for key in table.foreign_key_constraints
            # With joined inheritance, one of the row's own tables refers to another.
            if not (table in mapper.tables and set(key.columns) == set(table.primary_key))
        ]
        for key in keys:
            with suppress(sa.exc.NoReferenceError):
                if all(own.get(each.column) is not None for each in key.elements):
                    match = [each.parent == own[each.column] for each in key.elements]
                    if db.scalar(sa.select(sa.exists().where(*match))):
                        yield f"a row of {key.table.name}", None
        # A relationship needs no foreign key, and the session would delete or unlink its rows.
        for link in mapper.relationships:
            if link.direction is not MANYTOONE and not link.viewonly:
                related = sa.select(link.entity).where(with_parent(row, link.class_attribute))
                if db.scalar(sa.select(related.exists())):
                    yield f"a row of {link.mapper.class_.__name__}", None

    def delete(self, db: Session, row: Any) -> None:
        # A cascade would also delete the rows that this one refers to, which the step did not make.
        for link in self._mapper.relationships:
            if link.direction is MANYTOONE and link.cascade.delete:
                set_committed_value(row, link.key, None)
        db.delete(row)


def _python_type(kind: Any) -> Any:
    """What the column takes. `Any` is JSON data, and the usual types such as `UUID`."""
    if isinstance(kind, sa.TypeDecorator | sa.JSON | sa.ARRAY):
        return Any
    with suppress(NotImplementedError):
        found = kind.python_type
        if isinstance(kind, sa.Enum) or (found.__module__ in _USUAL and found is not object):
            return found
    return Any
