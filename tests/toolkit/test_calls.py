"""What a model is told of its calls, and which of them are made."""

import asyncio
import dataclasses
import re
from decimal import Decimal
from functools import partial
from itertools import count
from typing import Annotated, NamedTuple
from uuid import uuid4

import jsonschema
import pydantic.dataclasses
import pytest
from pydantic import BaseModel, Field, TypeAdapter, create_model
from typing_extensions import TypedDict

from sagas import Conflict, Ctx, InvalidInput, InvalidPlan
from tests.toolkit.desk import Desk

DAY = 86_400
LARGE = {"order_id": "o1", "amount": 500}


def test_each_outcome_is_plain_text(desk):
    done = desk.call("stock_reserve", sku="mug")
    assert done.text == f'Done: {done.step_id} took effect. It returned: {{"id": "mug"}}'
    assert desk.call("stock_look").text == "Done: 1"
    failed = desk.call("stock_reserve", sku="unicorn")
    assert (failed.outcome, "out of stock" in failed.text) == ("refused", True)
    waiting = desk.call("refund", **LARGE)
    assert (waiting.outcome, waiting.request.role) == ("waiting", "finance")
    desk.faults["charge 5"] = "die"
    assert desk.call("charge", amount=5).text.startswith("Unknown: charge-")
    held_up = desk.call("stock_reserve", sku="pot")
    assert (held_up.outcome, "waits for a person" in held_up.text) == ("refused", True)
    assert desk.ledger == ["reserve mug", "charge 5"]


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("stock_reserv", {}, "no tool 'stock_reserv'"),
        ("stock_reserve", {}, 'needs the argument "sku"'),
        ("stock_reserve", {"sku": "a", "qyt": 2}, "no argument 'qyt'"),
        ("stock_reserve", {"sku": "a", "qty": "many"}, 'argument "qty"'),
        ("stock_reserve", {"sku": "half \ud83d"}, 'argument "sku"'),
        ("stock_reserve", {"sku": "a", "in_addition_to": True}, "the id of an earlier call"),
        ("stock_reserve", '{"sku": ', "not JSON"),
        ("stock_reserve", "[1]", "must be a JSON object"),
    ],
)
def test_a_models_mistake_is_told_to_the_model(desk, tool, arguments, said):
    result = desk.kit.call("chat", "c", tool, arguments)
    assert (result.outcome, desk.ledger) == ("refused", [])
    assert said in result.text
    assert result.text.encode()


@pytest.mark.parametrize("call_id", ["functions.stock_reserve:0", "", "é \ud83d\n" * 500])
def test_a_call_that_is_sent_again_gets_the_same_answer(desk, call_id):
    first, second = (desk.kit.call("chat", call_id, "stock_reserve", '{"sku": "a"}') for _ in "12")
    assert (first, desk.ledger) == (second, ["reserve a"])


def test_one_call_id_may_serve_several_calls_and_a_read_is_always_fresh(desk):
    seen = []
    for sku in ("mug", "pot", "mug", "pot"):
        desk.call("stock_reserve", "call_0", sku=sku)
        seen.append(desk.call("stock_look", "call_0").text)
    assert seen == ["Done: 1", "Done: 2", "Done: 2", "Done: 2"]


@pytest.mark.parametrize("again", [{}, {"qty": 1}, {"qty": "1"}, {"in_addition_to": None}])
def test_a_model_that_is_run_again_repeats_no_effect(desk, again):
    first, second = (desk.call("stock_reserve", sku="mug", **more) for more in ({}, again))
    assert desk.ledger == ["reserve mug"]
    assert second.text.startswith(f"This call was not made, since it repeats {first.step_id}.")
    assert second.text.endswith(first.text)


def test_a_second_effect_must_name_the_newest_and_is_itself_not_repeated(desk):
    first = desk.call("stock_reserve", sku="mug").step_id
    desk.call("stock_reserve", sku="mug", in_addition_to="guess")
    assert len(desk.ledger) == 1
    second = desk.call("stock_reserve", sku="mug", in_addition_to=first).step_id
    rerun = desk.call("stock_reserve", sku="mug", in_addition_to=first)
    assert (len(desk.ledger), f'in_addition_to="{second}"' in rerun.text) == (2, True)


def test_values_are_compared_and_not_their_spelling(desk):
    class Line(BaseModel):
        price: Decimal
        gift: bool = False
        notes: list[str] = Field(default_factory=list)
        id: str = Field(default_factory=lambda: uuid4().hex)

    def add(ctx, line, ref=Field(default_factory=lambda: uuid4().hex)):  # noqa: B008
        desk.ledger.append(line.price)

    add.__annotations__ = {"line": Line, "ref": str}
    kit = desk.shop.toolkit([desk.shop.irreversible("add", approval="never")(add)])
    lines = [{"price": 10}, {"price": "10.00", "gift": False, "notes": []}, {"price": 10.0}]
    for number, line in enumerate([*lines, {"price": 10, "notes": ["x"]}, {"price": 10.5}]):
        assert kit.call("chat", str(number), "add", {"line": line}).outcome == "done"
    assert desk.ledger == [10, 10, Decimal("10.5")]


def record_of(kind, name, **fields):
    """A field is a type, or a type and its default's factory."""
    make = dataclasses.field if kind == "dataclass" else Field
    made = {k: make(default_factory=v[1]) for k, v in fields.items() if isinstance(v, tuple)}
    types = {k: v[0] if isinstance(v, tuple) else v for k, v in fields.items()}
    hinted = {k: Annotated[v, made[k]] if k in made else v for k, v in types.items()}
    if kind == "typed dict":
        return TypedDict(name, hinted)
    if kind == "named tuple":
        return NamedTuple(name, [*hinted.items()])
    cls = type(name, (BaseModel,) * (kind == "model"), {"__annotations__": types, **made})
    if kind == "model":
        return cls
    return (dataclasses if kind == "dataclass" else pydantic.dataclasses).dataclass(cls)


@pytest.mark.parametrize(
    "kind", ["model", "dataclass", "pydantic dataclass", "typed dict", "named tuple"]
)
def test_what_a_defaults_factory_makes_hides_no_repeat_and_makes_none(desk, kind):
    new_id = (int, count(100).__next__)
    stamp = record_of(kind, "Stamp", id=new_id)
    tags = (list[str], lambda: ["web"])
    make_stamp = partial(TypeAdapter(stamp).validate_python, {})
    line = record_of(
        kind, "Line", price=int, id=new_id, tags=tags, stamp=(stamp, lambda: make_stamp())
    )

    def pay(ctx, lines):
        desk.ledger.append(lines[0]["tags"] if kind == "typed dict" else lines[0].tags)

    pay.__annotations__ = {"lines": list[line]}
    kit = desk.shop.toolkit([desk.shop.irreversible("pay", approval="never")(pay)])
    calls = [("a", {}), ("a", {}), ("b", {}), ("c", {"tags": ["web"]}), ("d", {"tags": []})]
    calls += [("e", {"id": 1, "tags": ["own"]}), ("f", {"id": 2, "tags": ["own"]})]
    for call_id, more in calls:
        assert kit.call("chat", call_id, "pay", {"lines": [{"price": 5, **more}]}).outcome == "done"
    assert desk.ledger == [["web"], [], ["own"], ["own"]]


def test_once_per_knows_an_effect_by_its_business_key(desk):
    first = desk.call("refund", order_id="o1", amount=10)
    other = desk.call("refund", order_id="o1", amount=12)
    assert (other.outcome, "has the same order_id" in other.text) == ("refused", True)
    desk.call("refund", order_id="o2", amount=10)
    desk.call("refund", order_id="o1", amount=12, in_addition_to=first.step_id)
    assert desk.ledger == ["refund o1 10", "refund o2 10", "refund o1 12"]


def test_a_re_run_is_told_of_its_own_effect_and_not_of_a_later_one_with_that_key(desk):
    first = desk.call("refund", order_id="o1", amount=10).step_id
    second = desk.call("refund", order_id="o1", amount=12, in_addition_to=first).step_id
    rerun = desk.call("refund", order_id="o1", amount=10)
    assert (rerun.outcome, rerun.step_id) == ("done", first)
    assert f'in_addition_to="{first}"' in rerun.text
    assert desk.call("refund", order_id="o1", amount=12, in_addition_to=first).step_id == second
    desk.call("refund", order_id="o1", amount=10, in_addition_to=second)
    assert desk.ledger == ["refund o1 10", "refund o1 12", "refund o1 10"]


def test_redacting_a_session_lets_no_effect_be_repeated(desk):
    first, run = desk.call("stock_reserve", "a", sku="mug").step_id, desk.session_run
    desk.kit.session("chat").close()
    run.redact()
    for call_id in "ab":
        result = desk.call("stock_reserve", call_id, sku="mug")
        assert (result.outcome, f'in_addition_to="{first}"' in result.text) == ("refused", True)
    for _ in "12":
        desk.call("stock_reserve", sku="pot", in_addition_to=first)
    assert desk.ledger == ["reserve mug", "reserve pot"]


def test_once_per_may_name_a_field(desk):
    def pay(ctx, order):
        desk.ledger.append(order.id)

    pay.__annotations__ = {"order": create_model("Order", id=str, total=int)}
    step = desk.shop.irreversible("pay", approval="never", once_per=["order.id"])(pay)
    for number, order_id in enumerate("aab"):
        order = {"id": order_id, "total": number}
        desk.shop.toolkit([step]).call("chat", str(number), "pay", {"order": order})
    assert desk.ledger == ["a", "b"]
    for wrong, said in [(["order.ID"], 'no field "ID"'), (["id"], "no such"), ("order", "a list")]:
        with pytest.raises(InvalidPlan, match=said):
            desk.shop.irreversible("other", once_per=wrong)(pay)
    with pytest.raises(InvalidPlan, match="always made again"):
        desk.shop.readonly("other", once_per=["order"])(pay)


def test_an_effect_in_doubt_is_not_made_again_even_once_its_session_is_abandoned(desk):
    desk.faults["refund o1 10"] = "die"
    outcomes = [desk.call("refund", order_id="o1", amount=10).outcome for _ in "12"]
    desk.session_run.abandon()
    outcomes.append(desk.call("refund", order_id="o1", amount=10).outcome)
    assert (outcomes, desk.ledger) == (["unknown"] * 3, ["refund o1 10"])


def test_an_effect_that_is_under_way_is_waited_for():
    desk = Desk(timeout=15)
    desk.faults["reserve mug"] = "slow"
    first, second = (desk.call("stock_reserve", sku="mug") for _ in "12")
    assert (first.outcome, "still under way" in first.text) == ("unknown", True)
    assert (second.outcome, desk.ledger) == ("done", ["reserve mug"])


def test_an_effect_that_failed_or_was_undone_may_be_made_again(desk):
    desk.faults["reserve mug"] = "reject"
    desk.call("stock_reserve", sku="mug")
    desk.call("sagas_undo", steps=[desk.call("stock_reserve", sku="mug").step_id])
    desk.call("stock_reserve", sku="mug")
    assert desk.ledger == ["reserve mug", "release mug", "reserve mug"]


def test_two_processes_that_race_make_one_effect(desk):
    desk.kit.session("chat")
    store, rivals = desk.world.engine.store, [lambda: desk.call("stock_reserve", sku="mug")]
    commit = store.commit

    def overtaken(made):
        if rivals:
            rivals.pop()()
        return commit(made)

    store.commit = overtaken
    assert "it repeats" in desk.call("stock_reserve", sku="mug").text
    assert desk.ledger == ["reserve mug"]


def test_a_conversation_outlives_its_session_and_keeps_its_effects_and_meta(desk):
    desk.kit.session("chat", meta={"customer": "ada"})
    first = desk.call("stock_reserve", sku="mug")
    desk.advance(8 * DAY)
    assert "it repeats" in desk.call("stock_reserve", sku="mug").text
    assert "only a person" in desk.call("sagas_undo", steps=[first.step_id]).text
    desk.call("stock_reserve", sku="pot")
    summary = desk.session_run.summary()
    assert (summary.key, summary.meta) == ("chat~2", {"customer": "ada"})
    assert desk.ledger == ["reserve mug", "reserve pot"]
    with pytest.raises(Conflict):
        desk.kit.session("chat", meta={"customer": "bob"})


def test_an_idle_conversation_can_be_unwound():
    desk = Desk(idle=60, on_idle="unwind")
    desk.call("stock_reserve", sku="mug")
    desk.advance(120)
    assert desk.ledger == ["reserve mug", "release mug"]


def test_a_full_session_is_followed_by_another(desk, monkeypatch):
    monkeypatch.setattr("sagas.api.toolkit.conversation._MOST_CALLS", 2)
    for sku in "abca":
        desk.call("stock_reserve", sku=sku)
    assert desk.ledger == ["reserve a", "reserve b", "reserve c"]
    assert desk.shop.find(key="chat").summary().status == "completed"


def test_conversations_never_share_a_session(desk):
    ids = ["chat", "chat~2", "a\nb", "a\tb", "x" * 300, "x" * 301, uuid4(), 7]
    desk.kit.session("chat").close()
    for each in ids:
        desk.kit.call(each, "c", "stock_reserve", {"sku": "mug"})
    assert len(desk.ledger) == len(ids)
    for missing in (None, " "):
        with pytest.raises(InvalidInput, match="a conversation's id"):
            desk.kit.call(missing, "c", "stock_look", None)


def test_a_paused_conversation_takes_no_call(desk):
    desk.session_run.pause()
    assert "it is paused" in desk.call("stock_reserve", sku="mug").text
    assert desk.ledger == []


def test_with_the_store_away_the_outcome_is_unknown(desk):
    desk.world.store_is_up = False
    assert desk.call("stock_reserve", sku="mug").outcome == "unknown"
    desk.world.store_is_up = True


def test_an_approval_blocks_no_other_call_and_is_asked_for_once(desk):
    first = desk.call("refund", "a", **LARGE)
    assert desk.call("stock_reserve", sku="mug").outcome == "done"
    assert desk.call("refund", "b", **LARGE).request.id == first.request.id
    done = desk.kit.answer("chat", "b", "refund", LARGE, approved=True, by="ada")
    assert (done.outcome, desk.ledger) == ("done", ["reserve mug", "refund o1 500"])
    [approved] = [event for event in desk.session_run.journal() if event.type == "approved"]
    assert approved.data["by"] == "ada"


@pytest.mark.parametrize("call_id", ["a", "b"])
def test_the_first_decision_stands(desk, call_id):
    request = desk.call("refund", "a", **LARGE).request
    desk.call("refund", "b", **LARGE)
    desk.session_run.deny(request.id, reason="fraud")
    result = desk.kit.answer("chat", call_id, "refund", LARGE, approved=True)
    assert (result.outcome, "fraud" in result.text, desk.ledger) == ("refused", True, [])
    desk.session_run.approve(desk.call("refund", "c", **LARGE).request.id)
    late = desk.kit.answer("chat", "c", "refund", LARGE, approved=False)
    assert (late.outcome, "too late" in late.text, len(desk.ledger)) == ("done", True, 1)


@pytest.mark.parametrize("names_request", [True, False])
@pytest.mark.parametrize("approved", [True, False])
def test_an_answer_counts_for_a_repeat_that_came_while_the_session_was_paused(
    desk, approved, names_request
):
    desk.call("refund", "a", **LARGE)
    desk.session_run.pause()
    request = desk.call("refund", "b", **LARGE).request.id if names_request else None
    desk.session_run.resume()
    result = desk.kit.answer("chat", "b", "refund", LARGE, approved=approved, request=request)
    assert (result.outcome, len(desk.ledger)) == (("done", 1) if approved else ("refused", 0))
    verdicts = [e.type for e in desk.session_run.journal() if e.type in ("approved", "denied")]
    assert verdicts == ["approved" if approved else "denied"]
    assert desk.session_run.report().approvals == []


def test_an_answer_to_a_call_that_never_asked_approves_nothing(desk):
    assert (
        desk.kit.answer("chat", "a", "charge", {"amount": 5}, approved=False).outcome == "refused"
    )
    assert desk.kit.answer("chat", "a", "refund", LARGE, approved=True).outcome == "waiting"
    stale = desk.kit.answer("chat", "a", "refund", LARGE, approved=True, request="a1-000000")
    assert (stale.outcome, desk.ledger) == ("waiting", [])


def test_an_approver_may_edit_the_arguments(desk):
    request, edited = desk.call("refund", "a", **LARGE).request.id, {**LARGE, "amount": 200}
    for _ in "12":
        done = desk.kit.answer("chat", "a", "refund", edited, approved=True, request=request)
        assert (done.outcome, desk.ledger) == ("done", ["refund o1 200"])
    assert desk.session_run.report().approvals == []


def test_async_callers_get_the_same(desk):
    async def main():
        await desk.kit.aio.session("chat")
        await desk.kit.aio.call("chat", "a", "refund", LARGE)
        return await desk.kit.aio.answer("chat", "a", "refund", LARGE, approved=True)

    assert (asyncio.run(main()).outcome, desk.ledger) == ("done", ["refund o1 500"])


def test_tools_describe_their_steps(desk):
    look, reserve, refund, *_ = tools = desk.kit.tools
    assert [tool.name for tool in tools[4:]] == ["sagas_changes", "sagas_checkpoint", "sagas_undo"]
    assert len(Desk(undo=False).kit.tools) == 4
    assert (look.readonly, look.schema["properties"]) == (True, {})
    assert (reserve.description, reserve.schema["required"]) == ("Reserve an item.", ["sku"])
    assert reserve.schema["properties"]["qty"] == {"type": "integer", "default": 1}
    assert refund.description.endswith("Its effect can't be undone.")


def test_two_arguments_may_hold_different_models_of_one_name(desk):
    def move(ctx: Ctx, old, new) -> None: ...

    old, new = create_model("Item", sku=str), create_model("Item", number=int)
    move.__annotations__ |= {"old": list[old], "new": list[new]}
    [tool] = desk.shop.toolkit({"move": desk.shop.readonly("move")(move)}).tools
    valid = jsonschema.Draft202012Validator(tool.schema).is_valid
    assert valid({"old": [{"sku": "a"}], "new": [{"number": 1}]})
    assert not valid({"old": [{"sku": "a"}], "new": [{"sku": "a"}]})


def test_a_wrong_toolkit_is_refused(desk):
    shop, reserve = desk.shop, desk.reserve
    clashing = shop.irreversible("x", approval="never")(lambda ctx, in_addition_to: None)
    for steps, options, said in [
        ([reserve, reserve.named("stock_reserve")], {}, "two of the toolkit's tools"),
        ([reserve.named("x" * 65)], {}, "too long"),
        ([Desk().reserve], {}, "stock.reserve"),
        ([shop.compensable("y")(lambda ctx: None)], {}, "has no undo"),
        ([clashing], {}, "Rename the argument"),
        (reserve, {}, "a list of steps"),
        ([], {"on_idle": "keep"}, "on_idle takes"),
        ([], {"idle": 0}, "idle must be"),
    ]:
        with pytest.raises(InvalidPlan, match=said):
            shop.toolkit(steps, **options)


def test_a_re_run_that_asks_for_two_again_makes_no_third(desk):
    for _ in "123":
        first = desk.call("stock_reserve", sku="mug")
        told = re.findall(r'in_addition_to="(.+?)"', first.text) or [first.step_id]
        assert desk.call("stock_reserve", sku="mug", in_addition_to=told[0]).outcome == "done"
    assert desk.ledger == ["reserve mug"] * 2


@pytest.mark.parametrize("amount", [50, 200])
def test_the_model_is_told_of_an_edit_and_a_re_run_does_not_ask_for_the_original(desk, amount):
    request = desk.call("charge", "a", amount=500).request.id
    answer = partial(desk.kit.answer, "chat", "a", "charge", approved=True, request=request)
    with pytest.raises(InvalidInput, match='argument "amount"'):
        answer({"amount": "5,0"})
    for _ in "12":
        assert answer({"amount": amount}).text.endswith(f'arguments to {{"amount": "{amount}"}}.')
    for call_id in "ab":
        again = desk.call("charge", call_id, amount=500)
        assert (again.outcome, "an approver has changed it" in again.text) == ("refused", True)
    assert (desk.ledger, desk.session_run.report().approvals) == ([f"charge {amount}"], [])


def test_a_repeat_that_a_later_call_may_have_overwritten_is_not_called_done(desk):
    step = desk.shop.compensable("plan")(lambda ctx, to: desk.ledger.append(to))
    step.before()(lambda ctx: desk.ledger[-1:])
    step.undo()(lambda ctx: None)
    call = partial(desk.shop.toolkit([step]).call, "chat")
    plans = enumerate(["basic", "pro", "basic"])
    first, _, third = (call(str(number), "plan", {"to": to}) for number, to in plans)
    assert (third.outcome, "may have overwritten" in third.text) == ("refused", True)
    call("3", "plan", {"to": "basic", "in_addition_to": first.step_id})
    assert desk.ledger == ["basic", "pro", "basic"]


@pytest.mark.parametrize("amount", [50, 200, 500])
def test_an_edit_of_a_requests_args_is_still_in_addition_to_the_earlier_call(desk, amount):
    first = desk.call("refund", order_id="o1", amount=10).step_id
    request = desk.call("refund", "b", **LARGE, in_addition_to=first).request
    edited = {**request.args, "amount": amount}
    for _ in "12":
        made = desk.kit.answer("chat", "b", "refund", edited, approved=True, request=request.id)
        assert (made.outcome, "approver changed" in made.text) == ("done", amount != 500)
    assert desk.ledger == ["refund o1 10", f"refund o1 {amount}"]
