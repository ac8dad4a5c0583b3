"""Telling whether a call would repeat an earlier one's effect."""

from collections.abc import Mapping
from typing import Any

import msgspec

from sagas.authoring.definition import Definition
from sagas.core.effects import effect_state
from sagas.core.errors import InvalidInput
from sagas.core.notes import plain
from sagas.core.state import AT_REST
from sagas.engine.snapshot import Snapshot

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_MADE_AFRESH = object()


def is_live(session: Snapshot, step_id: str) -> bool:
    """Whether the step is in effect, may be, or may yet come to be."""
    record = session.state.step(step_id)
    under_way = record.do is not None and record.do.phase not in AT_REST
    return under_way or effect_state(record) in ("standing", "unknown", "unconfirmed")


def is_same(definition: Definition, recorded: bytes, given: bytes, paths: tuple[str, ...]) -> bool:
    """Compare two calls at these paths, or in all their arguments.

    It is by value, since a model that is run again may write 10 as "10.0", or spell out a default.
    """
    old, new = _split(recorded), _split(given)
    return all(_is_same_at(definition, old, new, each) for each in paths or definition.parameters)


def _is_same_at(
    definition: Definition,
    old: Mapping[str, msgspec.Raw],
    new: Mapping[str, msgspec.Raw],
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
    first, second = (_comparable(_at(each, parts)) for each in values)
    return bool(first == second)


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


def _comparable(value: Any) -> Any:
    """A form in which `==` ignores which fields were set, and what a factory made for the rest."""
    if fields := getattr(type(value), "model_fields", None):
        made = {name for name, field in fields.items() if field.default_factory}
        empty = {name for name in made if not getattr(value, name)}
        left_out = (made - value.model_fields_set) | empty
        return type(value), {name: _comparable(v) for name, v in value if name not in left_out}
    if isinstance(value, Mapping):
        return {name: _comparable(each) for name, each in value.items()}
    return [*map(_comparable, value)] if isinstance(value, list | tuple) else value
