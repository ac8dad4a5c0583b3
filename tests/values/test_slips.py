"""A slip of the user's is refused by name, and the advice that comes with it is safe."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, NotRequired

import pytest
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    Field,
    PlainSerializer,
    create_model,
    model_serializer,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from sagas import Ctx, InvalidInput, InvalidPlan
from sagas.authoring.values.codec import Codec
from sagas.testing import Harness
from tests.values.rig import define, maker, new_shop, taker


class Camel(BaseModel, alias_generator=to_camel):
    pass


@dataclass(frozen=True)
class Money:
    currency: str = "eur"
    tax_code: str | None = None


class Meta(TypedDict):
    po: str
    due_date: NotRequired[str]


class Bill(Camel):
    vat_id: str | None = None
    line1: str = ""
    date: str = ""
    sub_totals: dict[str, list[Money]] = {}
    fees: frozenset[Money] = frozenset()
    meta: Meta | None = None


class Paid(BaseModel):
    currency: str = "eur"


@pytest.mark.parametrize("door", ["from_given", "from_caller"])
@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"vatID": "DE1"}, '"vatID" and lacks "vatId"'),
        ({"subTotals": {"a": [{"curency": "usd"}]}}, 'subTotals.a.0, .*"curency".*"currency"'),
        ({"fees": [{"currnecy": "usd"}]}, '"currnecy" and lacks "currency"'),
        ({"meta": {"po": "1", "dueDare": "x"}}, '"dueDare" and lacks "dueDate"'),
    ],
)
def test_a_misspelt_key_is_refused_at_a_door(door, given, says):
    with pytest.raises(InvalidInput, match=says):
        getattr(Codec(Bill, "it"), door)(given)


def test_other_extra_keys_are_ignored():
    given = {"vatId": "a", "vatID": "b", "line2": "", "data": {}, "fees": [{"taxCode": None}]}
    assert Codec(Bill, "it").from_given(given) == Bill(vatId="a", fees=[Money()])


def test_a_start_is_refused_for_a_misspelt_key_and_a_landed_output_is_not():
    shop, seen = new_shop(), {}
    make, take = maker(shop, "make", Paid, {"curency": "usd"}), taker(shop, "take", Paid, seen)
    saga = define(shop, lambda plan, given: plan.do(take, plan.do(make)), Paid)
    with pytest.raises(InvalidInput, match="curency"):
        Harness(shop).run(saga, {"curency": "usd"})
    assert (Harness(shop).run(saga, {}).status, seen) == ("completed", {"take": Paid()})


@pytest.mark.parametrize(
    ("alias", "inputs"),
    [
        ({}, [{"overdueFee": 5}, {"lateFee": 5}]),
        ({"alias": "due"}, [{"due": 5}]),
        ({"validation_alias": AliasChoices("a", AliasPath("b", 0))}, [{"a": 5}, {"b": [5]}]),
    ],
)
def test_the_advice_on_a_rename_keeps_the_aliases_of_the_field(alias, inputs):
    def codec(**options):
        cls = create_model("Fee", __base__=Camel, overdue_fee=(int, Field(0, **options)))
        return Codec(cls, "it")

    with pytest.raises(InvalidInput) as refusal:
        codec(**alias).from_json(b'{"late_fee":5}')
    advice = re.search(r"validation_alias=(.*\)), and keep", str(refusal.value))[1]
    advised = codec(**alias | {"validation_alias": eval(advice)})
    values = [advised.from_json(b'{"late_fee":5}'), *map(advised.from_given, inputs)]
    assert {value.overdue_fee for value in values} == {5}


@pytest.mark.parametrize("ctx", [(Ctx(),), ()])
@pytest.mark.parametrize("which", ["step", "undo", "remedy"])
def test_a_direct_call_in_a_saga_function_is_refused_before_it_runs(which, ctx):
    shop, calls = new_shop(), []
    step = shop.compensable("hold")(lambda ctx: calls.append("step"))
    undo = step.undo()(lambda ctx: calls.append("undo"))
    remedy = step.remedy()(lambda ctx: calls.append("remedy"))
    function = {"step": step, "undo": undo, "remedy": remedy}[which]
    with pytest.raises(InvalidPlan, match=r"(?s)called directly.*plan\.do.*function\(\*ctx\)"):
        define(shop, lambda plan, given: function(*ctx))
    function(Ctx())
    assert calls == [which]


@pytest.mark.parametrize(
    "change",
    [
        lambda given: setattr(given, "vat_id", "x"),
        lambda given: delattr(given, "vat_id"),
        lambda given: given.sub_totals.__setitem__("a", []),
    ],
)
def test_a_placeholder_cannot_be_changed(change):
    with pytest.raises(InvalidPlan, match="so you can't change it"):
        define(new_shop(), lambda plan, given: change(given), Bill)


class Sparse(BaseModel):
    note: str | None = "standard"

    @model_serializer(mode="wrap")
    def without_nones(self, write):
        return {name: item for name, item in write(self).items() if item is not None}


Floated = Annotated[Decimal, PlainSerializer(float)]


@pytest.mark.parametrize(
    ("annotation", "value", "says"),
    [
        (Sparse, Sparse(note=None), "A serializer writes it"),
        (Floated, Decimal("19.90"), "same amount with other decimal places"),
        (Floated, Decimal("19.9000000000000000001"), "another amount"),
    ],
)
def test_a_value_that_a_serializer_changes_is_explained_and_not_shown(annotation, value, says):
    with pytest.raises(InvalidInput, match=says) as refusal:
        Codec(annotation, "it").to_json(value)
    assert "19" not in str(refusal.value)
