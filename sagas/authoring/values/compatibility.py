"""Checks that a value of one type arrives unchanged at a parameter of another.

Plain data may be parsed into a richer type, as a run's input is. Anything else keeps its class.
"""

import dataclasses
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

from pydantic import BaseModel, RootModel
from typing_extensions import is_typeddict

from sagas.authoring.annotations import (
    SECRET_TYPES,
    classes_in,
    fields,
    is_a,
    is_rewritten,
    members,
    parses_first,
    serialized_alike,
)
from sagas.authoring.values.notes import LEAVES, SEQUENCES, class_name
from sagas.core.notes import OUTSIDE

Kinds = tuple[str, ...]

_OPEN = (Any, object)
_SCALARS = (str, int, float, bool)
_PARSED_FROM: dict[type, Any] = {
    str: (str, int, float, Decimal, date, time, timedelta, UUID, bytes, Enum),
    int: (int, float, Decimal, date, timedelta, Enum),
    float: (int, float, Decimal, date, timedelta, Enum),
    bool: (int,),
}


class IncompatibleTypes(Exception):
    """The value would be refused, or changed, whatever it is."""


def required_tags(wanted: Any, given: Any, *, named: bool = False) -> Kinds:
    """Return the type tags that a `given` value needs to be read back as `wanted`.

    Raises `IncompatibleTypes` if no tags would do. With `named`, `Any` takes any class.
    """
    if wanted == given and not named:
        return ()
    takes, comes = _options(wanted), _options(given)
    if is_rewritten(given, deep=False) and not any(is_a(each, SECRET_TYPES) for each in comes):
        if serialized_alike(wanted, given):
            return ()
        raise IncompatibleTypes
    if not comes:
        if takes and NoneType not in members(wanted) and all(map(_is_known, takes)):
            raise IncompatibleTypes
        return ()
    if len(comes) > 1 and all(each in takes for each in comes):
        return ()
    if parses_first(wanted):
        with suppress(IncompatibleTypes):
            return (
                (OUTSIDE,) if _is_data(comes) and _reads_keys(wanted) else required_tags(Any, given)
            )
        return ()
    found = set()
    for each in comes:
        try:
            found.add(_tags_for_member(takes, each, named))
        except IncompatibleTypes:
            # Plain data that does not fit is refused at run time. Other values could be misread.
            if _literal_type(each) not in _SCALARS:
                raise
    if len(found) != 1:
        raise IncompatibleTypes
    return found.pop()


def _options(annotation: Any) -> list[Any]:
    found = []
    for member in members(annotation):
        if hasattr(member, "__supertype__"):
            found += _options(member.__supertype__)
        elif _literal_type(member) is not NoneType:
            found.append(member)
    return found


def _literal_type(annotation: Any) -> Any:
    return type(get_args(annotation)[0]) if get_origin(annotation) is Literal else annotation


def _is_record(cls: Any) -> bool:
    return is_a(cls, BaseModel) or dataclasses.is_dataclass(get_origin(cls) or cls)


def _is_listed(cls: Any) -> bool:
    return is_a(cls, Collection) and not is_a(cls, (str, bytes, bytearray, Mapping, Enum))


def _is_known(cls: Any) -> bool:
    """Whether what it takes can be told without running it."""
    cls = _literal_type(cls)
    if _is_record(cls):
        return not is_a(cls, RootModel) and not parses_first(cls)
    return cls in _SCALARS or cls in LEAVES or is_a(cls, (Enum, Mapping)) or _is_listed(cls)


def _tags_for_member(takes: list[Any], given: Any, named: bool) -> Kinds:
    if given in _OPEN:
        return (OUTSIDE,) if any(map(_reads_keys, takes)) else ()
    cls, anything = _literal_type(given), any(each in _OPEN for each in takes)
    if cls in _SCALARS:
        if not any(_parses(each, given) for each in takes):
            raise IncompatibleTypes
        return ()
    if is_a(cls, Mapping) or (_is_listed(cls) and not fields(cls)):
        return _tags_for_collection(takes, given, named)
    outer = get_origin(cls) or cls
    if cls in LEAVES or _is_record(cls) or is_a(cls, (Enum, tuple)):
        kind = LEAVES.get(cls) or class_name(outer)
        classes = [get_origin(each) or each for each in map(_literal_type, takes)]
        if classes == [outer]:
            return ()
        if outer in classes or (anything and (named or cls in LEAVES)):
            return (kind,)
        if any(_is_record(each) and issubclass(outer, _generic(each)) for each in classes):
            return (kind,)
        if is_a(cls, Enum) and any(each in _SCALARS and is_a(cls, each) for each in classes):
            return ()
        if anything:
            raise IncompatibleTypes
    # Only its own annotation can make it from JSON. A secret in a plain place has its own error.
    foreign = given not in takes and isinstance(cls, type) and not is_a(cls, SECRET_TYPES)
    if foreign and all(_is_known(each) or each in _OPEN for each in takes):
        raise IncompatibleTypes
    return ()


def _generic(cls: Any) -> Any:
    return getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls


def _is_data(options: list[Any]) -> bool:
    return all(each in _OPEN or is_a(each, Mapping) for each in options)


def _reads_keys(wanted: Any) -> bool:
    return any(_is_record(cls) or is_typeddict(cls) for cls in classes_in(wanted))


def _parses(wanted: Any, given: Any) -> bool:
    cls, target = _literal_type(given), _literal_type(wanted)
    if get_origin(wanted) is Literal:
        return bool(wanted == given if get_origin(given) is Literal else is_a(target, cls))
    if target is bool:
        return cls in (bool, str)
    return not _is_known(target) or is_a(target, _PARSED_FROM[cls])


def _tags_for_collection(takes: list[Any], given: Any, named: bool) -> Kinds:
    mapped = is_a(given, Mapping)
    alike = [
        each
        for each in takes
        if each in _OPEN
        or ((is_a(each, Mapping) or _is_record(each)) if mapped else _is_listed(each))
    ]
    if not alike and all(map(_is_known, takes)):
        raise IncompatibleTypes
    if not alike or (alike == [given] and not named):
        return ()
    outer = get_origin(given) or given
    same = [each for each in alike if each == given or (get_origin(each) or each) is outer]
    wanted = given if given in alike else (same or alike)[0]
    if mapped and (targets := fields(wanted)) is not None:
        for name, field in (fields(given) or {}).items():
            if required_tags(targets.get(name, field), field) not in ((), (OUTSIDE,)):
                raise IncompatibleTypes
        return (OUTSIDE,)
    if mapped and len(get_args(given)) == 2:
        key, keys = get_args(given)[0], (get_args(wanted) or (Any,))[0]
        if key != keys and not all(_literal_type(k) in (str, Any) for k in _options(key)):
            raise IncompatibleTypes
    comes, targets_in_order = item_types(given), item_types(wanted)
    if len(targets_in_order) != len(comes):
        fixed = len(targets_in_order) > 1
        if fixed and len(comes) > 1 and not mapped:
            raise IncompatibleTypes
        comes, targets_in_order = (
            (comes * len(targets_in_order), targets_in_order)
            if fixed
            else (comes, targets_in_order * len(comes))
        )
    inner = {
        required_tags(*pair, named=named) for pair in zip(targets_in_order, comes, strict=True)
    }
    if len(inner) > 1:
        raise IncompatibleTypes
    items, kind = inner.pop(), "dict" if mapped else SEQUENCES.get(outer, "list")
    # An annotation that names one class of collection makes that class itself.
    told = len(alike) == 1 and (get_origin(wanted) or wanted) in SEQUENCES
    return (kind, *items) if items or not (told or kind in ("list", "dict")) else ()


def item_types(annotation: Any) -> list[Any]:
    """The types of a collection's items: one for them all, or one for each."""
    if known := fields(annotation):
        return list(known.values())
    inner = [each for each in get_args(annotation) if each is not Ellipsis]
    return (inner[1:] if is_a(annotation, Mapping) else inner) or [Any]
