"""An argument that a menu leaves to the agent: its type, its bounds and its schema."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import msgspec

from sagas.authoring.annotations import is_a, only_type, show, show_a
from sagas.authoring.arguments import express
from sagas.authoring.definition import Definition
from sagas.authoring.placeholder import Placeholder
from sagas.authoring.planner.strict_schema import strict_schema
from sagas.authoring.values.codec import Codec
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.nodes import Constant, Expression, Unresolved, evaluate, references
from sagas.core.notes import plain, untyped
from sagas.core.secrets import MASK

_WORDS = {
    "max_length": "a length of at most",
    "ge": "at least",
    "le": "at most",
    "choices": "one of",
}


class Ask:
    """What `menu.ask` returns."""

    def __init__(self, bounds: dict[str, Any]) -> None:
        self.bounds = bounds

    def __repr__(self) -> str:
        return "menu.ask(...)"


# Python's own errors, such as the one for `menu.ask() + 1`, show the name of the class.
Ask.__name__ = "menu.ask(...)"


class GivenArgument(NamedTuple):
    value: Any
    problems: list[str]


class Question:
    """One argument that the agent fills in. It gives the schema, and checks the agent's value."""

    def __init__(self, definition: Definition, name: str, ask: Ask, owner: object) -> None:
        self._codec = definition.codecs[name]
        if self._codec.secret:
            raise InvalidPlan(
                f"{self._codec.label} is secret, and an agent's proposal is stored unencrypted.\n"
                "Take it from the planner's input."
            )
        self._definition, self._name = definition, name
        self._schema = strict_schema(self._codec)
        self._bounds = {
            bound: self._express(bound, value, owner) for bound, value in ask.bounds.items()
        }
        fixed = {b: plain(e.value) for b, e in self._bounds.items() if isinstance(e, Constant)}
        if {"ge", "le"} <= fixed.keys() and Decimal(fixed["ge"]) > Decimal(fixed["le"]):
            raise InvalidPlan(
                f"no value of {self._codec.label} lies between ge={fixed['ge']} and "
                f"le={fixed['le']}. ge is the lower bound."
            )
        if fixed.get("choices") == []:
            raise InvalidPlan(f"the choices for {self._codec.label} are empty.")
        self.required = definition.parameters[name].required or (
            len(fixed) == len(self._bounds) and bool(self.default(None).problems)
        )

    def _express(self, bound: str, value: object, owner: object) -> Expression:
        codec, label = self._codec, f"{bound}, for {self._codec.label},"
        kind = only_type(codec.annotation)
        if bound == "choices":
            fits = not isinstance(value, str | bytes)
            if fits and not isinstance(value, Placeholder):
                value = list(value) if hasattr(value, "__iter__") else value
            wanted: Any = list[codec.annotation]  # type: ignore[name-defined]
        elif bound == "max_length":
            fits, wanted = is_a(kind, str | list | tuple | set | frozenset), int
        else:
            fits, wanted = is_a(kind, int | float | Decimal) and kind is not bool, Decimal
        if not fits:
            raise InvalidPlan(f"{label} does not apply to {show_a(codec.annotation)}.")
        expression = express(value, Codec(wanted, label), owner)
        for reference in references(expression):
            if reference.step is not None:
                raise InvalidPlan(
                    f"{label} is the {reference}. A proposal is checked before any step runs, so "
                    "a bound can come only from the input."
                )
        return expression

    @property
    def takes_null(self) -> bool:
        return any(form.get("type") == "null" for form in self._schema.get("anyOf", [self._schema]))

    def schema(self, input: object = ...) -> dict[str, Any]:
        """Its JSON Schema. Bounds go in the description, since some model APIs refuse them.

        `input` is a JSON value with its secrets masked. Without it, a bound from it is only named.
        """
        schema = dict(self._schema)
        notes = [schema.pop("description")] if "description" in schema else []
        for bound, expression in self._bounds.items():
            if input is ... and not isinstance(expression, Constant):
                limit = "the " + " and the ".join(map(str, references(expression)))
            elif (limit := self._limit(bound, input)) is None:
                notes.append(f"No value is accepted, since the input gives no usable {bound}.")
                continue
            elif bound == "choices":
                if schema.get("type") in ("string", "integer"):
                    schema["enum"] = limit
                limit = json.dumps(limit)
            notes.append(f"{_WORDS[bound].capitalize()} {limit}.")
        required = self.required or (input is not ... and self.default(input).problems)
        if not required and not self.takes_null:
            schema = {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}
            notes.append("Null takes the default.")
        return schema | ({"description": " ".join(notes)} if notes else {})

    def _limit(self, bound: str, input: object) -> Any:
        """A bound's value for this input, or `None` if no answer could meet it."""
        try:
            exact = evaluate(self._bounds[bound], lambda _: input)
            if bound != "choices":
                return plain(exact) if Decimal(str(plain(exact))).is_finite() else None
            valid = self._valid(choice for choice in untyped(exact) if choice != MASK)
            stored = (msgspec.json.decode(self._codec.to_json(choice)) for choice in valid)
            return list({json.dumps(each): each for each in map(plain, stored)}.values()) or None
        except (Unresolved, ArithmeticError, TypeError):
            return None

    def answer(self, given: object, input: object) -> GivenArgument:
        """The value as it will be stored, or all that is wrong with it."""
        return self._judged(partial(self._codec.from_given, given), given, input)

    def _judged(self, make: Callable[[], Any], given: object, input: object) -> GivenArgument:
        codec = self._codec
        try:
            value = make()
            stored = msgspec.json.decode(codec.to_json(value))
        except InvalidInput as error:
            return GivenArgument(
                None, [str(error).removeprefix(codec.label).lstrip(", ").rstrip(".")]
            )
        if isinstance(given, bool) and not isinstance(stored, bool):
            return GivenArgument(None, [f"must be a {show(only_type(codec.annotation))}"])
        return GivenArgument(stored, list(self._out_of_bounds(value, input)))

    @property
    def bounded(self) -> bool:
        return bool(self._bounds)

    def default(self, input: object) -> GivenArgument:
        """Check the default against the bounds, since the agent can choose it by omission."""
        if not self._bounds:
            return GivenArgument(None, [])
        return self._judged(partial(self._definition.default, self._name), None, input)

    def _out_of_bounds(self, value: Any, input: object) -> Iterator[str]:
        for bound, expression in self._bounds.items():
            try:
                exact = evaluate(expression, lambda _: input)
                limit = plain(exact)
                within = self._within(bound, value, untyped(exact) if bound == "choices" else limit)
            except (Unresolved, ArithmeticError, TypeError):
                # A bound that can't be checked is no reason to let the value through.
                yield f"can't be checked, since the input gives no usable {bound} for it"
                continue
            if not within:
                shown = json.dumps(limit) if bound == "choices" else limit
                yield f"must {'have' if bound == 'max_length' else 'be'} {_WORDS[bound]} {shown}"

    def _within(self, bound: str, value: Any, limit: Any) -> bool:
        if bound == "choices":
            return any(value == choice for choice in self._valid(limit))
        if value is None:
            # Null often means "no limit", which a numeric bound is there to rule out.
            return bound == "max_length"
        if bound == "max_length":
            return bool(len(value) <= limit)
        number, edge = Decimal(str(value)), Decimal(str(limit))
        return number >= edge if bound == "ge" else number <= edge

    def _valid(self, choices: Any) -> Iterator[Any]:
        for choice in choices:
            with suppress(InvalidInput):
                yield self._codec.from_json(msgspec.json.encode(choice))
