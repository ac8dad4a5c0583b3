import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any, NamedTuple

import pytest
from pydantic import BaseModel, BeforeValidator, Field, RootModel, field_validator
from typing_extensions import TypedDict

from sagas import Catalogue, Ctx, InvalidPlan, Plan, Sagas
from sagas.core.nodes import evaluate
from sagas.core.notes import plain
from sagas.core.plan import RunPlan


class Point(NamedTuple):
    x: int
    y: int


class Row(TypedDict):
    n: int


@dataclass
class Box:
    size: int


class Colour(str, Enum):  # noqa: UP042
    RED = "red"


class Order(BaseModel):
    sku: str
    qty: int = Field(default=1, alias="Qty")
    boxes: list[Box] = []
    at: Point | None = None
    row: Row | None = None
    prices: dict[str, int] = {}
    tags: RootModel[list[str]] | None = None

    @property
    def label(self) -> str:
        return self.sku


def words(text: Any) -> Any:
    return text.split() if isinstance(text, str) else text


class Parsed(BaseModel):
    words: list[str]
    _split = field_validator("words", mode="before")(lambda text: words(text))


INPUT = {"sku": "tea", "qty": 2, "boxes": [{"size": 3}], "at": [4, 5], "row": {"n": 6}}
INPUT |= {"prices": {"a": 7}, "tags": ["t"]}

steps = Catalogue()


@steps.readonly("echo")
def echo(ctx: Ctx, value: Any = None) -> Any:
    return value


@steps.readonly("count")
def count(ctx: Ctx, qty: int) -> int:
    return qty


@steps.readonly("place")
def place(ctx: Ctx, order: Order) -> Order:
    return order


@steps.readonly("parse")
def parse(ctx: Ctx, a: Annotated[list[str], BeforeValidator(words)], b: Parsed) -> None: ...


def nothing(ctx: Ctx) -> None: ...


Trace = Callable[[Callable[[Any, Any], Any]], RunPlan]


@pytest.fixture
def trace(shop: Sagas) -> Trace:
    shop.include(steps)

    def traced(body: Callable[[Any, Any], Any]) -> RunPlan:
        @shop.saga(f"s{len(shop._blueprints)}")
        def saga(plan: Plan, o: Order) -> Any:
            return body(plan, o)

        return saga._blueprint.plan

    return traced


def problem_of(error: Exception) -> str:
    """The message without the line that it quotes, which may hold the very text to look for."""
    return re.sub(r"(\nIn \S+, line \d+): .*", r"\1", str(error))


def argument(plan: RunPlan, name: str) -> Any:
    return plain(evaluate(plan.steps[-1].args[name], lambda _: INPUT))


def test_steps_follow_one_another_and_refer_to_earlier_outputs(trace: Trace) -> None:
    plan = trace(lambda p, o: p.do(count.named("again"), p.do(count, qty=o.qty)))
    assert [(s.id, s.step) for s in plan.steps] == [("count", "count"), ("again", "count")]
    assert str(plan.steps[1].args["qty"]) == "output of count"
    assert str(plan.document.result) == "output of again"


@pytest.mark.parametrize(
    ("pick", "value"),
    [
        (lambda o: o.qty, 2),
        (lambda o: o.boxes[-1].size, 3),
        (lambda o: (o.at.x, o.at[1]), [4, 5]),
        (lambda o: o.row["n"], 6),
        (lambda o: o.prices["a"], 7),
        (lambda o: o.tags.root[0], "t"),
        (lambda o: {7: [o.sku, 1]}, {"7": ["tea", 1]}),
        (lambda o: {"from": "reference", "path": []}, {"from": "reference", "path": []}),
    ],
)
def test_a_placeholder_is_picked_apart_and_put_together(
    trace: Trace, pick: Any, value: Any
) -> None:
    plan = trace(lambda p, o: p.do(echo, pick(o)))
    assert argument(RunPlan.decode(plan.text), "value") == value


@pytest.mark.parametrize("pick", [lambda o: {Colour.RED: [o.sku, 1]}, lambda o: Box(o.qty)])
def test_a_class_is_not_put_together_for_an_argument_with_no_type(trace: Trace, pick: Any) -> None:
    with pytest.raises(InvalidPlan, match='argument "value" of step "echo"'):
        trace(lambda p, o: p.do(echo, pick(o)))


def test_a_model_given_as_a_dict_may_use_its_aliases(trace: Trace) -> None:
    plan = trace(lambda p, o: p.do(place, {"sku": "x", "Qty": o.qty}))
    assert argument(plan, "order") == {"sku": "x", "qty": 2}


def test_a_validator_may_take_another_shape_than_its_type(trace: Trace) -> None:
    plan = trace(lambda p, o: p.do(parse, o.sku, {"words": o.sku}))
    recorded = parse._definition.record_args({name: argument(plan, name) for name in "ab"})
    assert recorded == b'{"a":["tea"],"b":{"words":["tea"]}}'


@pytest.mark.parametrize(
    ("misuse", "says"),
    [
        (lambda o: 1 if o.qty else 2, "branch on it"),
        (lambda o: o.qty > 1, "compare it"),
        (lambda o: o.sku in {"a"}, "compare it"),
        (lambda o: f"{o.sku}", "format it"),
        (lambda o: f"{o.sku!r}", "made from a placeholder"),
        (lambda o: Box(repr(o.sku)), "made from a placeholder"),  # type: ignore[arg-type]
        (lambda o: 2 * o.qty, "do arithmetic"),
        (lambda o: int(o.qty), "convert it"),
        (lambda o: list(o.boxes), "loop over it"),
        (lambda o: o.boxes[1:], "literal index"),
        (lambda o: o.prices[o.sku], "literal index"),
        (lambda o: o.sku.upper(), "Methods and properties"),
        (lambda o: o.label, "Methods and properties"),
        (lambda o: Order(sku=o.sku), "pass a dict of its fields"),
    ],
)
def test_using_a_placeholder_as_a_value_points_to_a_readonly_step(
    trace: Trace, misuse: Any, says: str
) -> None:
    with pytest.raises(InvalidPlan, match="readonly step") as caught:
        trace(lambda p, o: p.do(echo, misuse(o)))
    assert says in problem_of(caught.value)


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (lambda p, o: p.do(echo, o.skuu), "Did you mean .sku?"),
        (lambda p, o: p.do(echo, o.row.n), 'Did you mean ["n"]?'),
        (lambda p, o: p.do(echo, o.at[2]), "has no item 2"),
        (lambda p, o: p.do(count), 'step "count" needs the argument "qty"'),
        (lambda p, o: p.do(count, qtty=1), 'takes no argument "qtty". Did you mean "qty"?'),
        (lambda p, o: p.do(count, 1, 2), 'step "count" is given too many'),
        (lambda p, o: p.do(count, 1, qty=2), 'step "count" is given "qty" twice'),
        (lambda p, o: p.do(count, "x"), 'argument "qty" of step "count" is not valid'),
        (lambda p, o: p.do(count, o.boxes[0]), "Pass one of its fields: size"),
        (lambda p, o: p.do(count, [o.qty]), 'step "count" is an int, but is given a list'),
        (lambda p, o: p.do(place, o.sku), 'step "place" is an Order, but is given the input'),
        (lambda p, o: p.do(place, {"sku": o}), '"sku" in argument "order" of step "place"'),
        (lambda p, o: p.do(place, {"qty": o.qty}), 'needs the field "sku"'),
        (lambda p, o: p.do(place, {"sku": o.sku, "qtty": 1}), 'has no field "qtty"'),
        (lambda p, o: p.do(nothing), "Pass the decorated function itself"),
        (lambda p, o: p.do(Catalogue().readonly("echo")(nothing)), "include(...)"),
        (lambda p, o: [p.do(echo), p.do(echo)], 'named("echo-2")'),
        (lambda p, o: p.do(echo.named("a b")), "can't be a step's id"),
        (lambda p, o: None, "has no steps"),
    ],
)
def test_a_wrong_plan_says_where_and_the_way_out(trace: Trace, body: Any, says: str) -> None:
    with pytest.raises(InvalidPlan) as caught:
        trace(body)
    assert says in problem_of(caught.value)


def test_nothing_leaks_from_one_saga_to_another(trace: Trace) -> None:
    kept: list[Any] = []
    trace(lambda p, o: kept.extend((p, p.do(echo))))
    with pytest.raises(InvalidPlan, match="from another saga"):
        trace(lambda p, o: p.do(echo, kept[1]))
    with pytest.raises(InvalidPlan, match="this plan is finished"):
        kept[0].do(echo)


@pytest.mark.parametrize(
    ("kind", "says"),
    [("compensable", "@nothing.undo()"), ("pivot", "approval="), ("irreversible", "approval=")],
)
def test_a_saga_refuses_an_incomplete_step(shop: Sagas, trace: Trace, kind: str, says: str) -> None:
    step = getattr(shop, kind)("half")(nothing)
    with pytest.raises(InvalidPlan, match='step "half"') as caught:
        trace(lambda p, o: p.do(step))
    assert says in problem_of(caught.value)


def test_a_probe_declared_below_the_saga_is_part_of_its_plan(shop: Sagas) -> None:
    step = shop.retriable("send")(nothing)
    blueprint = shop.saga("s", version="b", deadline=2)(lambda p, o: p.do(step))._blueprint
    before = blueprint.plan.hash
    step.probe()(lambda ctx: None)
    document = blueprint.plan.document
    assert blueprint.plan.hash != before
    assert (document.catalogue["send"].do.probe, document.version, document.deadline) == (
        (True, "b", 2000)
    )


async def later(plan: Plan, o: int) -> None: ...
def wrong_result(plan: Plan, o: int) -> Order:
    return plan.do(count, o)  # type: ignore[return-value]


@pytest.mark.parametrize(
    ("define", "says"),
    [
        (lambda shop: shop.saga("s")(later), "plain function of two parameters"),
        (lambda shop: shop.saga("s")(lambda plan: None), "plain function of two parameters"),
        (lambda shop: shop.saga("s")(wrong_result), 'the result of saga "s" is an Order'),
        (lambda shop: shop.saga(later), "a saga needs a name"),
        (lambda shop: shop.saga("s", version=1.5), "number or text"),
        (lambda shop: shop.saga("s", deadline=0), "above zero"),
        (lambda shop: [shop.saga("s")(lambda p, o: p.do(echo)) for _ in "ab"], "defined twice"),
    ],
)
def test_a_wrong_saga_is_refused(shop: Sagas, define: Any, says: str) -> None:
    shop.include(steps)
    with pytest.raises(InvalidPlan, match=says):
        define(shop)


def test_a_plan_has_at_most_ten_thousand_steps(trace: Trace) -> None:
    def long(n: int) -> RunPlan:
        return trace(lambda p, o: [p.do(echo.named(f"s{i}")) for i in range(n)][-1])

    assert len(long(10_000).steps) == 10_000
    with pytest.raises(InvalidPlan, match="at most 10,000 steps"):
        long(10_001)
