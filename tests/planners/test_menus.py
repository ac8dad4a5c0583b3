"""Declaring a planner, and the schema that it gives a model."""

import enum
from datetime import date
from typing import Annotated, Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from sagas import Ctx, InvalidPlan, Menu
from tests.planners.store import SOUND, Order, plan

STRICT = {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf"}


def assert_strict(schema):
    assert schema.keys() <= STRICT | {"description"}
    assert ("type" in schema) != ("anyOf" in schema)
    if schema.get("type") == "object":
        assert schema["required"] == list(schema["properties"]) != []
        assert schema["additionalProperties"] is False
    parts = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    for part in [*parts, *([schema["items"]] if schema.get("type") == "array" else ())]:
        assert_strict(part)


def test_the_schema_is_strict_and_admits_what_the_validator_does(store):
    schema = store.planner.schema()
    assert_strict(schema)
    assert schema["type"] == "object"
    sound = plan(*SOUND, ("coupon", {"amount": 5, "why": "late"}), ("mail", {"note": None}))
    jsonschema.validate(sound, schema)
    assert store.planner.review(sound, Order()).accepted
    for step in ("credit", ("reserve", {"sku": "gold"}), ("coupon", {"amount": 5, "why": "whim"})):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(plan(step), schema)
    told = str(schema)
    for words in (
        "reserve: Hold stock. Required.",
        "Comes after reserve. Runs only after capture.",
        "At least 1. At most the input['total'].",
        "A length of at most 40. Null takes the default.",
    ):
        assert words in told.replace("\\'", "'")


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Parcel(BaseModel):
    speed: Speed = Field(description="How soon.")
    on: date | None = None
    kind: Literal["box"] = "box"
    sizes: list[Annotated[int, Field(gt=0)]] = Field(alias="Sizes")


class Tree(BaseModel):
    branches: list["Tree"]


def asking_for(store, annotation, **bounds):
    def send(ctx: Ctx, what: annotation) -> None:
        store.calls.append(what)

    step = store.shop.retriable("send")(send)
    return store.shop.planner("p")(lambda menu, _: menu.offer(step, menu.ask(**bounds)))


def test_a_model_can_be_asked_for(store):
    planner = asking_for(store, Parcel)
    assert_strict(planner.schema())
    parcel = {"speed": "fast", "on": "2027-01-02", "kind": "box", "sizes": [3]}
    proposal = plan(("send", {"what": parcel}))
    jsonschema.validate(proposal, planner.schema())
    planner.start(proposal, None).wait()
    assert store.calls == [Parcel(speed=Speed.FAST, on=date(2027, 1, 2), Sizes=[3])]


@pytest.mark.parametrize("answer", [True, None])
def test_neither_true_nor_null_passes_for_a_bounded_number(store, answer):
    planner = asking_for(store, int | None, le=5)
    [finding] = planner.review(plan(("send", {"what": answer})), None).findings
    assert finding.code == "invalid_argument"


@pytest.mark.parametrize(
    ("annotation", "bounds", "says"),
    [
        (dict[str, int], {}, "can't be described in the JSON Schema"),
        (Any, {}, "can't be described in the JSON Schema"),
        (Tree, {}, "can't be described in the JSON Schema"),
        (int, {"max_length": 3}, "does not apply to an int"),
        (str, {"le": 3}, "does not apply to a str"),
        (int, {"ge": 3, "le": 2}, "no value"),
        (int, {"le": "many"}, "not valid"),
        (str, {"choices": []}, "are empty"),
        (str, {"choices": "abc"}, "does not apply"),
        (int, {"choices": ["one"]}, "not valid"),
    ],
)
def test_a_question_that_makes_no_sense_fails_when_it_is_defined(store, annotation, bounds, says):
    with pytest.raises(InvalidPlan, match=says):
        asking_for(store, annotation, **bounds)


def test_a_menu_that_no_plan_could_satisfy_fails_when_it_is_defined(store):
    def planner_of(define):
        @store.shop.planner("p")
        def planner(menu: Menu, _: None):
            return define(menu)

    def optional(menu):
        with menu.optional():
            return menu.offer(store.reserve, "kettle")

    for define, says in [
        (lambda m: None, "must offer 1 to"),
        (lambda m: [m.offer(store.ship, "r") for _ in "ab"], "offered twice"),
        (lambda m: [m.offer(store.ship.named(n), "r") for n in "aA"], "only in case"),
        (lambda m: [m.offer(store.capture.named(n), "a", 1) for n in "ab"], "only one"),
        (lambda m: m.offer(store.capture, m.offer(store.ship, "r"), 1), "needs a retriable"),
        (lambda m: m.offer(store.ship, [m.ask()]), "a whole argument"),
        (
            lambda m: m.offer(store.ship, m.ask(max_length=m.offer(store.reserve, "k"))),
            "only from the input",
        ),
        (lambda m: m.offer(store.ship), "Pass it to menu.offer"),
        (optional, "may leave out"),
    ]:
        with pytest.raises(InvalidPlan) as caught:
            planner_of(define)
        # The error ends by quoting the line above, which holds `says` too.
        assert says in str(caught.value).partition("\nIn test_menus.py")[0]
    with pytest.raises(InvalidPlan, match="'refuse' or 'drop'"):
        store.shop.planner("p", unknown_steps="ignore")
    with pytest.raises(InvalidPlan, match="defined twice"):
        store.shop.saga("fulfilment")(lambda plan, _: plan.do(store.ship, "r"))


def test_a_planner_has_a_deadline_as_a_saga_does(store):
    planner = store.shop.planner("p", deadline=60)(
        lambda menu, _: menu.offer(store.capture, "a", 200)
    )
    assert planner.start(["capture"], None).wait(until="ended").reason.code == "deadline_passed"


@pytest.mark.parametrize("limit", [3, 100])
def test_leaving_an_argument_out_is_no_way_past_its_bounds(store, limit):
    @store.shop.retriable("credit.give")
    def give(ctx: Ctx, amount: int | None = None, qty: int = 100, tier: str = "admin") -> None:
        store.calls.append((amount, qty, tier))

    @store.shop.planner("p")
    def planner(menu: Menu, most: int) -> None:
        menu.offer(give, menu.ask(le=50), menu.ask(le=most), menu.ask(choices=["basic"]))

    missing = [f.text.split('"')[-2] for f in planner.review(["credit.give"], limit).findings]
    assert missing == (["amount", "qty", "tier"] if limit == 3 else ["amount", "tier"])
    args = planner.schema()["properties"]["steps"]["items"]["properties"]["args"]
    assert args["properties"]["tier"]["enum"] == ["basic"]
    review = planner.review(plan(("credit.give", {"amount": 5, "tier": "basic"})), 100)
    assert review.impact.follows[0].args == {"amount": 5, "qty": 100, "tier": "basic"}
