"""`sagas restored`, on a virtual clock: timers, loops, sessions and wrong calls."""

import json

import pytest

from sagas import Conflict, Ctx, Plan
from sagas.api.starting import prepare
from tests.cli.desk import data, error, sagas
from tests.support.rig import Rig

RESTORED, HOUR, DAY = ("-A", "rig", "restored"), 3600, 86_400


@pytest.fixture
def rig(monkeypatch):
    rig = Rig()
    monkeypatch.setattr("sagas.cli.apps.load", lambda _: [rig.shop])
    return rig


def waiting_to_charge(rig, deadline):
    """Nothing stands, so its deadline would end it as `compensated` with no call."""
    charge = rig.step("pivot", "charge", approval=None)

    @charge.approval(expires=30 * DAY)
    def always() -> bool:
        return True

    return rig.run(deadline=deadline)[0]


@pytest.mark.parametrize("overdue", [False, True])
def test_a_run_that_a_timer_would_call_compensated_stands_still_until_resumed(rig, overdue):
    run = waiting_to_charge(rig, HOUR)
    if overdue:
        # No keeper has seen this time pass, as in a backup.
        rig.world.clock.now += 2 * HOUR * 1000
    [found] = data(*RESTORED, "--by", "ada")["runs"]
    assert (found["status"], found["action"]) == ("awaiting_approval", "hold")
    rig.advance(7 * DAY)
    assert (run.report().status, run.report().reason.code) == ("needs_human", "writes_lost")
    assert "ada said that the store was restored" in run.report().reason.text
    run.resume()
    assert run.report().reason.code == "deadline_passed"
    assert (rig.calls, rig.problems()) == ([], [])


def test_so_does_one_that_holds_locks_and_was_in_the_middle_of_a_read(rig):
    look, charge = rig.step("readonly", "look"), rig.step("pivot", "charge")

    @rig.shop.saga("order", deadline=HOUR)
    def order(plan: Plan, _: int):
        plan.do(look)
        plan.do(charge)

    @order.locks(timeout=60)
    def shelf(_: int) -> list[str]:
        return ["shelf"]

    rig.script("look", "die")
    reader, waiter = rig.launch(order, 0), rig.launch(order, 0)
    rig.advance(1)
    assert reader.report().steps[0].state == "running"
    rig.world.clock.now += 2 * HOUR * 1000
    sagas(*RESTORED)
    rig.advance(DAY)
    assert [run.summary().status for run in (reader, waiter)] == ["needs_human"] * 2
    assert (rig.effects, rig.problems()) == ([], [])


def test_a_run_whose_deadline_has_passed_undoes_nothing(rig):
    rig.step("compensable", "reserve")
    run = waiting_to_charge(rig, HOUR)
    rig.world.clock.now += 2 * HOUR * 1000
    assert data(*RESTORED)["runs"][0]["action"] == "hold"
    rig.advance(DAY)
    assert (run.report().status, rig.effects) == ("needs_human", ["reserve"])


def test_the_keys_listed_are_those_that_the_run_goes_on_to_use(rig):
    reserve, charge = rig.step("compensable", "reserve"), rig.step("pivot", "charge", remedy={})

    @rig.shop.readonly("look")
    def look(ctx: Ctx) -> None: ...

    @rig.shop.saga("basket")
    def basket(plan: Plan, amounts: list[int]):
        plan.sleep(60)
        plan.map(amounts, lambda amount: plan.do(reserve, amount=amount), concurrency=1)
        plan.do(look)
        plan.do(charge)

    rig.script("reserve", "land", "unavailable:600")
    run = rig.launch(basket, [1, 2, 3])
    [before_the_loop] = data(*RESTORED, "--dry-run")["runs"]
    assert before_the_loop["open_ended"]
    assert [call["step_id"] for call in before_the_loop["calls"]] == ["charge", "charge"]
    assert "whose keys can't be listed" in sagas(*RESTORED, "--dry-run").stdout

    rig.advance(120)
    [inside] = data(*RESTORED, "--dry-run")["runs"]
    assert not inside["open_ended"]
    run.wait(DAY)
    run.undo()
    assert run.wait(DAY).status == "partly_compensated"
    assert {call["key"] for call in inside["calls"]} == {call.key for call in rig.calls[1:]}


def test_a_session_is_open_ended(rig):
    rig.shop.session("chat").do(rig.step("compensable", "reserve"))
    [found] = data(*RESTORED)["runs"]
    assert (found["open_ended"], [call["operation"] for call in found["calls"]]) == (True, ["undo"])


def test_keys_only_retires_free_keys_and_holds_nothing(rig):
    step = rig.step("compensable", "reserve")
    order = rig.shop.saga("order")(_plan_of(step))
    session = rig.shop.session("known")
    keys = "\ufeff" + json.dumps(["lost", "known", "lost"], indent=1).replace("\n", "\r\n")
    sheet = data(*RESTORED, "--keys-only", "--keys", "-", stdin=keys)
    assert sheet == {"runs": [], "from_archive": [], "retired": ["lost"], "dry_run": False}
    assert session.run.summary().status == "open"
    with pytest.raises(Conflict):
        prepare(rig.backend, order._blueprint, 0, key="lost").start()
    with pytest.raises(Conflict):
        rig.shop.session("lost")


def _plan_of(step):
    def order(plan: Plan, _: int):
        plan.do(step)

    return order


@pytest.mark.parametrize(
    ("words", "given", "cause"),
    [
        (["--keys-only"], None, "needs --keys"),
        (["--keys", "-"], '{"a": 1}', "a JSON list"),
        (["--keys", "-"], '["a", 7]', "printable text, not 7"),
        (["--by", " "], None, "by takes"),
    ],
)
def test_a_wrong_call_changes_nothing(rig, words, given, cause):
    run = waiting_to_charge(rig, None)
    assert cause in error(*RESTORED, *words, stdin=given, status=2)
    assert [each.summary().status for each in rig.shop.runs()] == [run.summary().status]
    assert run.summary().status == "awaiting_approval"
