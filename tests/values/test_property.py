"""Generated types and values, through every way that a value reaches a step."""

import dataclasses
import itertools
import random
from collections import OrderedDict, deque
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from typing import Annotated, Any, Literal, NamedTuple, Union
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    RootModel,
    SecretStr,
    create_model,
)
from typing_extensions import TypedDict

from sagas import Rejected
from sagas.testing import Harness
from tests.values.judge import observed
from tests.values.rig import annotate, define, new_shop, taker

BERLIN = ZoneInfo("Europe/Berlin")
Colour = Enum("Colour", {"RED": "1", "BLUE": 2})
Level = IntEnum("Level", {"LOW": 1})
Word = StrEnum("Word", {"ONE": "1"})
# Many have the same JSON, so that a union which guesses will guess wrongly.
KEYS = {
    int: [0, 1, -(2**70)],
    str: ["", "1", "1.50", "2030-01-02", "é\0😀"],
    Decimal: [Decimal("1"), Decimal("1.50"), Decimal("1E+3"), Decimal("-0.00")],
    date: [date(2030, 1, 2)],
    UUID: [UUID(int=7)],
    bytes: [b"1", b"", b"\xff\x00"],
}
PLAIN = KEYS | {
    bool: [True, False],
    float: [1.0, -0.0, 1e300, 0.1],
    time: [time(1, 2, 3, 4), time(1, tzinfo=UTC)],
    timedelta: [timedelta(-1, 5, 1), timedelta(seconds=1)],
    datetime: [
        datetime(2030, 1, 2),
        datetime(2030, 1, 2, tzinfo=UTC),
        datetime(2030, 1, 2, tzinfo=timezone(timedelta(hours=-3, seconds=7))),
        datetime(2027, 3, 27, 9, tzinfo=BERLIN),
        datetime(2027, 10, 31, 2, 30, tzinfo=BERLIN),
        datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=BERLIN),
    ],
}
DECLARED = {
    Colour: list(Colour),
    Level: list(Level),
    Word: list(Word),
    Literal["1", 2]: ["1", 2],
}
Cents = Annotated[
    int,
    PlainSerializer(lambda euros: str(euros * 100)),
    BeforeValidator(lambda given: int(given) // 100 if isinstance(given, str) else given),
]
Doubled = Annotated[int, AfterValidator(lambda number: number * 2)]


class Maker:
    """Each method gives an annotation, and a value of exactly that type."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count()

    def anything(self, depth):
        ways = [self.leaf, self.untyped]
        if depth:
            ways += [self.collection, self.mapping, self.union, self.record, self.model, self.model]
        return self.random.choice(ways)(depth - 1)

    def leaf(self, _, among=PLAIN | DECLARED):
        kind = self.random.choice(list(among))
        return kind, self.random.choice(among[kind])

    def untyped(self, depth):
        value = self.leaf(0, PLAIN)[1]
        for _ in range(self.random.randrange(3)):
            key = self.leaf(0, KEYS)[1]
            wrapped = [[value], (value, 1), {key: value}, deque([value]), OrderedDict(a=value)]
            value = self.random.choice(wrapped)
        return Any, value

    def collection(self, depth):
        (kind, value), (key, member) = self.anything(depth), self.leaf(0, KEYS)
        return self.random.choice(
            [
                (list[kind], [value, value]),
                (tuple[kind, ...], (value,)),
                (tuple[key, kind], (member, value)),
                (set[key], {member}),
                (frozenset[key], frozenset(KEYS[key])),
            ]
        )

    def mapping(self, depth):
        (key, name), (kind, value) = self.leaf(0, KEYS), self.anything(depth)
        return dict[key, kind], {name: value}

    def union(self, depth):
        kind, value = self.random.choice([self.leaf, self.model])(depth)
        # A twin has the same fields, and so the same JSON.
        twin = self.twin(kind) if hasattr(kind, "model_fields") else self.leaf(0)[0]
        options = [kind, twin, None]
        self.random.shuffle(options)
        return Union[tuple(options)], value  # noqa: UP007

    def twin(self, model):
        fields = {name: (field.annotation, field) for name, field in model.model_fields.items()}
        return create_model(self.name(), **fields)

    def record(self, depth):
        name, (kind, value) = self.name(), self.anything(depth)
        match self.random.randrange(4):
            case 0:
                cls = dataclasses.make_dataclass(name, [("a", kind), ("b", int, 3)])
                return cls, cls(value)
            case 1:
                cls = NamedTuple(name, [("a", kind)])  # noqa: UP014
                return cls, cls(value)
            case 2:
                return TypedDict(name, {"a": kind, "b": int}, total=False), {"a": value}
        cls = create_model(name, __base__=RootModel[kind])
        return cls, cls(value)

    def model(self, depth):
        (kind, value), chance = self.anything(depth), self.random.random
        alias = "theA" if chance() < 0.3 else None
        fields, given = {"a": (kind, Field(alias=alias))}, {alias or "a": value}
        optional = {
            "note": (str | None, None, "x"),
            "price": (Cents, 1, 12),
            "twice": (Doubled, 0, 4),
            "tags": (list[int], Field(default_factory=list), [1]),
            "card": (SecretStr | None, None, SecretStr("4242")),
        }
        for name, (annotation, default, other) in optional.items():
            if chance() < 0.3:
                fields[name] = (annotation, default)
                given |= {name: other} if chance() < 0.5 else {}
        extras = chance() < 0.2
        config = ConfigDict(extra="allow" if extras else self.random.choice(["ignore", "forbid"]))
        declared = cls = create_model(self.name(), __config__=config, **fields)
        if chance() < 0.2:
            cls = create_model(self.name(), __base__=declared, region=(str, "eu"))
        return declared, cls(**given, **({"more": (1, Decimal(2))} if extras else {}))

    def name(self):
        return f"Made{next(self.numbers)}"


@pytest.mark.parametrize("batch", range(6))
def test_every_receiver_sees_exactly_what_was_given(batch):
    for seed in range(batch * 20, batch * 20 + 20):
        check(seed)


def check(seed):
    kind, value = Maker(seed).anything(3)
    box, seen, shop = create_model("Box", held=(kind, ...), many=(list[kind], ...)), {}, new_shop()
    names = ("input", "output", "field", "item", "looped", "chosen", "nested", "signal", "resolved")
    take = {name: taker(shop, name, kind, seen) for name in (*names, "session")}
    take["nested"] = taker(shop, "nested.dict", dict[str, kind], seen)

    boxed = box.model_construct(held=value, many=[value])
    pack = shop.readonly("pack")(annotate(lambda ctx: boxed, return_=box))
    yes = shop.readonly("yes")(annotate(lambda ctx: True, return_=bool))
    make = shop.compensable("make")(annotate(lambda ctx, x: value, x=kind, return_=kind))
    lost = shop.irreversible("lost", approval="never")(annotate(lambda ctx: 1 / 0, return_=kind))

    def unmake(ctx, x, result):
        seen.update(undo_argument=x, undo_result=result)

    make.undo()(annotate(unmake, x=kind, result=kind))

    @shop.readonly("fail")
    def fail(ctx):
        raise Rejected("no")

    def flow(plan, given):
        plan.do(take["input"], given)
        made, packed = plan.do(make, given), plan.do(pack)
        plan.do(take["output"], made)
        plan.do(take["field"], packed.held)
        plan.do(take["item"], packed.many[0])
        plan.map(plan.map(packed.many, lambda item: item), lambda x: plan.do(take["looped"], x))
        plan.do(take["chosen"], plan.choose(plan.do(yes), lambda: made, lambda: given))
        plan.do(take["nested"], {"a": made})
        plan.do(take["signal"], plan.wait_for("news", kind, timeout=60))
        plan.do(take["resolved"], plan.do(lost))
        plan.do(fail)

    saga = define(shop, flow, kind)
    with Harness(shop) as harness:
        report = harness.run(saga, value, signals={"news": value}, key="k")
        assert report.unknown == ["lost"], (seed, kind, value, report.reason)
        harness.get(report.run_id).resolve("lost", landed=True, output=value)
        harness.advance(60)
        assert saga.start(value, key="k").id == report.run_id
        with shop.session("s") as session:
            session.do(take["session"], value)
        assert "$sagas." not in str(harness.get(report.run_id).report().as_dict())
    seen["nested"] = seen.pop("nested.dict")["a"]
    expected = dict.fromkeys((*names, "session", "undo_argument", "undo_result"), observed(value))
    assert {name: observed(each) for name, each in seen.items()} == expected, (seed, kind, value)
