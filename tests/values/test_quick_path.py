"""The codec's quick path for simple values gives just what its full path gives."""

import copy
import itertools
import json
import random
from datetime import date, datetime
from decimal import Decimal
from enum import IntEnum, StrEnum
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PrivateAttr,
    SecretStr,
    create_model,
)

from sagas import InvalidInput
from sagas.authoring.values.codec import Codec
from tests.values.judge import observed

Word, Level = StrEnum("Word", {"A": "a"}), IntEnum("Level", {"LOW": 1})
TEXTS = ["", "a", "1", ' é\0😀"\\ ', "$sagas.unset", "$sagas.secret"]
LEAVES = {
    int: [0, 1, -(2**70), 2**53 + 1],
    str: TEXTS,
    bool: [True, False],
    None: [None],
    float: [1.0, -0.0, 0.1, 1e300, 1e22, 5e-324, 1.2345e-7],
    Decimal: [Decimal("1.50"), Decimal("1E+3"), Decimal("-0.00"), Decimal("1." + "1" * 40)],
    date: [date(2030, 1, 2), date(1, 1, 1), date(1970, 1, 1)],
    UUID: [UUID(int=7)],
    Literal["a", "1"]: ["a", "1"],
    Annotated[int, Field(gt=0)]: [1, 2, 0],
    Annotated[str, Field(max_length=1)]: ["a", "", "ab"],
    Annotated[Decimal, Field(decimal_places=1)]: [Decimal("1.5"), Decimal("1.55")],
    Annotated[float, Field(strict=True)]: [1.0, 2.5],
}
ODD = [
    *(None, True, 1, 1.0, 2**53 + 1, 10**4400, "1", "\ud800", b"a", Word.A, Level.LOW, [], {}),
    *(float("nan"), float("inf"), Decimal("NaN"), datetime(2030, 1, 2), SecretStr("s"), (1,)),
    *({1: 1}, {"$sagas.type": "str", "value": "a"}, "x" * 2**20),
]
CONFIGS = [{}, {}, {}, {"extra": "forbid"}, {"strict": True}, {"frozen": True}]
CONFIGS += [{"extra": "allow"}, {"str_strip_whitespace": True}]
names = (f"Model{number}" for number in itertools.count())


def some_type(rng, depth):
    """An annotation, and a function that makes its values. Its argument is the chance of a slip."""
    kind = rng.choice(["leaf", "list", "dict", "optional", "model", "model"]) if depth else "leaf"
    if kind == "leaf":
        annotation, values = rng.choice(list(LEAVES.items()))
        make = lambda slip: rng.choice(values)  # noqa: E731
    elif kind == "model":
        annotation, make = some_model(rng, depth)
    else:
        inner, item = some_type(rng, depth - 1)
        annotation, make = {
            "list": (list[inner], lambda slip: [item(slip) for _ in range(rng.randrange(3))]),
            "dict": (dict[str, inner], lambda slip: {k: item(slip) for k in rng.sample(TEXTS, 1)}),
            "optional": (inner and inner | None, lambda slip: rng.choice([None, item(slip)])),
        }[kind]
    return annotation, lambda slip: rng.choice(ODD) if rng.random() < slip else make(slip)


def some_model(rng, depth):
    parts = {name: some_type(rng, depth - 1) for name in rng.sample("abc", rng.randint(1, 3))}
    if rng.random() < 0.3:
        parts["twin"] = rng.choice(list(parts.values()))
    defaults = {name: make(0.1) for name, (_, make) in parts.items() if rng.random() < 0.4}
    fields = {name: (each, defaults.get(name, ...)) for name, (each, _) in parts.items()}
    cls = create_model(next(names), __config__=ConfigDict(**rng.choice(CONFIGS)), **fields)
    subclass = create_model(next(names), __base__=cls)

    def make(slip):
        given = [name for name in parts if rng.random() > (0.4 if name in defaults else slip)]
        held = {name: parts[name][1](slip) for name in given}
        if rng.random() < slip:
            return rng.choice([held, subclass.model_construct(**held)])
        model = cls.model_construct(**held)
        if rng.random() < slip:
            vars(model)[rng.choice([*parts, "cached"])] = rng.choice(ODD)
        if rng.random() < slip and vars(model):
            first = next(iter(vars(model)))
            vars(model)[first] = vars(model).pop(first)
        return model

    return cls, make


def altered(rng, node):
    """JSON as another version of the type might have written it."""
    if isinstance(node, dict):
        names = [name for name in node if rng.random() > 0.15]
        return {name + "x" * (rng.random() < 0.15): altered(rng, node[name]) for name in names}
    if isinstance(node, list):
        return [altered(rng, item) for item in node]
    return rng.choice([1, 2**53 + 1, 1.5, "1", None, float("inf")]) if rng.random() < 0.2 else node


def outcome(method, given):
    try:
        return method(given)
    except InvalidInput as error:
        return InvalidInput, str(error)


def both_paths(annotation):
    quick = Codec(annotation, "it")
    full = copy.copy(quick)
    full._shape = None
    return quick, full


@pytest.mark.parametrize("seed", range(8))
def test_both_paths_give_the_same_bytes_values_and_errors(seed):
    rng, quickly, refused = random.Random(seed), 0, 0
    for _ in range(40):
        annotation, make = some_type(rng, rng.randrange(4))
        quick, full = both_paths(annotation)
        for slip in (0, 0, 0, 0.1, 0.1, 0.3):
            value = make(slip)
            text = outcome(full.record, value)
            assert outcome(quick.record, value) == text
            assert outcome(quick.to_json, value) == outcome(full.to_json, value)
            quickly += quick._write_simple(value) is not None
            if not isinstance(text, bytes):
                refused += 1
                continue
            assert observed(quick.from_python(value)) == observed(full.from_python(value))
            changed = json.dumps(altered(rng, json.loads(text)), separators=(",", ":")).encode()
            for each in (text, changed):
                assert outcome(quick.rewrite, each) == outcome(full.rewrite, each)
                read = [outcome(codec.from_json, each) for codec in (quick, full)]
                assert observed(read[0]) == observed(read[1])
    assert quickly > 50 and refused > 10


class Private(BaseModel):
    _seen: int = PrivateAttr(0)


class Aliased(BaseModel):
    a: int = Field(alias="A")


class Excluded(BaseModel):
    a: int = Field(0, exclude=True)


class Tree(BaseModel):
    below: list["Tree"]


class Made(BaseModel):
    def __init__(self, **fields):
        super().__init__(**fields)


@pytest.mark.parametrize(
    "annotation",
    [
        *(Private, Aliased, Excluded, Tree, Made, Any, int | str, list, dict[int, int], SecretStr),
        Annotated[int, AfterValidator(abs)],
        Annotated[int, PlainSerializer(str)],
    ],
)
def test_a_type_that_may_change_a_value_gets_the_full_checks(annotation):
    assert Codec(annotation, "it")._shape is None


def test_each_reading_is_a_fresh_object():
    cls = create_model("Basket", items=(list[int], ...))
    codec = Codec(cls, "it")
    text = codec.record(cls(items=[1]))
    codec.from_json(text).items.append(2)
    assert codec.from_json(text).items == [1]


def test_a_small_value_of_shared_parts_is_refused_without_being_written():
    with pytest.raises(InvalidInput, match="has over 1,048,576 items"):
        Codec(list[list[list[int]]], "it").record([[[0] * 5_000] * 5_000] * 5_000)
