"""The step that inserts one row, and whose undo deletes it unless someone has built on it since."""

import hashlib
import inspect
import re
from collections.abc import Iterable, Mapping
from types import NoneType
from typing import Any, Generic, Protocol

from pydantic import BaseModel
from pydantic_core import to_json
from typing_extensions import TypeVar

from sagas.authoring.annotations import members
from sagas.authoring.options import StepOptions
from sagas.authoring.signatures import Parameter
from sagas.authoring.step import Step
from sagas.contrib.databases import DatabaseSteps
from sagas.core.context import Ctx, Rejected

Key = TypeVar("Key", default=Any)


class Inserted(BaseModel, Generic[Key]):
    """The row that a step has inserted."""

    id: Key
    """Its primary key. A key of several columns is a tuple."""
    digests: dict[str, str]
    """Of its columns, and of the rows that refer to it. The undo looks for changes by these."""


class Model(Protocol):
    """A model of an ORM. `db` is the session, or the alias of the database."""

    name: str
    key_name: str | None
    """The field that is its primary key, unless that has several."""

    def fields(self) -> Mapping[str, Parameter]: ...

    def insert(self, db: Any, values: dict[str, Any]) -> tuple[Any, Mapping[str, Any]]:
        """Return the row's primary key, and those `referrers` that were made along with it."""

    def lock(self, db: Any, key: Any) -> Any | None: ...

    def columns(self, row: Any) -> Mapping[str, Any]:
        """The row's values, less those that change at every save."""

    def referrers(self, db: Any, row: Any) -> Iterable[tuple[str, Any]]:
        """A name and the values of each row that the deletion would delete, change or orphan."""

    def delete(self, db: Any, row: Any) -> None: ...


def declare_insert(
    steps: DatabaseSteps, model: Model, name: str | None, options: StepOptions
) -> Step[..., Inserted]:
    fields, keyword = model.fields(), inspect.Parameter.KEYWORD_ONLY
    # With the key's type, a saga that passes it on wrongly is refused when it is defined.
    key_field = fields.get(model.key_name or "")
    kinds = members(key_field.annotation if key_field else Any)
    output: Any = Inserted.__class_getitem__(next(each for each in kinds if each is not NoneType))

    def insert(_ctx: Ctx, _db: Any = steps._handle, **values: Any) -> Any:
        key, companions = model.insert(_db, values)
        # Read back, since the database fills in and rounds values.
        row = model.lock(_db, key)
        parts = [*model.columns(row).items(), *companions.items()]
        key = getattr(row, model.key_name) if model.key_name else key
        return output(id=key, digests={part: _digest(value) for part, value in parts})

    def delete(ctx: Ctx, result: Inserted, _db: Any = steps._handle) -> None:
        if (row := model.lock(_db, result.id)) is None:
            return
        left, known = f"so {model.name} {result.id} is not deleted", result.digests
        for column, value in model.columns(row).items():
            # A column that has been added since has no digest.
            if known.get(column) not in (None, _digest(value)):
                raise Rejected(f"someone has changed its {column} since, {left}")
        for other, value in model.referrers(_db, row):
            if known.get(other) != _digest(value):
                raise Rejected(f"someone has since written {other}, which depends on it, {left}")
        model.delete(_db, row)

    *own, _ = inspect.signature(insert).parameters.values()
    own += [inspect.Parameter(n, keyword, default=field.default) for n, field in fields.items()]
    vars(insert)["__signature__"] = inspect.Signature(own)
    insert.__annotations__ |= {n: field.annotation for n, field in fields.items()}
    insert.__annotations__["return"] = delete.__annotations__["result"] = output
    insert.__doc__ = f"Insert one {model.name}."
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", model.name).lower()
    name = f"insert_{words.replace(' ', '_')}" if name is None else name
    options.setdefault("title", f"the new {words}")
    step: Step[..., Inserted] = steps.compensable(name, **options)(insert)
    step.undo()(delete)
    return step


def _digest(value: object) -> str:
    text = to_json(value, bytes_mode="base64", inf_nan_mode="strings", fallback=_plain)
    return hashlib.sha256(text).hexdigest()[:8]


def _plain(value: object) -> object:
    if isinstance(value, memoryview):
        return bytes(value)
    # The default text has the object's address, which differs at each reading.
    has_text = type(value).__repr__ is not object.__repr__
    return repr(value) if has_text else getattr(value, "__dict__", None)
