"""Matching the secrets in a Python value with their places in its JSON."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import RootModel
from pydantic_core import to_jsonable_python

from sagas.authoring.annotations import SECRET_TYPES
from sagas.authoring.values.contents import children, opened
from sagas.core.secrets import OPEN, contents


def revealed(secret: Any, *, by_alias: bool = False) -> Any:
    return to_jsonable_python(secret.get_secret_value(), by_alias=by_alias, round_trip=True)


def secrets_in(value: object) -> list[Any]:
    value = _unwrapped(value)
    if isinstance(value, SECRET_TYPES):
        return [value]
    return [secret for child in children(value) or () for secret in secrets_in(child)]


def suspects(given: object) -> list[Any]:
    """What may be secret in a value, or in JSON, that a type with secrets has refused."""
    if isinstance(given, bytes):
        with suppress(ValueError, RecursionError):
            return [json.loads(given)]
    return [given]


def graft(value: object, plain: Any, write: Callable[[Any], Any]) -> Any:
    """`plain` is the value's JSON, where pydantic has put asterisks for each secret.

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
        grafted[place] = graft(item, plain[place], write)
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
    inside = opened(value)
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
