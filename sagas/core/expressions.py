"""Where an argument comes from. A literal is always wrapped, so it can't pass for a reference."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from msgspec import Struct

from sagas.core.notes import PARTS, typed, untyped

PROPOSAL = "@proposal"
"""In place of a step's id, it refers to an agent's proposal, as it was reviewed."""


class _Expression(Struct, frozen=True, omit_defaults=True, tag_field="from"):
    pass


class Constant(_Expression, frozen=True, tag="literal"):
    value: Any


class Reference(_Expression, frozen=True, tag="reference"):
    """A part of a node's output or, with no node, of the run's input."""

    step: str | None = None
    path: tuple[str | int, ...] = ()
    item: bool = False
    """Not the loop's output, but the item that it is on."""
    present: bool = False
    """Not the part itself, but whether there is one."""
    kinds: tuple[str, ...] = ()
    """Its type and then its items', where the annotation that takes it would not tell."""

    def __str__(self) -> str:
        root = (
            "input" if self.step is None else f"{'item' if self.item else 'output'} of {self.step}"
        )
        part = root + "".join(f"[{part!r}]" for part in self.path if part != PARTS)
        return f"presence of the {part}" if self.present else part


class ListOf(_Expression, frozen=True, tag="list"):
    items: tuple["Expression", ...]


class DictOf(_Expression, frozen=True, tag="dict"):
    items: dict[str, "Expression"]


Expression: TypeAlias = Constant | Reference | ListOf | DictOf
Resolver: TypeAlias = Callable[[Reference], Any]


class Unresolved(Exception):
    """A recorded value lacks the part that the plan refers to, or is not there yet."""


def references(expression: Expression) -> Iterator[Reference]:
    match expression:
        case Reference():
            yield expression
        case ListOf():
            for item in expression.items:
                yield from references(item)
        case DictOf():
            for item in expression.items.values():
                yield from references(item)


def swapped(expression: Expression, swaps: Mapping[Reference, Reference]) -> Expression:
    match expression:
        case Reference():
            return swaps.get(expression, expression)
        case ListOf():
            return ListOf(tuple(swapped(item, swaps) for item in expression.items))
        case DictOf():
            return DictOf({name: swapped(item, swaps) for name, item in expression.items.items()})
    return expression


def evaluate(expression: Expression, root: Resolver) -> Any:
    """The JSON value and its notes. `root` gives the whole of what a reference takes a part of."""
    if not isinstance(expression, Reference):
        if isinstance(expression, Constant):
            return expression.value
        if isinstance(expression, ListOf):
            return [evaluate(item, root) for item in expression.items]
        return {name: evaluate(item, root) for name, item in expression.items.items()}
    value = root(expression)
    for part in expression.path:
        value = untyped(value)
        try:
            if isinstance(value, dict):
                value = value[str(part)]
            elif isinstance(value, list) and isinstance(part, int):
                value = value[part]
            else:
                raise LookupError
        except LookupError:
            if expression.present:
                return False
            raise Unresolved(f"there is no {expression}") from None
    if expression.present:
        return untyped(value) is not None
    return typed(value, expression.kinds) if expression.kinds else value
