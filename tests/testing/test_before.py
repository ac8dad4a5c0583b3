"""The harness, with a step that reads the state before its call."""

from itertools import count

import pytest
from celery import Celery

from sagas import Before, Ctx, InvalidInput, Landed, NotLanded, Plan, Provide, Rejected, Sagas
from sagas.testing import Harness
from tests.testing.cafe import NOWHERE

shop = Sagas(Celery(broker=NOWHERE, set_as_current=False))
prices, calls = {}, []


def reset():
    prices["kettle"] = 90
    calls.clear()


def remark() -> str:
    return "it changes"


@shop.compensable("price.set", approval="always")
def set_price(ctx: Ctx, price: int) -> None:
    calls.append("set")
    prices["kettle"] = price


@set_price.before()
def old_price(ctx: Ctx, diff: str = Provide(remark)) -> Before[int]:
    calls.append("read")
    return Before(prices["kettle"], diff)


@set_price.undo(idempotent=True)
def restore(ctx: Ctx, before: int) -> None:
    prices["kettle"] = before


@set_price.probe()
def look(ctx: Ctx, before: int) -> Landed[None] | NotLanded:
    return NotLanded() if prices["kettle"] == before else Landed(None)


@shop.readonly("check")
def check(ctx: Ctx) -> None: ...


@shop.saga("sale")
def sale(plan: Plan, price: int) -> None:
    plan.do(set_price, price)
    plan.do(check)


@pytest.fixture
def harness():
    reset()
    with Harness(shop) as made:
        yield made


def test_a_fault_of_the_call_does_not_strike_the_read(harness):
    harness.crash(set_price, when="after_effect")
    harness.fail(check, Rejected)
    report = harness.run(sale, 60, approve=True)
    assert (report.status, calls, prices) == (
        "compensated",
        ["read", "read", "set"],
        {"kettle": 90},
    )
    assert "lease_lost" in [event.type for event in harness.get(report.run_id).journal()]


def test_the_read_can_be_made_to_fail(harness):
    harness.fail(set_price, Rejected("no such price"), when="reading")
    report = harness.run(sale, 60, approve=True)
    assert (report.status, calls) == ("compensated", [])
    assert "the read before it failed: Rejected: no such price" in report.reason.text
    for other in (check, restore):
        with pytest.raises(InvalidInput, match="needs a before function"):
            harness.fail(other, Rejected, when="reading")


def test_a_step_whose_read_is_to_be_tried_again_is_retrying(harness):
    harness.fail(set_price, OSError, when="reading")
    run = sale.start(60)
    harness.advance(0.5)
    assert run.report().steps[0].state == "retrying"
    assert [wait.kind for wait in run.report().waits] == ["retry"]


def test_its_factory_can_be_overridden(harness):
    harness.override(remark, lambda: "a fake")
    assert harness.run(sale, 60).approvals[0].diff == "a fake"


def test_a_diff_that_never_holds_still_fails_the_test(harness):
    numbers = count()
    harness.override(remark, lambda: f"read {next(numbers)}")
    with pytest.raises(AssertionError, match="Keep times and counters out"):
        harness.run(sale, 60, approve=True)
    assert "set" not in calls


def test_explore_fails_the_read_and_the_call():
    endings = {}
    for case in Harness(shop).explore(sale, 60, reset=reset):
        endings[case.point] = case.report.status
        assert calls.count("set") <= 1
        if case.report.status.ended:
            assert prices["kettle"] == (90 if case.report.status == "compensated" else 60)
    assert endings["price.set raises UnexpectedError in its before function"] == "completed"
    assert (
        endings["price.set keeps raising UnexpectedError in its before function"] == "compensated"
    )
    assert any("price.set.probe crashes" in point for point in endings)
