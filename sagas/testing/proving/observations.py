"""Copies of what `observe` returns, and the difference between two of them in words."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from typing import Any, SupportsBytes

import pydantic_core
from pydantic import BaseModel

from sagas.core.errors import InvalidInput


def snapshot(value: object) -> Any:
    """A copy that later calls can't change, and that is equal to another only if its data is.

    Other objects are refused, since many compare by their id or their primary key alone.
    """
    if isinstance(value, SupportsBytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, BaseModel):
        return snapshot(dict(value))
    if is_dataclass(value):
        return {each.name: snapshot(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, Mapping):
        return {name: snapshot(item) for name, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(snapshot, value), key=repr)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [snapshot(item) for item in value]
    try:
        pydantic_core.to_jsonable_python(value)
    except pydantic_core.PydanticSerializationError:
        raise InvalidInput(
            f"it returned a {type(value).__name__}. Return the data itself: numbers, text, lists, "
            "dicts, dataclasses or pydantic models"
        ) from None
    return value


def parts(value: Any, at: str = "") -> Counter[str]:
    """Each thing that a snapshot holds, and where."""
    if isinstance(value, dict):
        return sum((parts(item, f"{at}[{name!r}]") for name, item in value.items()), Counter())
    return Counter(f"{at} {item!r}" for item in (value if isinstance(value, list) else [value]))


def difference(old: Any, new: Any) -> str:
    return "; ".join(_changes(old, new, ""))


def _changes(old: Any, new: Any, at: str) -> Iterator[str]:
    where = f"{at} " if at else ""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            if name in old and name in new:
                yield from _changes(old[name], new[name], f"{at}[{name!r}]")
            elif name in new:
                yield f"{at}[{name!r}] appeared as {new[name]!r}"
            else:
                yield f"{at}[{name!r}] is gone"
    elif isinstance(old, list) and isinstance(new, list):
        gained, lost = list(new), []
        for item in old:
            if item in gained:
                gained.remove(item)
            else:
                lost.append(item)
        yield from (f"{where}lost {item!r}" for item in lost)
        yield from (f"{where}gained {item!r}" for item in gained)
        if not (gained or lost):
            yield f"{where}has the same items in another order"
    else:
        yield f"{where}went from {old!r} to {new!r}"
