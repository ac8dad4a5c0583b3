"""Checks that a value came back unchanged. `==` won't do: 1 == True, and it ignores time zones."""

import dataclasses
import math
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import datetime, time, timezone
from decimal import Decimal
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from sagas.authoring.annotations import SECRET_TYPES, rewritten_fields

_EXACT = frozenset((str, int, bool, bytes, type(None)))
_ABSENT = object()
_RETYPE = "Annotate it with its exact type, or convert it."


def record_fields(value: Any) -> dict[str, Any] | None:
    """The fields of a model or a dataclass, or `None` for any other value."""
    if isinstance(value, BaseModel):
        held = value.__dict__
        found = {name: held[name] for name in type(value).__pydantic_fields__ if name in held}
        return found | extra if (extra := getattr(value, "__pydantic_extra__", None)) else found
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def class_of(value: object) -> type:
    """Under freezegun, every new date or time is of a stand-in for its real class."""
    cls = type(value)
    return cls.__bases__[0] if cls.__module__ == "freezegun.api" else cls


def unset_fields(value: Any) -> list[str]:
    if not isinstance(value, BaseModel):
        return []
    given = value.__pydantic_fields_set__
    return [name for name in type(value).__pydantic_fields__ if name not in given]


def zone_name(moment: datetime | time) -> str | None:
    """The name that a fixed offset was given, if any."""
    zone = moment.tzinfo
    named = isinstance(zone, timezone) and str(zone) != str(timezone(zone.utcoffset(None)))
    return str(zone) if named else None


def difference(before: Any, after: Any, path: str = "") -> str | None:
    """How `after` differs, as the end of a sentence. It quotes no value: one may be secret."""
    if before is after:
        return None
    cls = type(before)
    if cls is not type(after) and class_of(before) is not class_of(after):
        return _changed(path, before, after)
    if cls in _EXACT:
        return None if before == after else _changed(path, before, after)
    parts: Iterable[tuple[object, Any, Any]]
    if isinstance(before, list | tuple | deque):
        if len(before) != len(after) or getattr(before, "maxlen", 0) != getattr(after, "maxlen", 0):
            return _changed(path, before, after)
        parts = zip(range(len(before)), before, after, strict=True)
    elif isinstance(before, dict | set | frozenset):
        if not _same_keys(before, after):
            return _changed(path, before, after)
        parts = ((k, v, after[k]) for k, v in before.items()) if isinstance(before, dict) else ()
    elif (fields := record_fields(before)) is not None:
        others = record_fields(after) or {}
        if problem := _lost_attribute(before, after, fields, path):
            return problem
        parts = ((n, fields.get(n, _ABSENT), others.get(n, _ABSENT)) for n in fields | others)
    elif isinstance(before, SECRET_TYPES):
        changed = difference(before.get_secret_value(), after.get_secret_value())
        return _changed(path, before, after) if changed else None
    else:
        return None if _same_leaf(before, after) else _changed(path, before, after)
    for name, one, other in parts:
        if type(one) in _EXACT and type(one) is type(other) and one == other:
            continue
        if problem := difference(one, other, f"{path}.{name}"):
            owner: Any = cls
            rewritten = record_fields(before) is not None and name in rewritten_fields(owner)
            return blaming_serializer(problem) if rewritten else problem
    if unset_fields(before) != unset_fields(after):
        return f"{_at(path)} would come back with other fields set. Is one of them excluded?"
    return None


def blaming_serializer(problem: str) -> str:
    """Change an error's advice, since no annotation helps if a serializer altered the value."""
    return problem.replace(_RETYPE, "A serializer writes it. Have that keep the value as it is.")


def _same_keys(before: Any, after: Any) -> bool:
    if isinstance(before, dict) and {*map(type, before), *map(type, after)} <= {str}:
        return bool(before.keys() == after.keys())
    twins = {key: key for key in after}
    changes = (difference(key, twins.get(key, _ABSENT)) for key in before)
    return len(before) == len(after) and not any(changes)


def _same_leaf(before: Any, after: Any) -> bool:
    if isinstance(before, float):
        return before == after and math.copysign(1, before) == math.copysign(1, after)
    if isinstance(before, Decimal):
        return bool(before.as_tuple() == after.as_tuple())
    if isinstance(before, datetime | time):
        return _reading(before) == _reading(after)
    return bool(before == after)


def _reading(moment: datetime | time) -> tuple[object, ...]:
    """Libraries have their own classes for a fixed offset, and those all behave alike."""
    zone: Any = moment.tzinfo
    if zone is not None and not getattr(zone, "key", None) and zone.utcoffset(None) is not None:
        return moment.isoformat(), zone_name(moment)
    return moment.isoformat(), moment.fold, getattr(zone, "key", None) or zone


def _lost_attribute(before: Any, after: Any, fields: Mapping[str, Any], path: str) -> str | None:
    private, others = _private(before, fields), _private(after, fields)
    for name in private:
        one, other = private[name], others.get(name, _ABSENT)
        # Such as a lock or a client, which the class has made afresh.
        compare: object = type(one).__eq__
        remade = type(one) is type(other) and compare is object.__eq__
        if difference(one, other) and not remade:
            return (
                f'{_at(path)} has the private attribute "{name}", which is never stored. '
                "Make it a field, with a secret type if it must stay hidden."
            )
    return None


def _private(record: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(record, BaseModel):
        return getattr(record, "__pydantic_private__", None) or {}
    return {
        name: item
        for name, item in getattr(record, "__dict__", {}).items()
        if name not in fields
        and not name.startswith("__")
        and not isinstance(getattr(type(record), name, None), cached_property)
    }


def _at(path: str) -> str:
    return f", at {path.lstrip('.')}," if path else ""


def _changed(path: str, before: Any, after: Any) -> str:
    if isinstance(before, float) and not math.isfinite(before):
        return f"{_at(path)} is {before}, which JSON does not have. Use None or text."
    if before is _ABSENT:
        return f"{_at(path)} has no value. If it is a database row, refresh it after the commit."
    name, way_out = type(before).__name__, _RETYPE
    if type(before) is type(after):
        way_out = "Is it excluded, or changed by a validator or a serializer?"
        if isinstance(before, Decimal):
            how = "another amount"
            if before.is_finite() and after.is_finite() and before == after:
                how = "the same amount with other decimal places"
            way_out = f"It is {how}. {way_out} A float does not keep a Decimal's digits: str does."
        if isinstance(before, datetime | time) and before.tzinfo:
            way_out = "Give it a zoneinfo.ZoneInfo or a datetime.timezone."
    return (
        f"{_at(path)} does not survive being stored as JSON: this {name} comes back as a "
        f"different {type(after).__name__}. {way_out}"
    )
