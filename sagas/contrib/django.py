"""Steps that write to your own database with Django's ORM, through the barrier."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Unpack
from uuid import UUID

from pydantic import Field

from sagas.authoring.options import StepOptions
from sagas.authoring.signatures import REQUIRED, Parameter
from sagas.authoring.step import Step
from sagas.contrib.databases import DatabaseSteps, Job, Opened
from sagas.contrib.inherited import once_after_fork
from sagas.contrib.options import ClientSource, ProviderOptions, needs_extra
from sagas.contrib.rows import Inserted, declare_insert
from sagas.core.errors import InvalidInput, InvalidPlan

with needs_extra("django"):
    from django.db import connections, models  # type: ignore[import-untyped]

__all__ = ["DjangoSteps", "Inserted"]

_WRITE = re.compile(r"\s*(INSERT|UPDATE|DELETE|MERGE)\b", re.IGNORECASE)
# The first that fits, so a subclass comes before its base.
_TYPES: list[tuple[Any, type]] = [
    ((models.CharField, models.TextField), str),
    (models.BooleanField, bool),
    (models.IntegerField, int),
    (models.FloatField, float),
    (models.DecimalField, Decimal),
    (models.DateTimeField, datetime),
    (models.DateField, date),
    (models.TimeField, time),
    (models.DurationField, timedelta),
    (models.UUIDField, UUID),
    (models.BinaryField, bytes),
]


class DjangoSteps(DatabaseSteps):
    """A catalogue whose steps write to your database once, however often they are called.

    Its decorators are those of `Catalogue`. Each function runs in one `atomic` block, with the
    barrier's record of its key. So the step and its undo are idempotent, and have probes.

    Args:
        using: The alias of a PostgreSQL or SQLite database in `DATABASES`, or a function of `ctx`
            or of nothing that returns one.
        **options: `prefix` ("db"), `queue`, `timeout` (30 s) and `approval`.

    Attributes:
        using: The default of a parameter that is to get the alias, as in `using: str = db.using`.
    """

    def __init__(
        self, using: ClientSource[str] = "default", **options: Unpack[ProviderOptions]
    ) -> None:
        super().__init__(options)
        self._source = self._provide(using, lambda given: isinstance(given, str), "an alias")
        self.using: Any = self._handle

    def insert(
        self, model: type, name: str | None = None, **options: Unpack[StepOptions]
    ) -> Step[..., Inserted]:
        """Declare a compensable step that inserts one row, and takes its fields as arguments.

        The undo deletes the row, unless someone has changed it or another row refers to it.

        Args:
            model: A model class. A foreign key is given by its id, as in `user_id`.
            name: The step's name, after the prefix. Default: such as "insert_user".
            **options: Those of `compensable`.
        """
        given: Any = model
        if not isinstance(model, models.base.ModelBase) or given._meta.abstract:
            raise InvalidPlan(f"insert takes a Django model that has a table, not {model!r:.80}.")
        return declare_insert(self, _Model(model), name, options)

    def _is_async(self, function_is_async: bool, label: str) -> bool:
        if function_is_async or self._source.is_async:
            raise InvalidPlan(f"{label} can't be async, since Django has no async transactions.")
        return False

    def _run(self, source: Any, job: Job) -> Any:
        db = connections[source]
        # A test may hold a transaction, or a whole database, in its connection.
        if not (db.in_atomic_block or (db.vendor == "sqlite" and db.is_in_memory_db())):
            # Closing the parent's connection would end its session too.
            once_after_fork(db, lambda: setattr(db, "connection", None))
            # As Django does before a request.
            db.close_if_unusable_or_obsolete()

        def refuse_write(execute: Any, sql: Any, params: Any, many: bool, context: Any) -> Any:
            if db.in_atomic_block and _WRITE.match(str(sql)):
                raise InvalidInput(
                    f"the step writes to the database {context['connection'].alias!r}, but its "
                    f"transaction is on {source!r}. Write with .using({source!r})."
                )
            return execute(sql, params, many, context)

        with ExitStack() as stack:
            for other in (each for each in connections.all() if each is not db):
                stack.enter_context(other.execute_wrapper(refuse_write))
            return job(Opened(db, source))


class _Model:
    def __init__(self, model: Any) -> None:
        self._model, self.name = model, model.__name__
        self.key_name = model._meta.pk.attname if model._meta.pk.concrete else None

    def fields(self) -> Mapping[str, Parameter]:
        found = {}
        for field in self._model._meta.concrete_fields:
            if field.generated or (field.auto_created and field.is_relation):
                continue
            kind: Any = next((kind for cls, kind in _TYPES if isinstance(field, cls)), Any)
            if field.null and field.has_default():
                # `None` is a value here, so it can't also stand for the default.
                default = Field(default_factory=field.get_default)
                found[field.attname] = Parameter(kind | None, default)
            elif field.null or field.blank or field.has_default() or field.has_db_default():
                found[field.attname] = Parameter(kind | None, None)
            else:
                found[field.attname] = Parameter(kind, REQUIRED)
        return found

    def insert(self, db: str, values: dict[str, Any]) -> tuple[Any, Mapping[str, Any]]:
        fields = self._model._meta.concrete_fields
        nullable = {each.attname for each in fields if each.null and each.has_default()}
        row = self._model(**{n: v for n, v in values.items() if v is not None or n in nullable})
        with _created_in(db) as created:
            # A parent model's row would otherwise be overwritten if it had the same key.
            row.save(using=db, force_insert=(models.Model,))
        # A signal's handler may also link an older row to this one, and that must outlive the undo.
        return row.pk, {
            _name(other): self.columns(other)
            for other in _dependants(row, db)
            if other._meta.auto_created or _identity(other) in created
        }

    def lock(self, db: str, key: Any) -> Any | None:
        return self._model._base_manager.using(db).select_for_update().filter(pk=key).first()

    def columns(self, row: Any) -> Mapping[str, Any]:
        return {
            field.attname: field.value_to_string(row)
            for field in row._meta.concrete_fields
            if not getattr(field, "auto_now", False)
        }

    def referrers(self, db: str, row: Any) -> Iterator[tuple[str, Any]]:
        return ((_name(other), self.columns(other)) for other in _dependants(row, db))

    def delete(self, db: str, row: Any) -> None:
        # Not `row.delete()`, which a model may have turned into something that keeps the row.
        self._model._base_manager.using(db).filter(pk=row.pk).delete()


def _name(row: Any) -> str:
    return f"{row._meta.label} {row.pk}"


def _identity(row: Any) -> tuple[type, Any]:
    return row._meta.concrete_model, row.pk


@contextmanager
def _created_in(db: str) -> Iterator[set[tuple[type, Any]]]:
    """Gathers the identity of each new row that is saved, and of its parent models' rows."""
    found: set[tuple[type, Any]] = set()

    def note(instance: Any, created: bool, using: str, **_: object) -> None:
        if created and using == db:
            for model in (instance._meta.concrete_model, *instance._meta.get_parent_list()):
                found.add((model, getattr(instance, model._meta.pk.attname)))

    models.signals.post_save.connect(note)
    try:
        yield found
    finally:
        models.signals.post_save.disconnect(note)


def _dependants(row: Any, db: str) -> Iterator[Any]:
    """The rows that refer to it, and theirs in turn."""
    seen, left = {_identity(row)}, [row]
    while left:
        for other in _referring_to(left.pop(), db):
            if _identity(other) not in seen:
                seen.add(_identity(other))
                left.append(other)
                yield other


def _referring_to(row: Any, db: str) -> Iterator[Any]:
    for field in row._meta.get_fields(include_hidden=True):
        if hasattr(field, "bulk_related_objects"):
            yield from field.bulk_related_objects([row], db)
        # Django's own deletion never looks at those, whose table may be in another database.
        elif isinstance(field, models.ManyToOneRel) and field.on_delete is not models.DO_NOTHING:
            others = field.related_model._base_manager.using(db)
            yield from others.filter(**{field.field.name: row})
