"""Gives equal inputs one canonical form, so that a start key can tell a repeat from a conflict."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from types import NoneType
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from sagas.authoring.annotations import SECRET_TYPES, classes_in, union_members_in
from sagas.authoring.values.contents import as_collection
from sagas.authoring.values.equality import class_of, record_fields
from sagas.core.secrets import MASK

_EPOCH = datetime.fromtimestamp(0, UTC)
_PLAIN = frozenset((str, int, float, bool, NoneType, list, dict))


def unambiguous_classes(annotation: Any) -> set[type]:
    """The classes that are in no union. Their names are left out, so they may be renamed."""
    union_members = union_members_in(annotation)
    return {cls for cls in classes_in(annotation) if cls not in union_members}


@dataclasses.dataclass
class CanonicalForm:
    """Writes 180 and 180.00 alike, and so too a set in any order and a time in any zone."""

    certain: set[type] | None = None
    """If given, a value of any other class is labelled with the name of its class."""
    whole: bool = False
    """Every field, and not only those that were set."""

    def of(self, value: Any, *, reveal: bool = False) -> Any:
        """Raises `ValueError` for a foreign type."""
        return self.labelled(value, self._content(value, reveal))

    def labelled(self, value: Any, content: Any) -> Any:
        cls = class_of(value)
        if self.certain is None or cls in self.certain or cls in _PLAIN:
            return content
        return {"class": cls.__name__, "content": content}

    def _content(self, value: Any, reveal: bool) -> Any:
        if isinstance(value, SECRET_TYPES):
            return self.of(value.get_secret_value()) if reveal else MASK
        inside = as_collection(value)
        if isinstance(value, BaseModel):
            every = self.whole or (self.certain is not None and _is_stored_row(value))
            inside = record_fields(value) if every else dict(_given(value))
        elif dataclasses.is_dataclass(value) and isinstance(inside, Mapping) and not self.whole:
            # A dataclass can't say which fields were set, so those at their default are left out.
            defaults = {field.name: field.default for field in dataclasses.fields(value)}
            inside = {name: item for name, item in inside.items() if item != defaults[name]}
        if isinstance(inside, Mapping):
            return {
                json.dumps(self.of(name)): self.of(item, reveal=reveal)
                for name, item in inside.items()
            }
        if inside is None:
            return int(value) if self.whole and _is_integral(value) else _leaf(value)
        items = [self.of(item, reveal=reveal) for item in inside]
        if isinstance(inside, set | frozenset):
            return sorted(json.dumps(item, sort_keys=True) for item in items)
        return items


def _is_stored_row(model: BaseModel) -> bool:
    """SQLAlchemy fills in a SQLModel row's fields without marking them as set."""
    return getattr(vars(model).get("_sa_instance_state"), "has_identity", False)


def _is_integral(value: object) -> bool:
    return isinstance(value, float) and value.is_integer()


def _leaf(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Decimal) and value.is_finite():
        sign, digits, exponent = value.as_tuple()
        significant = "".join(map(str, digits)).rstrip("0")
        scale = int(exponent) + len(digits) - len(significant)
        return f"{'-' * sign}{significant}e{scale}" if significant else "0"
    if isinstance(value, datetime) and value.utcoffset() is not None:
        value = value - _EPOCH
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return to_jsonable_python(value)


def _given(model: BaseModel) -> Iterator[tuple[str, Any]]:
    """The fields that were set, and those whose default was then changed in place."""
    for name, value in BaseModel.__iter__(model):
        field = type(model).model_fields.get(name)
        if field is None or name in model.model_fields_set:
            yield name, value
        elif as_collection(value) is None:
            continue
        elif field.default_factory is None:
            if value != field.default:
                yield name, value
        # A function may give another value each time, as with a new id, but a class starts empty.
        elif isinstance(field.default_factory, type) and CanonicalForm().of(value):
            yield name, value
