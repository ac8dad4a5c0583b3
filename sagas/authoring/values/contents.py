"""Looks inside a Python value before it is validated: its size, its depth and its secrets."""

import dataclasses
import json
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from ipaddress import IPv4Network, IPv6Network
from itertools import islice
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from sagas.authoring.annotations import SECRET_TYPES
from sagas.authoring.placeholder import Placeholder
from sagas.core.errors import InvalidInput
from sagas.core.limits import MAX_DEPTH, MAX_VALUE_BYTES
from sagas.core.secrets import OPEN, contents

_UNDECLARED = (
    "and would be stored in clear. Take a secret only from a run's input or a step's output, "
    "and annotate every parameter that receives it with a secret type, such as SecretStr."
)
TOO_BIG = "and the limit is 1 MiB. Store it elsewhere, and pass its id."

_SCALARS = frozenset((str, int, float, bool, type(None)))
_COLLECTIONS = (dict, list, tuple, set, frozenset, deque)
_WHOLE = (str, bytes, bytearray, Enum, IPv4Network, IPv6Network, type, Placeholder)
# Validation may drop much of a value, such as the parts of a reply that its model lacks.
_MOST_TEXT = 16 * MAX_VALUE_BYTES


def as_collection(value: object) -> dict[Any, Any] | Collection[Any] | None:
    """The parts of a value: a dict for a JSON object, a collection for an array, or `None`."""
    if type(value) in _SCALARS:
        return None
    if isinstance(value, _COLLECTIONS):
        return value
    if isinstance(value, BaseModel):
        return as_collection(value.root) if isinstance(value, RootModel) else _fields(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def _fields(model: BaseModel) -> dict[str, Any]:
    """What iterating over a model gives, unless its class has changed that."""
    fields = {name: item for name, item in model.__dict__.items() if name[:1] != "_"}
    return fields | extra if (extra := model.__pydantic_extra__) else fields


def children(value: object) -> Collection[Any] | None:
    inside = as_collection(value)
    return inside.values() if isinstance(inside, dict) else inside


def too_deep(label: str) -> InvalidInput:
    return InvalidInput(f"{label} is nested more than {MAX_DEPTH} deep, which is the limit.")


def undeclared_secret(label: str) -> InvalidInput:
    return InvalidInput(f"{label} holds a secret, {_UNDECLARED}")


def is_plain(value: object) -> bool:
    """Whether it is made only of what JSON has. It must have passed `require_storable`."""
    if type(value) is dict:
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    return all(map(is_plain, value)) if type(value) is list else type(value) in _SCALARS


def consume_iterator(value: object, label: str) -> object:
    """Turn an iterator into a list. It may be endless, so this stops at the size limit."""
    if type(value) in _SCALARS or not isinstance(value, Iterator):
        return value
    items, size = [], 0
    try:
        for item in value:
            size += 2 + require_storable(item, label, secrets=True)
            if size > MAX_VALUE_BYTES:
                raise InvalidInput(f"{label} is endless, or too long, {TOO_BIG}")
            items.append(item)
    except InvalidInput:
        raise
    except Exception as error:
        raise InvalidInput(f"{label} is an iterator that raised {error!r}.") from error
    return items


def require_storable(value: object, label: str, *, secrets: bool = False) -> int:
    """Refuse undeclared secrets, and what is too deep or too big to be worth validating.

    Returns a size that its JSON has at least.
    """
    if type(value) in _SCALARS:
        return _require_length(_length(value), label)
    # A shared part is visited once and counted each time, so that it can't multiply the work.
    level, items, length = {id(value): (value, 1)}, 0, 0
    for depth in range(MAX_DEPTH + 1):
        below: dict[int, tuple[object, int]] = {}
        for item, times in level.values():
            inside: Collection[Any] | None
            if type(item) is list:
                inside = item
            elif isinstance(item, SECRET_TYPES):
                if not secrets:
                    raise undeclared_secret(label)
                length += times * _length(item.get_secret_value())
                continue
            elif (inside := children(item)) is None and (inside := _lazy(item, label)) is None:
                length += times * _length(item)
                continue
            if depth == MAX_DEPTH:
                raise too_deep(label)
            items += times * len(inside)
            if items > MAX_VALUE_BYTES:
                raise _too_many(label)
            if isinstance(item, dict):
                length += times * sum(map(_length, item))
            for child in inside:
                if type(child) is str:
                    length += times * len(child)
                elif type(child) is int:
                    length += times * (child.bit_length() // 4)
                elif type(child) not in _SCALARS:
                    seen = below.get(id(child))
                    below[id(child)] = (child, seen[1] + times if seen else times)
        _require_length(length, label)
        if not below:
            break
        level = below
    return items + length


def _lazy(value: object, label: str) -> Collection[Any] | None:
    """The items of anything else that validation would expand, such as a range."""
    if not isinstance(value, Iterable) or isinstance(value, _WHOLE):
        return None
    if isinstance(value, Iterator):
        raise InvalidInput(f"{label} holds an iterator, which may be endless. Make it a list.")
    if isinstance(value, range) and value[MAX_VALUE_BYTES:]:
        raise _too_many(label)
    items = value.values() if isinstance(value, Mapping) else value
    try:
        found = list(islice(items, MAX_VALUE_BYTES + 1))
        spent = bool(found) and not any(True for _ in items)
    except Exception as error:
        raise InvalidInput(f"{label} holds an iterable that raised {error!r}.") from error
    if spent:
        raise InvalidInput(f"{label} holds an iterable that can be read only once. Make it a list.")
    return found


def _length(value: object) -> int:
    if isinstance(value, str | bytes | bytearray):
        return len(value)
    return value.bit_length() // 4 if isinstance(value, int) else 0


def _require_length(length: int, label: str) -> int:
    if length > _MOST_TEXT:
        raise InvalidInput(f"{label} is over {length:,} bytes as JSON, {TOO_BIG}")
    return length


def _too_many(label: str) -> InvalidInput:
    return InvalidInput(f"{label} has over {MAX_VALUE_BYTES:,} items, {TOO_BIG}")


def revealed(secret: Any, *, by_alias: bool = False) -> Any:
    return to_jsonable_python(secret.get_secret_value(), by_alias=by_alias, round_trip=True)


def secrets_in(value: object) -> list[Any]:
    value = _unwrapped(value)
    if isinstance(value, SECRET_TYPES):
        return [value]
    return [secret for child in children(value) or () for secret in secrets_in(child)]


def possible_secrets(given: object) -> list[Any]:
    """What may be secret in a value, or in JSON, that a type with secrets has refused."""
    if isinstance(given, bytes):
        with suppress(ValueError, RecursionError):
            return [json.loads(given)]
    return [given]


def replace_secrets(value: object, plain: Any, write: Callable[[Any], Any]) -> Any:
    """Put `write(secret)` wherever pydantic has put asterisks in `plain`, the value's JSON.

    Raises `ValueError` if a serializer has moved a secret, since it may have revealed it too.
    """
    value = _unwrapped(value)
    if isinstance(value, SECRET_TYPES):
        return write(value)
    if not secrets_in(value):
        return plain
    places = _places(value, plain)
    if places is None or len(secrets_in(list(places.values()))) != len(secrets_in(value)):
        raise ValueError("a secret in it is excluded, or moved by a serializer")
    grafted = plain.copy()
    for place, item in places.items():
        grafted[place] = replace_secrets(item, plain[place], write)
    return grafted


def stays_secret(plain: Any, value: object) -> bool:
    """Whether each secret that is marked in the JSON has become one in the value."""
    value = _unwrapped(value)
    if isinstance(value, SECRET_TYPES) or not contents(plain, OPEN):
        return True
    places = None if isinstance(plain, dict) and OPEN in plain else _places(value, plain)
    return places is not None and all(stays_secret(plain[at], item) for at, item in places.items())


def _unwrapped(value: object) -> object:
    return _unwrapped(value.root) if isinstance(value, RootModel) else value


def _places(value: object, plain: Any) -> dict[Any, Any] | None:
    """Each part of the value, under its name or index in the JSON."""
    inside = as_collection(value)
    if inside is None or not isinstance(plain, dict if isinstance(inside, Mapping) else list):
        return None
    if isinstance(inside, Mapping) and not isinstance(value, dict):
        return {name: item for name, item in inside.items() if name in plain}
    if isinstance(value, dict) and all(name in plain for name in value):
        return dict(value)
    if len(inside) != len(plain):
        return None
    if isinstance(inside, Mapping):
        return dict(zip(plain, inside.values(), strict=True))
    return dict(enumerate(inside))
