"""Refuses a misspelt key, which pydantic would ignore while its field took the default."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from sagas.authoring.values.equality import record_fields, unset_fields
from sagas.authoring.values.restoring import aliases_of, unwrapped
from sagas.core.errors import InvalidInput

_DEFAULT = ("default", "default")


def require_no_near_miss(
    ignored: Iterable[object], left: Mapping[str, Collection[str]], label: str
) -> None:
    """`left` has the fields that were not given, each with the keys that would give it."""
    for key in ignored if left else ():
        for name, keys in left.items():
            if isinstance(key, str) and any(_is_near(key, each) for each in keys):
                raise InvalidInput(
                    f'{label} has the unknown key "{key:.80}" and lacks "{name}", which would be '
                    f'left to its default. Correct the key, or give "{name}" too.'
                )


def _is_near(key: str, name: str) -> bool:
    """Whether they differ only by case, punctuation and one typo.

    Short or numbered names don't count, since those often differ by one character on purpose.
    """
    spelt = ("".join(filter(str.isalnum, each.casefold())) for each in (key, name))
    short, long = sorted(spelt, key=len)
    if short == long:
        return True
    if len(long) < 4 or [*filter(str.isdigit, short)] != [*filter(str.isdigit, long)]:
        return False
    same = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    one, other = short[same:], long[same:]
    swapped = one == other[1::-1] + other[2:]
    return one == other[1:] or swapped or (len(long) > 4 and one[1:] == other[1:])


class TypoChecker:
    """Checks one annotation. It reads the core schema, which has the aliases of dataclasses too."""

    def __init__(self, schema: object, label: str) -> None:
        self._label = label
        self._aliases: dict[str, list[str]] = defaultdict(list)
        self._typed_dicts: list[Collection[str]] = []
        for part in _parts(schema):
            if part.get("type") == "typed-dict":
                self._typed_dicts.append(part["fields"].keys())
                named = part["fields"].items()
            elif part.get("type") == "dataclass-args":
                named = [(field["name"], field) for field in part["fields"]]
            else:
                continue
            for name, field in named:
                self._aliases[name] += _texts(field.get("validation_alias"))

    def read(self, given: Any, value: Any, path: str = "") -> None:
        """Raise `InvalidInput` if a misspelt key in `given` left a field of `value` unset."""
        if isinstance(given, list | tuple | deque):
            value = unwrapped(value)
            if isinstance(value, list | tuple | deque) and len(given) == len(value):
                for index, (part, item) in enumerate(zip(given, value, strict=True)):
                    self.read(part, item, f"{path}.{index}")
            elif isinstance(value, set | frozenset) and len({*map(type, value)}) == 1:
                # Its order is gone, so any member speaks for the class.
                for part in (part for part in given if isinstance(part, Mapping)):
                    self._record(part, next(iter(value)), path, alone=False)
        elif isinstance(given, Mapping):
            value = unwrapped(value)
            whole = isinstance(value, dict) and len(given) == len(value)
            if whole and not self._aliases.keys() & value:
                for (key, part), item in zip(given.items(), value.values(), strict=True):
                    self.read(part, item, f"{path}.{key}")
            else:
                self._record(given, value, path)

    def _record(self, given: Mapping[Any, Any], value: Any, path: str, alone: bool = True) -> None:
        held = value if isinstance(value, dict) else record_fields(value)
        if held is None:
            return
        names = [*held]
        if held is value:
            fitting = (keys for keys in self._typed_dicts if all(name in keys for name in held))
            names += [name for keys in fitting for name in keys]
        declared = getattr(type(value), "__pydantic_fields__", {})
        keys = {
            name: [*aliases_of(declared.get(name)), *self._aliases.get(name, ()), name]
            for name in names
        }
        absent = [name for name in keys if not any(key in given for key in keys[name])]
        if isinstance(value, BaseModel) and alone:
            # A validator may have filled it in from the other key.
            absent = [name for name in unset_fields(value) if name in absent]
        known = {key for each in keys.values() for key in each}
        require_no_near_miss(
            (key for key in given if key not in known),
            {keys[name][0]: keys[name] for name in absent if isinstance(name, str)},
            f"{self._label}, at {path[1:]}," if path else self._label,
        )
        for name, item in held.items() if alone else ():
            for key in [key for key in keys[name] if key in given][:1]:
                self.read(given[key], item, f"{path}.{key}")


def _parts(schema: object) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        schema = [part for key, part in schema.items() if (key, schema.get("type")) != _DEFAULT]
    for part in schema if isinstance(schema, list | tuple) else ():
        yield from _parts(part)


def _texts(alias: object) -> list[str]:
    """A core schema's alias is a key, a path, or a list of paths."""
    if isinstance(alias, list):
        paths = alias if isinstance(alias[0], list) else [alias]
        return [path[0] for path in paths]
    return [alias] if isinstance(alias, str) else []
