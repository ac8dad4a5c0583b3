"""Telling whether a call would repeat an earlier one's effect."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import MISSING, fields, is_dataclass
from functools import reduce
from typing import Any, NamedTuple

import msgspec
from pydantic import BaseModel

from sagas.authoring.definition import Definition
from sagas.core.errors import InvalidInput
from sagas.core.notes import plain

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_MADE_AFRESH = object()


class CallArgs(NamedTuple):
    stored: bytes
    given: Mapping[str, Any]
    """As the model wrote them."""


class _Shape(NamedTuple):
    """The fields of a TypedDict or a NamedTuple, whose values don't say which have factories."""

    names: frozenset[str]
    made: Mapping[str, object]
    """Each field that has a factory, and its alias."""


def is_same(
    definition: Definition, recorded: bytes, args: CallArgs, paths: tuple[str, ...]
) -> bool:
    """Compare two calls at these paths, or in all their arguments.

    It is by value, since a model that is run again may write 10 as "10.0", or spell out a default.
    """
    old, new = _split(recorded), _split(args.stored)
    places = paths or definition.parameters
    return all(_is_same_at(definition, old, new, args.given, each) for each in places)


def _is_same_at(
    definition: Definition,
    old: Mapping[str, msgspec.Raw],
    new: Mapping[str, msgspec.Raw],
    given: Mapping[str, Any],
    path: str,
) -> bool:
    name, *parts = path.split(".")
    if old.get(name) == new.get(name):
        return True
    try:
        values = [_value(definition, name, each.get(name)) for each in (old, new)]
    except InvalidInput:
        # The step's types have changed since, so only the JSON is left to go by.
        values = [plain(msgspec.json.decode(each.get(name, b"null"))) for each in (old, new)]
    first, second = (_at(each, parts) for each in values)
    shapes = [*_shapes(definition.codecs[name].core_schema())]
    return _alike(first, second, reduce(_part, (name, *parts), given), shapes)


def _shapes(schema: Any) -> Iterator[_Shape]:
    if isinstance(schema, list | tuple):
        for each in schema:
            yield from _shapes(each)
    elif isinstance(schema, dict):
        if schema.get("type") in ("typed-dict", "named-tuple", "arguments"):
            listed = schema.get("fields") or schema.get("arguments_schema") or {}
            named = listed if isinstance(listed, dict) else {each["name"]: each for each in listed}
            made = {
                name: each.get("validation_alias") or each.get("alias") or name
                for name, each in named.items()
                if "default_factory" in each["schema"]
            }
            yield _Shape(frozenset(named), made)
        yield from _shapes([*schema.values()])


def _value(definition: Definition, name: str, text: msgspec.Raw | None) -> Any:
    if text is not None:
        return definition.codecs[name].from_json(bytes(text))
    if getattr(definition.parameters[name].default, "default_factory", None):
        # An empty list is the same each time. A new id is not, and so tells no calls apart.
        made = definition.default(name)
        return made if made == definition.default(name) else _MADE_AFRESH
    return definition.default(name)


def _at(value: Any, parts: list[str]) -> Any:
    for part in parts:
        value = value.get(part) if isinstance(value, Mapping) else getattr(value, part, None)
    return value


def _alike(old: Any, new: Any, given: Any, shapes: list[_Shape]) -> bool:
    """`==`, but for the ids and times that a factory makes. `given` is `new` as it was written."""
    if isinstance(new, BaseModel) and type(old) is type(new):
        made = {name for name, field in type(new).model_fields.items() if field.default_factory}
        return _alike_but(
            made - old.model_fields_set - new.model_fields_set, old, new, given, shapes
        )
    if is_dataclass(new) and type(old) is type(new):
        return _alike_but(_left_to_factories(new, given), old, new, given, shapes)
    if isinstance(new, tuple) and hasattr(new, "_fields") and type(old) is type(new):
        old, new = (dict(zip(new._fields, each, strict=True)) for each in (old, new))
        given = dict(zip(new, given, strict=False)) if isinstance(given, list | tuple) else given
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        ignored = _left_out(new, given, shapes)
        return old.keys() == new.keys() and all(
            name in ignored or _alike(old[name], each, _part(given, name), shapes)
            for name, each in new.items()
        )
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(
            _alike(old[at], each, _part(given, at), shapes) for at, each in enumerate(new)
        )
    return bool(old == new)


def _alike_but(ignored: set[str], old: Any, new: Any, given: Any, shapes: list[_Shape]) -> bool:
    first, second = (
        {name: value for name, value in _items(each) if name not in ignored} for each in (old, new)
    )
    return _alike(first, second, given, shapes)


def _items(record: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(record, BaseModel):
        return [*BaseModel.__iter__(record)]
    return [(field.name, getattr(record, field.name)) for field in fields(record)]


def _left_to_factories(record: Any, given: Any) -> set[str]:
    """A dataclass does not say what its earlier caller left out, so only single values count."""
    return {
        field.name
        for field in fields(record)
        if field.default_factory is not MISSING or getattr(field.default, "default_factory", None)
        if isinstance(given, Mapping) and field.name not in given
        if not _has_parts(getattr(record, field.name))
    }


def _left_out(record: Mapping[Any, Any], given: Any, shapes: list[_Shape]) -> set[str]:
    """`_left_to_factories`, for a TypedDict or a NamedTuple."""
    return {
        name
        for shape in shapes
        if isinstance(given, Mapping) and shape.made.keys() <= record.keys()
        if shape.names >= record.keys()
        for name, alias in shape.made.items()
        if name not in given and isinstance(alias, str) and alias not in given
        if not _has_parts(record[name])
    }


def _has_parts(value: Any) -> bool:
    return is_dataclass(value) or isinstance(value, BaseModel | Mapping | Set | list | tuple)


def _part(given: Any, key: Any) -> Any:
    """Nothing was written of a part that was left out."""
    if isinstance(given, Mapping):
        return given.get(key, given.get(str(key), {}))
    return given[key] if isinstance(given, list) and key in range(len(given)) else given
