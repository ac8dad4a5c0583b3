"""Between Python values and stored JSON. What would not come back the same is refused."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from sagas.authoring.annotations import SECRET_TYPES, holds_secret, show
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.limits import MAX_DEPTH, MAX_VALUE_BYTES

_SECRETS = "which the store can't encrypt. Pass its name, and look it up inside the step."
_MOST_ERRORS = 5


class Codec:
    """One annotated value. `label` names it in every message."""

    def __init__(self, annotation: Any, label: str) -> None:
        self.annotation, self.label = annotation, label
        if holds_secret(annotation):
            raise InvalidPlan(f"{label} has a secret type, {_SECRETS}")
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        except PydanticUserError as error:
            raise InvalidPlan(
                f"{label} has the type {show(annotation)}, which can't be stored as JSON: "
                f"{error.message.split('. ')[0]}. Use a pydantic model, a dataclass or plain data."
            ) from None

    def from_python(self, value: object) -> Any:
        require_shallow(value, self.label)
        try:
            return self._adapter.validate_python(value, by_alias=True, by_name=True)
        except Exception as error:
            raise self._invalid(error) from None

    def from_json(self, text: bytes, *, aliases: bool = False) -> Any:
        """Stored JSON uses field names, so that references can follow them."""
        try:
            return self._adapter.validate_json(text, by_alias=aliases, by_name=True)
        except Exception as error:
            raise self._invalid(error) from None

    def to_json(self, value: object) -> bytes:
        try:
            text = self._adapter.dump_json(value, by_alias=False, round_trip=True, warnings=False)
        except Exception as error:
            raise InvalidInput(f"{self.label} can't be stored as JSON: {error}") from None
        require_within_limits(text, self.label)
        try:
            change = _change(value, self.from_json(text), "")
        except InvalidInput as error:
            raise InvalidInput(f"{error} It does not survive being stored as JSON.") from None
        if change:
            raise InvalidInput(self.label + change)
        return text

    def fingerprint(self, value: object, saga: str) -> str:
        """Of the fields that were set, so that a new default is not a new input."""
        given = self._adapter.dump_python(
            value, by_alias=False, exclude_unset=True, round_trip=True, warnings=False
        )
        text = json.dumps([saga, _canonical(given)], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    def _invalid(self, error: Exception) -> InvalidInput:
        if not isinstance(error, ValidationError):
            return InvalidInput(f"{self.label} is not valid: {error!r}.")
        found = error.errors(include_url=False, include_input=False)
        problems = [
            ".".join(map(str, item["loc"])) + ": " * bool(item["loc"]) + item["msg"]
            for item in found[:_MOST_ERRORS]
        ]
        more = f"; and {len(found) - _MOST_ERRORS} more" if len(found) > _MOST_ERRORS else ""
        return InvalidInput(f"{self.label} is not valid: {'; '.join(problems)}{more}.")


def untyped_json(value: object, label: str) -> bytes:
    """A value whose annotation is not at hand. Whoever reads it validates it."""
    require_shallow(value, label)
    if any(holds_secret(type(item)) for item in _leaves(value)):
        raise InvalidInput(f"{label} holds a secret, {_SECRETS}")
    try:
        plain = to_jsonable_python(value, by_alias=False, round_trip=True)
        text = json.dumps(
            plain, allow_nan=False, ensure_ascii=False, separators=(",", ":")
        ).encode()
    except ValueError as error:
        raise InvalidInput(f"{label} can't be stored as JSON: {error}") from None
    require_within_limits(text, label)
    return text


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict | list | tuple):
        for child in _children(value):
            yield from _leaves(child)
    elif not isinstance(value, str | int | float):
        yield value


def require_within_limits(text: bytes, label: str) -> None:
    if len(text) > MAX_VALUE_BYTES:
        raise InvalidInput(
            f"{label} is {len(text):,} bytes as JSON, and the limit is 1 MiB. "
            "Store it elsewhere, and pass its id."
        )
    if text.count(b"[") + text.count(b"{") > MAX_DEPTH:
        try:
            require_shallow(msgspec.json.decode(text), label)
        except RecursionError:
            raise _too_deep(label) from None


def _too_deep(label: str) -> InvalidInput:
    return InvalidInput(f"{label} is nested more than {MAX_DEPTH} deep, which is the limit.")


def require_shallow(value: object, label: str) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        # By identity, so that a value which contains itself can't multiply.
        nested = {id(item): item for item in level if isinstance(item, dict | list | tuple)}
        if not nested:
            return
        level = [child for item in nested.values() for child in _children(item)]
    raise _too_deep(label)


def _children(item: Iterable[Any]) -> Iterable[Any]:
    return item.values() if isinstance(item, dict) else item


def _change(before: Any, after: Any, path: str) -> str | None:
    """How the round trip changed a value, as the end of a sentence."""
    where = f", at {path.lstrip('.')}," if path else ""
    if isinstance(before, SECRET_TYPES):
        return f"{where} is a secret, {_SECRETS}"
    if before == after:
        return None
    parts: Iterable[tuple[object, Any, Any]]
    if isinstance(after, BaseModel) and isinstance(before, type(after)):
        parts = [(name, getattr(before, name, None), value) for name, value in after]
    elif dataclasses.is_dataclass(after) and isinstance(before, type(after)):
        names = [field.name for field in dataclasses.fields(after)]
        parts = [(name, getattr(before, name), getattr(after, name)) for name in names]
    elif isinstance(before, Mapping) and isinstance(after, Mapping) and set(before) == set(after):
        parts = [(name, before[name], after[name]) for name in before]
    elif _is_sequence(before) and _is_sequence(after) and len(before) == len(after):
        parts = [(i, *pair) for i, pair in enumerate(zip(before, after, strict=True))]
    else:
        return (
            f"{where} does not survive being stored as JSON: this {type(before).__name__} comes "
            f"back as a different {type(after).__name__}. Annotate it with its exact type."
        )
    return next(filter(None, (_change(a, b, f"{path}.{name}") for name, a, b in parts)), None)


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple)


def _canonical(value: Any) -> Any:
    """Equal values get one spelling: 180 and 180.00, a set in any order, a time in any zone."""
    if isinstance(value, Mapping):
        return {json.dumps(_canonical(name)): _canonical(item) for name, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(json.dumps(_canonical(item), sort_keys=True) for item in value)
    if _is_sequence(value):
        return [_canonical(item) for item in value]
    if isinstance(value, Decimal) and value.is_finite():
        sign, digits, exponent = value.as_tuple()
        significant = "".join(map(str, digits)).rstrip("0")
        scale = int(exponent) + len(digits) - len(significant)
        return f"{'-' * sign}{significant}e{scale}" if significant else "0"
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    return to_jsonable_python(value, fallback=str)
