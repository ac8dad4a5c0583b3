"""Orders on real workers, with approval above 150 and a void that halts when it fails."""

from decimal import Decimal
from itertools import pairwise

import pytest

from tests.shop.actions import FULFILLED, HELD, PAID, UNWOUND


def test_a_large_order_is_captured_only_once_approved(case):
    run = case.start(180)
    report = case.wait()
    assert report.status == "awaiting_approval"
    assert list(report.standing) == HELD
    assert [call.action for call in case.calls()] == HELD
    (request,) = report.approvals
    assert (request.step_id, request.role) == ("payment.capture", "finance")

    run.approve(request.id, by="ada")
    report = case.wait("ended")
    assert report.status == "completed"
    effects = case.providers.ledger(case.id).effects
    assert [effect.action for effect in effects] == FULFILLED
    assert [effect.key for effect in effects] == [effect.key for effect in report.effects]
    assert report.result.id == effects[3].id
    assert case.charges() == [180]
    assert case.stock() == 9


def test_an_order_at_the_threshold_needs_no_approval(case):
    case.start(150)
    assert case.wait().status == "completed"
    assert case.charges() == [150]


@pytest.mark.parametrize("total", ["180", 180.0, Decimal("180")], ids=repr)
def test_approval_is_asked_however_the_amount_is_written(case, total):
    case.start(total)
    report = case.wait()
    assert report.status == "awaiting_approval"
    assert Decimal(report.approvals[0].args["amount"]) == 180
    assert case.calls("payment.capture") == []


def test_a_denied_order_is_voided_then_released(case):
    run = case.start(180)
    run.deny(case.wait().approvals[0].id, by="ada")
    report = case.wait("ended")
    assert (report.status, report.reason.code) == ("compensated", "approval_denied")
    assert [call.action for call in case.calls()] == case.applied() == UNWOUND
    assert case.stock() == 10


def test_an_order_with_no_stock_touches_nothing(case):
    case.providers.set_stock(case.sku, 0)
    case.start(90)
    report = case.wait()
    assert (report.status, report.reason.code) == ("compensated", "step_failed")
    assert [(call.action, call.outcome) for call in case.calls()] == [("stock.reserve", "rejected")]


def test_a_shipment_that_fails_after_the_pivot_undoes_nothing_and_can_be_retried(case):
    case.fault("shipment.create", "reject", times=None)
    run = case.start(90)
    report = case.wait()
    assert (report.status, report.reason.code) == ("needs_human", "step_failed")
    assert list(report.standing) == PAID
    assert [call.action for call in case.calls()] == [*PAID, "shipment.create"]
    case.until_paged("needs_human")

    case.mend()
    run.retry("shipment.create", by="ada")
    assert case.wait().status == "completed"
    # The provider would have replayed its rejection to the first key.
    assert case.outcomes("shipment.create") == ["rejected", "applied"]
    assert case.applied() == FULFILLED


def test_a_failing_undo_backs_off_then_halts_until_it_is_retried(case):
    case.fault("payment.capture", "reject")
    case.fault("payment.void", "unavailable", times=None)
    run = case.start(90)
    report = case.wait()
    assert (report.status, report.reason.code) == ("needs_human", "compensation_failed")
    tries = case.calls("payment.void")
    gaps = [later.at - earlier.at for earlier, later in pairwise(tries)]
    assert [gap > least - 0.01 for gap, least in zip(gaps, [1, 2, 4], strict=True)] == [True] * 3
    assert len({call.key for call in tries}) == 1
    assert list(report.standing) == case.applied() == HELD
    assert case.calls("stock.release") == []
    (page,) = case.until_paged("compensation_failed")
    assert "payment.authorise" in page.args["text"]

    case.mend()
    run.retry("payment.authorise", by="ada")
    assert case.wait().status == "compensated"
    assert case.applied() == UNWOUND
