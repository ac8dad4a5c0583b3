"""A model lists its changes, and takes some back."""

import pytest

from sagas import Refused


def reserve(desk, *skus):
    return [desk.call("stock_reserve", sku=sku).step_id for sku in skus]


def test_cancel_the_mug_and_keep_the_kettle(desk):
    mug, kettle = reserve(desk, "mug", "kettle")
    for _ in "12":
        result = desk.call("sagas_undo", steps=[mug])
        assert result.text.endswith(f'- {mug} {{"sku": "mug", "qty": 1}}: undone')
    assert desk.ledger == ["reserve mug", "reserve kettle", "release mug"]
    assert desk.session_run.report().standing == [kettle]


def test_the_list_has_what_stands_or_is_to_come_in_order(desk):
    assert desk.call("sagas_changes").text == "Done: nothing stands."
    reserve(desk, "mug", "unicorn")
    desk.call("sagas_checkpoint", name="before paying")
    desk.call("stock_look")
    desk.call("charge", amount=5)
    desk.call("refund", order_id="o1", amount=1)
    desk.call("refund", order_id="o2", amount=500)
    lines = desk.call("sagas_changes").text.splitlines()[1:]
    assert [line.rpartition("}: ")[2] for line in lines] == [
        "in effect; it can be undone",
        '- checkpoint "before-paying"',
        "in effect; it can't be undone, but sagas_undo would make up for it",
        "in effect; it can't be undone",
        "waiting for approval",
    ]


@pytest.mark.parametrize("name", ["start", "avant le café ☕", "x" * 500])
def test_going_back_to_a_checkpoint_names_what_must_stand(desk, name):
    reserve(desk, "a")
    desk.call("sagas_checkpoint", name=name)
    reserve(desk, "b")
    desk.call("refund", order_id="o1", amount=1)
    reserve(desk, "c")
    assert desk.call("sagas_checkpoint", name=name).outcome == "refused"
    lines = desk.call("sagas_undo", to=name).text.splitlines()[1:]
    assert [line.rpartition(": ")[2] for line in lines] == ["undone", "STILL IN EFFECT", "undone"]
    assert desk.ledger[4:] == ["release c", "release b"]


def test_an_undo_that_is_sent_again_leaves_later_calls_alone(desk):
    desk.call("sagas_checkpoint", name="start")
    desk.call("sagas_undo", "first", to="start")
    reserve(desk, "a")
    desk.call("sagas_undo", "first", to="start")
    assert desk.ledger == ["reserve a"]


def test_a_call_that_was_approved_after_a_checkpoint_counts_as_later(desk):
    request = desk.call("charge", amount=500).request
    desk.call("sagas_checkpoint", name="start")
    desk.advance(1)
    desk.session_run.approve(request.id)
    desk.advance(1)
    desk.session_run.approve(desk.call("sagas_undo", to="start").request.id)
    desk.advance(1)
    assert desk.ledger == ["charge 500", "repay 500"]


def test_a_checkpoint_does_not_stop_the_apps_own_cancel(desk):
    reserve(desk, "a")
    desk.call("sagas_checkpoint", name="safe")
    run = desk.session_run
    run.cancel()
    assert (run.wait(60).status, desk.ledger) == ("compensated", ["reserve a", "release a"])


@pytest.mark.parametrize("approved", [True, False])
def test_an_undo_through_a_wall_needs_approval(desk, approved):
    desk.call("sagas_checkpoint", name="start")
    [mug] = reserve(desk, "mug")
    charge = desk.call("charge", amount=5).step_id
    asking = desk.call("sagas_undo", "u", to="start")
    assert (asking.outcome, asking.request.role) == ("waiting", "finance")
    assert [*asking.request.args["undo"]] == [charge, mug]
    assert desk.call("sagas_undo", "v", steps=[mug, charge]).request.id == asking.request.id
    reserve(desk, "later")
    result = desk.kit.answer(
        "chat", "u", "sagas_undo", {"to": "start"}, approved=approved, by="ada"
    )
    assert result.outcome == ("done" if approved else "refused")
    assert desk.ledger[3:] == (["repay 5", "release mug"] if approved else [])
    asked = [
        each.data["by"] for each in desk.session_run.journal() if each.type == "undo_requested"
    ]
    assert asked == ["ada"] * approved


def test_what_a_wall_rests_on_or_the_app_has_kept_needs_approval_too(desk):
    [kept] = reserve(desk, "kept")
    desk.kit.session("chat").keep(id="keep")
    assert desk.call("sagas_undo", steps=[kept]).outcome == "waiting"
    [mug] = reserve(desk, "mug")
    desk.call("charge", amount=500)
    assert desk.call("sagas_undo", steps=[mug]).outcome == "waiting"
    assert desk.call("sagas_undo", steps=reserve(desk, "after")).outcome == "done"
    assert desk.ledger == ["reserve kept", "reserve mug", "reserve after", "release after"]


@pytest.mark.parametrize("amount", [5, 500])
def test_an_approval_of_an_undo_covers_no_wall_that_came_later(desk, amount):
    [mug] = reserve(desk, "mug")
    desk.kit.session("chat").keep(id="keep")
    request = desk.call("sagas_undo", "u", steps=[mug]).request
    charge = desk.call("charge", amount=amount).step_id
    with pytest.raises(Refused, match=f"{charge} is a point of no return"):
        desk.session_run.approve(request.id)
    result = desk.kit.answer("chat", "u", "sagas_undo", {"steps": [mug]}, approved=True)
    assert (result.outcome, "release mug" in desk.ledger) == ("refused", False)

    request = desk.call("sagas_undo", steps=[mug]).request
    assert (request.role, request.args["past"]) == ("finance", [charge])
    for each in reversed(desk.session_run.report().approvals):
        desk.session_run.approve(each.id)
        desk.advance(1)
    assert "release mug" in desk.ledger


def test_an_undo_that_is_asked_for_again_shows_the_walls_that_have_come_since(desk):
    [mug] = reserve(desk, "mug")
    desk.kit.session("chat").keep(id="keep")
    desk.call("sagas_undo", steps=[mug])
    charge = desk.call("charge", amount=5).step_id
    assert desk.call("sagas_undo", steps=[mug]).request.args["past"] == [charge]


def test_an_approved_undo_needs_no_agent_and_no_open_session(desk):
    charge = desk.call("charge", amount=5).step_id
    request, run = desk.call("sagas_undo", steps=[charge]).request, desk.session_run
    desk.kit.session("chat").close()
    run.approve(request.id)
    assert (run.wait(60).remedied, desk.ledger) == ([charge], ["charge 5", "repay 5"])


def test_an_approved_undo_does_not_repeat_a_persons_own(desk):
    charge = desk.call("charge", amount=5).step_id
    request = desk.call("sagas_undo", steps=[charge]).request
    desk.kit.session("chat").undo(only=[charge])
    desk.session_run.approve(request.id)
    desk.advance(60)
    assert desk.ledger == ["charge 5", "repay 5"]


@pytest.mark.parametrize(("fault", "outcome"), [("reject", "waiting"), ("die", "unknown")])
def test_an_undo_that_does_not_work_is_not_called_done(desk, fault, outcome):
    desk.faults["release mug"] = fault
    result = desk.call("sagas_undo", steps=reserve(desk, "mug"))
    assert (result.outcome, "A person has to look" in result.text) == (outcome, True)


def test_an_undo_that_cannot_be_made_undoes_nothing(desk):
    desk.call("sagas_checkpoint", name="start")
    mug, failed = reserve(desk, "mug", "unicorn")
    lasting = desk.call("refund", order_id="o1", amount=1).step_id
    asking = desk.call("refund", order_id="o2", amount=500).step_id
    for arguments, said in [
        ({}, "either steps or to"),
        ({"steps": [mug], "to": "start"}, "either steps or to"),
        ({"steps": mug}, "a list of ids"),
        ({"steps": [mug, "mug[0]"]}, "no change has the id 'mug[0]'"),
        ({"steps": [mug, failed]}, "never took effect"),
        ({"steps": [mug, lasting]}, "can't be undone"),
        ({"steps": [asking, lasting]}, "can't be undone"),
        ({"to": "end"}, "no such checkpoint"),
    ]:
        result = desk.call("sagas_undo", **arguments)
        assert (result.outcome, said in result.text) == ("refused", True), result.text
    assert desk.ledger == ["reserve mug", "refund o1 1"]


@pytest.mark.parametrize("call_id", ["first", "new"])
@pytest.mark.parametrize("fault", ["die", "reject"])
def test_a_call_whose_undo_has_stopped_half_way_is_not_called_done(desk, fault, call_id):
    desk.faults["release mug"] = fault
    desk.call("sagas_undo", steps=[desk.call("stock_reserve", "first", sku="mug").step_id])
    assert desk.call("stock_reserve", call_id, sku="mug").outcome == "unknown"
    assert desk.ledger.count("reserve mug") == 1
    assert "it can be undone" not in desk.call("sagas_changes").text


@pytest.mark.parametrize("sku", ["mug", "pot"])
@pytest.mark.parametrize("whole", [True, False])
def test_a_call_that_comes_during_an_undo_is_in_effect_afterwards(desk, whole, sku):
    [mug] = reserve(desk, "mug")
    desk.session_run.cancel() if whole else desk.session_run.undo(only=[mug])
    assert desk.call("stock_reserve", sku=sku).outcome == "done"
    desk.advance(60)
    assert desk.ledger == ["reserve mug", "release mug", f"reserve {sku}"]


@pytest.mark.parametrize("by_name", [True, False])
def test_a_call_that_waits_for_approval_can_be_withdrawn_and_corrected(desk, by_name):
    desk.call("sagas_checkpoint", name="start")
    [mug], wrong = reserve(desk, "mug"), desk.call("refund", order_id="o1", amount=500)
    extent = {"steps": [mug, wrong.step_id]} if by_name else {"to": "start"}
    lines = desk.call("sagas_undo", **extent).text.splitlines()[1:]
    assert [line.rpartition(": ")[2][:9] for line in lines] == ["withdrawn", "undone"]
    assert desk.session_run.report().approvals == []
    desk.call("refund", order_id="o1", amount=50)
    assert desk.ledger == ["reserve mug", "release mug", "refund o1 50"]


@pytest.mark.parametrize("by", ["model", "person", "cancel under way"])
def test_an_effect_that_was_remedied_is_made_again_only_on_request(desk, by):
    def notify(ctx, to):
        desk.ledger.append(f"notify {to}")

    notify.__annotations__ = {"to": str}
    step = desk.shop.irreversible("notify", approval="never")(notify)

    @step.remedy()
    def apologise(ctx) -> None:
        desk.ledger.append("apologise")

    desk.kit = desk.shop.toolkit([step], undo=True)
    first, run = desk.call("notify", to="ada").step_id, desk.session_run
    if by == "model":
        desk.call("sagas_undo", steps=[first])
    elif by == "person":
        desk.kit.session("chat").undo(only=[first])
    else:
        run.cancel()
    for call_id in ("new", "new", "newer"):
        result = desk.call("notify", call_id, to="ada")
        assert (result.outcome, "its remedy has since made up" in result.text) == ("refused", True)
        assert f'in_addition_to="{first}"' in result.text
    assert desk.ledger == ["notify ada", "apologise"]
    for _ in "12":
        assert desk.call("notify", to="ada", in_addition_to=first).outcome == "done"
    assert desk.ledger == ["notify ada", "apologise", "notify ada"]


def test_a_remedied_effect_keeps_its_business_key(desk):
    def pay(ctx, order_id, amount):
        desk.ledger.append(f"pay {amount}")

    pay.__annotations__ = {"order_id": str, "amount": int}
    step = desk.shop.compensable("pay", once_per=["order_id"])(pay)
    step.undo()(lambda ctx: desk.do("void"))
    step.remedy()(lambda ctx: desk.do("repay"))
    desk.kit, desk.faults["void"] = desk.shop.toolkit([step], undo=True), "reject"
    first = desk.call("pay", order_id="o1", amount=5).step_id
    desk.call("sagas_undo", steps=[first])
    result = desk.call("pay", order_id="o1", amount=6)
    assert (result.outcome, "has since been remedied" in result.text) == ("refused", True)
    desk.call("pay", order_id="o1", amount=6, in_addition_to=first)
    assert desk.ledger == ["pay 5", "repay", "pay 6"]
