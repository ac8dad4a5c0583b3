"""`planner.schema(input)` gives the bounds that hold for one input."""

from decimal import Decimal
from typing import Any

import jsonschema
import pytest
from pydantic import BaseModel, SecretStr

from sagas import Ctx, InvalidInput, Menu
from tests.planners.store import Order, plan
from tests.planners.test_menus import assert_strict
from tests.secrets.till import CARD, Till

NO_VALUE = "No value is accepted, since the input gives no usable"


class Claim(BaseModel):
    card: SecretStr = SecretStr(CARD)
    email: str = "ada@example.com"
    most: int | None = 5
    skus: list[Any] = ["mug", "kettle"]


@pytest.fixture
def planner():
    shop = Till().shop

    @shop.irreversible("replace", approval="never")
    def replace(ctx: Ctx, card: SecretStr, to: str, sku: str, qty: int = 3) -> None: ...

    @shop.planner("claim")
    def claim(menu: Menu, c: Claim) -> None:
        menu.offer(replace, c.card, c.email, menu.ask(choices=c.skus), menu.ask(le=c.most))

    return claim


def arguments(planner, given):
    assert_strict(schema := planner.schema(given))
    return schema["properties"]["steps"]["items"]["properties"]["args"]["properties"]


def test_a_bound_from_the_input_is_a_number(store):
    told = str(store.planner.schema(Order(total=Decimal("19.90"))))
    assert "At least 1. At most 19.90." in told
    assert "input[" not in told
    assert "input[" in str(store.planner.schema())


@pytest.mark.parametrize("sku", ["mug", "pot"])
@pytest.mark.parametrize(("most", "qty"), [(5, None), (2, None), (2, 2)])
def test_choices_and_defaults_are_admitted_as_the_review_admits_them(planner, sku, most, qty):
    proposal, given = plan(("replace", {"sku": sku, "qty": qty})), Claim(most=most)
    admitted = jsonschema.Draft202012Validator(planner.schema(given)).is_valid(proposal)
    assert admitted == planner.review(proposal, given).accepted
    assert admitted == (sku == "mug" and (most, qty) != (2, None))


def test_nothing_but_the_bounds_is_taken_from_the_input(planner):
    assert arguments(planner, Claim(skus=["mug", 7, "mug"]))["sku"]["enum"] == ["mug"]
    told = str(planner.schema(Claim()))
    assert [each for each in (CARD, "ada@", "$sagas", "*****") if each in told] == []


def test_a_secret_among_the_choices_is_left_out():
    class Wallet(BaseModel):
        cards: list[SecretStr | str]

    shop = Till().shop

    @shop.irreversible("pay", approval="never")
    def pay(ctx: Ctx, card: str) -> None: ...

    @shop.planner("wallet")
    def wallet(menu: Menu, w: Wallet) -> None:
        menu.offer(pay, menu.ask(choices=w.cards))

    asked = arguments(wallet, Wallet(cards=[SecretStr(CARD)]))["card"]
    assert asked == {"type": "string", "description": f"{NO_VALUE} choices."}


def test_a_bound_that_nothing_can_meet_is_said_so(planner):
    assert arguments(planner, Claim(most=None, skus=[])) == {
        "sku": {"type": "string", "description": f"{NO_VALUE} choices."},
        "qty": {"type": "integer", "description": f"{NO_VALUE} le."},
    }


def test_the_input_is_checked(planner):
    with pytest.raises(InvalidInput, match="most"):
        planner.schema({"most": "many"})
