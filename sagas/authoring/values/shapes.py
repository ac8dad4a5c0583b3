"""Recognises simple values, which are sure to come back from JSON just as they were.

An annotation has a shape if pydantic runs none of the user's code for it, changes no value, and
never has to guess. A value fits the shape if every part of it has exactly the declared type.
Whatever does not fit is not wrong: it only needs the codec's full checks.
"""

import math
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from sagas.core.limits import MAX_DEPTH, MAX_VALUE_BYTES

Shape = Callable[[Any, list[BaseModel]], int]
"""Gives a rough size of a value, or raises `Misfit`. It lists the models that have unset fields."""
Schema = Mapping[str, Any]

# These only ever refuse a value. An option that is not listed, such as a new one, rules a type out.
_ANYWHERE = {"type", "ref", "metadata", "strict", "fail_fast"}
_BOUNDS, _LENGTHS = {"gt", "ge", "lt", "le", "multiple_of"}, {"min_length", "max_length"}
_OPTIONS = {
    "none": set[str](),
    "bool": set[str](),
    "int": _BOUNDS,
    "float": _BOUNDS,
    "decimal": {*_BOUNDS, "max_digits", "decimal_places"},
    "date": _BOUNDS,
    "uuid": {"version"},
    "str": {*_LENGTHS, "pattern"},
    "literal": {"expected"},
    "nullable": {"schema"},
    "default": {"schema", "default", "default_factory", "default_factory_takes_data"},
    "list": {*_LENGTHS, "items_schema"},
    "dict": {*_LENGTHS, "keys_schema", "values_schema"},
    "model": {"cls", "schema", "config", "frozen", "generic_origin"},
    "model-fields": {"fields", "model_name"},
    "model-field": {"schema", "frozen"},
    "definitions": {"schema", "definitions"},
    "definition-ref": {"schema_ref"},
}
_OFF_IF_EMPTY = {"custom_init", "root_model", "computed_fields"}
_CONFIG = {"title", "strict", "extra_fields_behavior", "validate_by_name", "validate_by_alias"}
_CONFIG |= {"from_attributes", "hide_input_in_errors"}


class Misfit(Exception):
    """The type or the value is not simple."""


def shape_of(schema: Schema) -> Shape | None:
    """The shape of one of pydantic's core schemas, if it has one."""
    try:
        return _Shapes().of(schema, 0)
    except Misfit:
        return None


class _Shapes:
    def __init__(self) -> None:
        self._definitions: dict[str, Schema] = {}
        self._made: dict[tuple[int, int], Shape] = {}

    def of(self, schema: Schema, depth: int) -> Shape:
        # A recursive type ends here too.
        if depth >= MAX_DEPTH:
            raise Misfit
        if (key := (id(schema), depth)) not in self._made:
            self._made[key] = self._make(_checked(schema), depth + 1)
        return self._made[key]

    def _make(self, schema: Schema, depth: int) -> Shape:
        match schema["type"]:
            case "definitions":
                self._definitions |= {each["ref"]: each for each in schema["definitions"]}
                return self.of(schema["schema"], depth)
            case "definition-ref":
                return self.of(self._definitions.get(schema["schema_ref"], {}), depth)
            case "default" | "model-field":
                return self.of(schema["schema"], depth)
            case "nullable":
                return _nullable(self.of(schema["schema"], depth))
            case "list":
                return _list(self.of(schema.get("items_schema", {}), depth))
            case "dict" if self.of(schema.get("keys_schema", {}), depth) is _str:
                return _dict(self.of(schema.get("values_schema", {}), depth))
            case "literal" if all(type(each) is str for each in schema["expected"]):
                return _str
            case "model" if _is_simple_model(schema):
                fields = _checked(schema["schema"])["fields"]
                return _model(schema["cls"], {n: self.of(f, depth) for n, f in fields.items()})
            case kind if kind in _LEAVES:
                return _LEAVES[kind]
        raise Misfit


def _checked(schema: Schema) -> Schema:
    if type(schema) is not dict or schema.get("type") not in _OPTIONS:
        raise Misfit
    others = schema.keys() - _ANYWHERE - _OPTIONS[schema["type"]]
    if any(name not in _OFF_IF_EMPTY or schema[name] for name in others):
        raise Misfit
    return schema


def _is_simple_model(schema: Schema) -> bool:
    config, cls = schema.get("config", {}), schema["cls"]
    return (
        config.keys() <= _CONFIG
        and config.get("extra_fields_behavior") != "allow"
        and issubclass(cls, BaseModel)
        and cls.__new__ is object.__new__
        and schema["schema"]["type"] == "model-fields"
        and schema["schema"]["fields"].keys() == cls.__pydantic_fields__.keys()
    )


def _str(value: Any, unset: list[BaseModel]) -> int:
    if type(value) is not str:
        raise Misfit
    return len(value) + 1


def _int(value: Any, unset: list[BaseModel]) -> int:
    if type(value) is not int:
        raise Misfit
    return value.bit_length() // 4 + 1


def _leaf(cls: type, is_finite: Callable[[Any], bool] | None = None) -> Shape:
    def leaf(value: Any, unset: list[BaseModel]) -> int:
        if type(value) is not cls or (is_finite and not is_finite(value)):
            raise Misfit
        return 1

    return leaf


_LEAVES: dict[str, Shape] = {
    "none": _leaf(type(None)),
    "bool": _leaf(bool),
    "int": _int,
    "float": _leaf(float, math.isfinite),
    "decimal": _leaf(Decimal, Decimal.is_finite),
    "date": _leaf(date),
    "uuid": _leaf(UUID),
    "str": _str,
}


def _nullable(inner: Shape) -> Shape:
    return lambda value, unset: 1 if value is None else inner(value, unset)


def _list(inner: Shape) -> Shape:
    def items(value: Any, unset: list[BaseModel]) -> int:
        if type(value) is not list:
            raise Misfit
        size = 1
        for item in value:
            # Shared parts can make a small value endless to walk.
            if (size := size + inner(item, unset)) > MAX_VALUE_BYTES:
                raise Misfit
        return size

    return items


def _dict(inner: Shape) -> Shape:
    keys, values = _list(_str), _list(inner)

    def entries(value: Any, unset: list[BaseModel]) -> int:
        if type(value) is not dict:
            raise Misfit
        return keys([*value], unset) + values([*value.values()], unset)

    return entries


def _model(cls: type[BaseModel], fields: dict[str, Shape]) -> Shape:
    names, parts = frozenset(fields), tuple(fields.items())

    def model(value: Any, unset: list[BaseModel]) -> int:
        if type(value) is not cls or (held := value.__dict__).keys() != names:
            raise Misfit
        if value.__pydantic_extra__ or value.__pydantic_private__:
            raise Misfit
        if not names <= value.__pydantic_fields_set__:
            unset.append(value)
        size = 1
        for name, shape in parts:
            size += shape(held[name], unset)
        if size > MAX_VALUE_BYTES:
            raise Misfit
        return size

    return model
