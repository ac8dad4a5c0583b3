"""A real SIGKILL between a call's effect and its record."""

import pytest

from saga_workers.settings import Settings
from tests.shop.actions import FULFILLED, HELD, PAID, UNWOUND


@pytest.fixture(scope="module")
def settings():
    return Settings(lease=2)


def pool_of(action):
    return "payments" if action.startswith("payment.") else "fulfilment"


@pytest.mark.parametrize("action", [name for name in FULFILLED if name != "payment.capture"])
def test_a_keyed_step_is_settled_by_repeating_its_key(case, action):
    case.fault(action, "hold")
    case.start(90)
    case.kill_after(action, pool_of(action))
    report = case.wait()
    assert (report.status, list(report.unknown)) == ("completed", [])
    first, second = case.calls(action)
    assert (first.outcome, second.outcome, second.key) == ("applied", "replayed", first.key)
    assert case.applied() == FULFILLED


def test_the_capture_is_settled_by_its_probe_and_never_called_again(case):
    case.fault("payment.capture", "hold")
    case.start(90)
    case.kill_after("payment.capture", "payments")
    assert case.wait().status == "completed"
    (call,) = case.calls("payment.capture")
    probes = case.calls("payment.capture.lookup")
    assert {(probe.key, probe.outcome) for probe in probes} == {(call.key, "found")}
    assert case.applied() == FULFILLED


def test_an_undo_is_settled_by_repeating_its_key(case):
    case.fault("payment.capture", "reject")
    case.fault("stock.release", "hold")
    case.start(90)
    case.kill_after("stock.release", "fulfilment")
    assert case.wait().status == "compensated"
    assert case.outcomes("stock.release") == ["applied", "replayed"]
    assert case.applied() == UNWOUND
    assert case.stock() == 10


def test_with_no_key_and_no_probe_a_person_settles_it(case):
    case.fault("payment.capture", "hold")
    run = case.start(90, saga="order_unkeyed")
    case.kill_after("payment.capture", "payments")
    report = case.wait()
    assert (report.status, report.reason.code) == ("needs_human", "unknown_outcome")
    assert (list(report.standing), list(report.unknown)) == (HELD, ["payment.capture_unkeyed"])
    assert [call.action for call in case.calls()] == PAID
    case.until_paged("needs_human")

    run.resolve("payment.capture_unkeyed", landed=True, by="ada")
    assert case.wait().status == "completed"
    assert [call.key for call in case.calls("payment.capture")] == [None]
    assert case.applied() == FULFILLED


def test_a_rejected_retry_leaves_the_first_call_unknown(case):
    case.fault("payment.authorise", "hold")
    case.fault("payment.authorise", "unauthorised", times=None)
    case.start(90)
    case.kill_after("payment.authorise", "payments")
    report = case.wait()
    assert (report.status, report.reason.code) == ("needs_human", "unknown_outcome")
    assert list(report.unknown) == ["payment.authorise"]
    assert case.outcomes("payment.authorise") == ["applied", "unauthorised"]
    assert case.applied() == HELD
