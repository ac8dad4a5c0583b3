"""Writing a value with notes that say exactly what it is, and making it again from them.

A stored name never imports anything. It only chooses among the classes that the reader's own
annotation declares and their loaded subclasses, and the class then validates its fields.
"""

import base64
import dataclasses
import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
from pydantic import BaseModel, RootModel, TypeAdapter
from pydantic_core import PydanticSerializationError, to_jsonable_python

from sagas.authoring.annotations import SECRET_TYPES, classes_in, rewritten_fields, union_members_in
from sagas.authoring.values.contents import replace_secrets, revealed, secrets_in
from sagas.authoring.values.equality import (
    class_of,
    difference,
    record_fields,
    unset_fields,
    zone_name,
)
from sagas.core.notes import NOTES, OUTSIDE, PARTS, TYPE, UNSET, is_typed, plain
from sagas.core.secrets import OPEN, SEALED, rewrite

LEAVES: dict[type, str] = {
    cls: cls.__name__.lower() for cls in (Decimal, datetime, date, time, timedelta, UUID, bytes)
}
SEQUENCES: dict[type, str] = {cls: cls.__name__ for cls in (list, tuple, set, frozenset, deque)}
_MAPPINGS: dict[type, str] = {cls: cls.__name__ for cls in (dict, OrderedDict, Counter)}
BUILT_IN: dict[str, Any] = {
    name: cls for cls, name in (LEAVES | SEQUENCES | _MAPPINGS | {str: "str"}).items()
}


@lru_cache(maxsize=1024)
def adapter_of(cls: type) -> TypeAdapter[Any]:
    return TypeAdapter(cls)


@lru_cache(maxsize=1024)
def _has_unions(cls: type) -> bool:
    return bool(union_members_in(cls))


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def mark_secret(secret: Any) -> dict[str, Any]:
    return {OPEN: revealed(secret)}


class Writer:
    """Writes a value as JSON data, with notes that give its types.

    `picked` names the fields with a serializer that the plan reads. With `everything`, text, lists
    and dicts get a note too, for a union that would otherwise parse them.
    """

    def __init__(self, picked: Collection[str] = (), *, everything: bool = False) -> None:
        self._picked, self._everything = picked, everything

    def write(self, value: Any) -> Any:
        cls = class_of(value)
        if cls is float and not math.isfinite(value):
            raise ValueError(f"it holds {value}, which JSON does not have. Use None or text")
        if value is None or cls in (int, float, bool):
            return value
        if isinstance(value, SECRET_TYPES):
            return mark_secret(value)
        if cls in LEAVES:
            return {TYPE: LEAVES[cls], **_write_leaf(value)}
        if cls is str or cls in SEQUENCES:
            node = value if cls is str else [self.write(item) for item in value]
            bare = cls in (str, list) and not self._everything
            return node if bare else {TYPE: cls.__name__, "value": node}
        if isinstance(value, dict):
            return self._mapping(value)
        if isinstance(value, Enum):
            return {TYPE: class_name(cls), "value": self.write(value.value)}
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return {TYPE: class_name(cls), "value": [self.write(item) for item in value]}
        if (fields := record_fields(value)) is not None:
            return self._record(value, fields)
        # Such as a URL or a path. Its annotation may know it, and the caller checks that it does.
        return to_jsonable_python(value, by_alias=False, round_trip=True)

    def notes_on(self, record: Any, fields: dict[str, Any]) -> dict[str, Any]:
        notes: dict[str, Any] = {}
        if unset := unset_fields(record):
            notes[UNSET] = unset
        cls: Any = type(record)
        if self._picked and (names := rewritten_fields(cls).intersection(self._picked)):
            inner = Writer(self._picked, everything=_has_unions(cls))
            notes[PARTS] = {name: inner.write(fields[name]) for name in sorted(names)}
        return notes

    def _mapping(self, value: dict[Any, Any]) -> Any:
        keys = [self.write(key) for key in value]
        names = [key if type(key) is str else _as_name(plain(key)) for key in keys]
        if any(name in (*NOTES, OPEN, SEALED) for name in names):
            raise ValueError('it has a key that begins with "$sagas.". Those are reserved')
        node = dict(zip(names, map(self.write, value.values()), strict=True))
        if len(node) < len(value):
            raise ValueError("two of its keys are the same as text")
        if type(value) is dict and keys == names and not self._everything:
            return node
        # The keys are listed by name, since a plan sorts the objects in it.
        pairs = [[name, key] for name, key in zip(names, keys, strict=True)]
        return {TYPE: _MAPPINGS.get(type(value), "dict"), "value": node, "keys": pairs}

    def _record(self, record: Any, fields: dict[str, Any]) -> Any:
        cls: Any = type(record)
        hidden = {n for n, f in getattr(cls, "__pydantic_fields__", {}).items() if f.exclude}
        theirs, items = set(rewritten_fields(cls)) - hidden, {}
        inner = Writer(self._picked, everything=self._everything or _has_unions(cls))
        for name in fields.keys() - hidden - theirs:
            # Only the serializer of its field can write a type that pydantic does not know.
            with suppress(PydanticSerializationError):
                items[name] = inner.write(fields[name])
        # A serializer may mask or encrypt its field, so what it writes is what is stored.
        if theirs := fields.keys() - hidden - items.keys():
            written = adapter_of(cls).dump_python(
                record, mode="json", by_alias=False, round_trip=True, warnings=False,
                include=None if isinstance(record, RootModel) else theirs,
            )  # fmt: skip
            written = {"root": written} if isinstance(record, RootModel) else written
            if not isinstance(written, dict) or written.keys() != theirs:
                raise ValueError(f"the serializer of {cls.__name__} changes its shape")
            items |= {
                name: replace_secrets(fields[name], written[name], mark_secret) for name in theirs
            }
        items = {name: items[name] for name in fields if name in items}
        given = {
            name: rewrite(item, OPEN, lambda held: held) if name in theirs else fields[name]
            for name, item in items.items()
        }
        again = record_fields(_validated(cls, given)) or {}
        # A validator has changed these once, and must not do so each time that they are read.
        kept = [
            name
            for name in items
            if name not in theirs
            and not secrets_in(fields[name])
            and difference(fields[name], again.get(name))
        ]
        root = isinstance(record, RootModel)
        node = items["root"] if root else items | self.notes_on(record, fields)
        return {TYPE: class_name(cls), "value": node} | ({"kept": kept} if kept else {})


def _as_name(key: Any) -> str:
    return key if type(key) is str else msgspec.json.encode(key).decode()


def _write_leaf(value: Any) -> dict[str, Any]:
    if isinstance(value, bytes):
        try:
            return {"value": value.decode()}
        except UnicodeDecodeError:
            return {"value": base64.b64encode(value).decode(), "base64": True}
    if not isinstance(value, datetime | time):
        return {"value": to_jsonable_python(value)}
    zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
    more = {"zone": zone, "name": zone_name(value), "fold": value.fold}
    text = value.isoformat()
    if text.endswith("+00:00"):
        text = text.removesuffix("+00:00") + "Z"
    return {"value": text} | {name: each for name, each in more.items() if each}


def _read_leaf(cls: Any, node: dict[str, Any]) -> Any:
    text = node["value"]
    if node.get("base64"):
        return base64.b64decode(text)
    if node.get("written") or node[TYPE] not in ("datetime", "time"):
        return adapter_of(cls).validate_json(msgspec.json.encode(text))
    moment = cls.fromisoformat(text).replace(fold=node.get("fold", 0))
    if "name" in node:
        return moment.replace(tzinfo=timezone(moment.utcoffset(), node["name"]))
    if "zone" not in node:
        return moment
    zoned = moment.replace(tzinfo=ZoneInfo(node["zone"]))
    # If the zone's rules have changed since, the instant is what is kept.
    return zoned if zoned.utcoffset() == moment.utcoffset() else moment.astimezone(zoned.tzinfo)


def _validated(cls: Any, fields: dict[str, Any]) -> Any:
    validator = adapter_of(cls).validator
    if issubclass(cls, RootModel):
        return validator.validate_python(fields["root"], by_alias=False, by_name=True)
    if dataclasses.is_dataclass(cls):
        derived = {field.name for field in dataclasses.fields(cls) if not field.init}
        fields = {name: item for name, item in fields.items() if name not in derived}
    # A field that was renamed may have its old name as an alias.
    renamed = not fields.keys() <= getattr(cls, "__pydantic_fields__", fields).keys()
    return validator.validate_python(fields, strict=False, by_alias=renamed, by_name=True)


class Builder:
    """Makes a value again from JSON with notes.

    `read` makes a class from JSON that pydantic wrote. `restore` applies a record's notes.
    """

    def __init__(
        self,
        classes: Collection[type],
        read: Callable[[type, Any], Any],
        restore: Callable[[Any, Any], None],
    ) -> None:
        self._classes, self._read, self._restore = classes, read, restore

    def build(self, node: Any) -> Any:
        """A class that is not declared is left as plain data, for the annotation to judge."""
        if type(node) is list:
            return [self.build(item) for item in node]
        if type(node) is not dict:
            return node
        if not is_typed(node):
            return {name: self.build(item) for name, item in node.items() if name not in NOTES}
        kind, inside = node[TYPE], node["value"]
        cls = BUILT_IN.get(kind)
        if cls in LEAVES:
            return _read_leaf(cls, node)
        if cls in _MAPPINGS:
            return cls({self.build(key): self.build(inside[name]) for name, key in node["keys"]})
        if cls:
            return cls(self.build(inside))
        if kind == OUTSIDE or (cls := self.find(kind)) is None:
            return self.build(inside)
        if node.get("written"):
            return self._read(cls, inside)
        within = Builder({*self._classes, *classes_in(cls)}, self._read, self._restore)
        built = within.build(inside)
        if issubclass(cls, Enum | tuple):
            return cls(built) if issubclass(cls, Enum) else cls(*built)
        fields = {"root": built} if issubclass(cls, RootModel) else built
        record = _validated(cls, fields)
        for name in (record_fields(record) or {}).keys() & node.get("kept", ()):
            object.__setattr__(record, name, fields[name])
        self._restore(node, record)
        return record

    def find(self, name: str) -> Any:
        """Find a class by its stored name, even if it has moved to another module."""
        known = [*self._classes, *(sub for cls in self._classes for sub in _subclasses(cls))]
        if exact := next((cls for cls in known if class_name(cls) == name), None):
            return exact
        moved = {cls for cls in known if cls.__qualname__ == name.partition(":")[2]}
        return moved.pop() if len(moved) == 1 else None


def _subclasses(cls: type) -> Iterator[type]:
    below: list[type] = [] if cls in (BaseModel, RootModel, Enum) else type.__subclasses__(cls)
    for sub in reversed(below):
        yield sub
        yield from _subclasses(sub)
