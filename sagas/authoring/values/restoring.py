"""Walks a value and its JSON together: to add notes, or to apply them and detect lost data."""

import dataclasses
import json
from collections import deque
from collections.abc import Iterable, Iterator
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import AliasChoices, AliasGenerator, AliasPath, BaseModel, RootModel

from sagas.authoring.annotations import SECRET_TYPES
from sagas.authoring.values.equality import difference, record_fields, unset_fields
from sagas.authoring.values.notes import BUILT_IN, LEAVES, Builder, Writer, class_name
from sagas.core.notes import NOTES, OUTSIDE, TYPE, UNSET, is_typed, untyped


class DataLoss(Exception):
    """Validation passed, but the value is not what was stored. Its text ends a sentence."""


def _pairs(node: Any, value: Any) -> Iterable[tuple[Any, Any]]:
    """Each part of the JSON with the part of the value that it stands for."""
    if type(node) is list:
        listed = isinstance(value, list | tuple | deque)
        return zip(node, value, strict=True) if listed and len(node) == len(value) else ()
    inside = value if isinstance(value, dict) else record_fields(value)
    if inside is None:
        return ()
    if inside is value and len(node) == len(value) and node.keys() != value.keys():
        return zip(node.values(), value.values(), strict=True)
    return [(node[name], item) for name, item in inside.items() if name in node]


def unwrapped(value: Any) -> Any:
    while isinstance(value, (RootModel, *SECRET_TYPES)):
        value = value.root if isinstance(value, RootModel) else value.get_secret_value()
    return value


def require_digits(given: Any, value: Any) -> None:
    """Raises `DataLoss` if validation has made a float of a number that no float equals."""
    if type(value) is float and type(given) in (int, Decimal):
        if given not in (value, Decimal(repr(value))):
            raise DataLoss(
                "holds a number that no float equals. Annotate it as an int or a Decimal."
            )
    elif type(given) in (list, tuple, dict):
        node = list(given) if type(given) is tuple else given
        for part, item in _pairs(node, unwrapped(value)):
            require_digits(part, item)


def add_notes(node: Any, value: Any, writer: Writer) -> bool:
    """Add notes to the JSON that pydantic wrote for the value. Returns whether it needed any."""
    if type(node) not in (list, dict):
        return False
    while isinstance(value, RootModel):
        value = value.root
    added = False
    for part, item in _pairs(node, value):
        if type(part) in (list, dict):
            added |= add_notes(part, item, writer)
    if type(node) is dict and (fields := record_fields(value)) is not None:
        notes = writer.notes_on(value, fields)
        node.update(notes)
        added |= bool(notes)
    return added


@dataclasses.dataclass
class Restorer:
    """Applies stored notes to a validated value. Raises `DataLoss` if validation changed it."""

    aliases: bool
    """Whether validation took aliases as well as names."""
    exactly: Builder | None = None
    """Given if every typed part must be just what this makes of it."""
    converts: bool = True
    """The annotation has validators of the user's, which may make what they like of a value."""
    typed_dicts: bool = False

    def restore(self, node: Any, value: Any, outside: bool = False) -> None:
        named = False
        while is_typed(node):
            outside |= node[TYPE] == OUTSIDE
            if node[TYPE] != OUTSIDE and self._is_settled(node, value):
                return
            named, node = ":" in node[TYPE], node["value"]
        if type(node) not in (list, dict):
            if type(node) is int and not self.converts:
                require_digits(node, value)
            return
        value = unwrapped(value)
        if type(node) is dict:
            self._object(node, value, outside=outside, named=named)
        elif isinstance(value, set | frozenset) and len({type(item) for item in value}) == 1:
            self._set(node, next(iter(value)), outside)
        for part, item in _pairs(node, value):
            if type(part) is not str:
                self.restore(part, item, outside)

    def _is_settled(self, node: dict[str, Any], value: Any) -> bool:
        kind = node[TYPE]
        name, cls = kind.rpartition(":")[2], BUILT_IN.get(kind)
        if self.exactly and node.get("written") and cls not in LEAVES:
            wanted = cls or self.exactly.find(kind)
            if wanted and type(value) is not wanted:
                raise DataLoss(f"would not be given the {name} that was stored.")
        elif self.exactly:
            self.record(node, value, refuse=False)
            if difference(self.exactly.build(node), value):
                raise DataLoss(f"would not be given the {name} that was stored.")
        if not node.get("written") and class_name(type(value)) == kind:
            return True
        held = unwrapped(value)
        if cls is None:
            fits = isinstance(value, Enum) or type(value).__module__ != "builtins"
        else:
            fits = cls not in LEAVES or isinstance(held, cls)
        if not (fits or self.converts or (cls is None and type(held) in (str, int))):
            raise DataLoss(
                f"is given a {name}, and would make a {type(value).__name__} of it. "
                f"Annotate it as a {name}."
            )
        return cls in LEAVES

    def record(self, node: dict[str, Any], value: Any, *, refuse: bool = True) -> None:
        """One record that has a type of its own, without what is inside it."""
        inside = node["value"]
        if type(inside) is dict and not is_typed(inside) and not isinstance(value, RootModel):
            self._object(inside, value, outside=not refuse, named=False)

    def _set(self, node: list[Any], member: Any, outside: bool) -> None:
        """Its order is gone, so any member speaks for the class, and none can take a note."""
        for part in node:
            if type(part) is dict and not is_typed(part) and not outside:
                self.require_read(part, member, named=False)

    def _object(self, node: dict[str, Any], value: Any, *, outside: bool, named: bool) -> None:
        if not (outside and self.aliases):
            self.require_read(node, value, named=named)
        if UNSET in node and isinstance(value, BaseModel):
            known = type(value).__pydantic_fields__
            renamed = {
                name
                for name in known.keys() - node.keys()
                if set(aliases_of(known[name])) & set(node[UNSET])
            }
            value.__pydantic_fields_set__.difference_update(node[UNSET], renamed)

    def require_read(self, node: dict[str, Any], value: Any, *, named: bool) -> None:
        """Raise on what looks like a renamed field: one unknown key, and one field missing."""
        cls = type(value)
        if isinstance(value, dict):
            if self.typed_dicts and len(value) < len(node) and not self.converts:
                for name in node.keys() - value.keys() - {*NOTES}:
                    raise DataLoss(f'has the key "{name}", which its type lacks. Add that key.')
            return
        known: Any = getattr(cls, "__pydantic_fields__", None) or record_fields(value)
        if not known or node.keys() <= known.keys():
            return
        hooks = getattr(cls, "__pydantic_decorators__", None)
        unread = node.keys() - known.keys() - {*NOTES, *untyped(node.get(UNSET, ()))}
        taken = {
            name: {*aliases_of(field)} if self.aliases else set() for name, field in known.items()
        }
        unread = unread.difference(*taken.values())
        if not unread or (hooks and hooks.model_serializers):
            return
        left = unset_fields(value) if isinstance(value, BaseModel) else known
        missing = [
            name
            for name in left
            if name not in node
            and not taken[name] & node.keys()
            and getattr(known[name], "exclude", None) is not True
        ]
        old = min(unread)
        if missing:
            raise DataLoss(
                f'has "{old}", which {cls.__name__} does not know, and lacks "{missing[0]}", which '
                f"would take its default. If the field was renamed, give it "
                f"validation_alias=AliasChoices({_choices(cls, missing[0], old)}), "
                "and keep among those every alias that it has."
            )
        if named and not unread <= (getattr(value, "__pydantic_extra__", None) or {}).keys():
            raise DataLoss(f'has "{old}", which a {cls.__name__} would drop. Import its own class.')


def _choices(cls: Any, name: str, old: str) -> str:
    """A `validation_alias` replaces the field's other aliases, so it must repeat them."""
    field = getattr(cls, "__pydantic_fields__", {}).get(name)
    alias = getattr(field, "validation_alias", None) or name
    choices = [*alias.choices, old] if isinstance(alias, AliasChoices) else [alias, old]
    # Callers may still send the alias that the old name had.
    maker = getattr(cls, "model_config", {}).get("alias_generator")
    if isinstance(maker, AliasGenerator):
        maker = maker.validation_alias or maker.alias
    if maker and isinstance(former := maker(old), str):
        choices.append(former)
    written = (
        f"AliasPath({json.dumps(each.path, ensure_ascii=False)[1:-1]})"
        if isinstance(each, AliasPath)
        else f'"{each}"'
        for each in choices
    )
    return ", ".join(dict.fromkeys(written))


def aliases_of(field: Any) -> Iterator[str]:
    alias = getattr(field, "validation_alias", None)
    for choice in alias.choices if isinstance(alias, AliasChoices) else [alias]:
        if isinstance(choice, str | AliasPath):
            yield choice if isinstance(choice, str) else str(choice.path[0])
