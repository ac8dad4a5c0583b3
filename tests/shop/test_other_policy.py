"""Orders on real workers, with a higher threshold, short waits, and a void that is passed over."""

import pytest

from saga_workers.settings import Settings
from tests.shop.actions import FULFILLED, HELD, UNWOUND


@pytest.fixture(scope="module")
def settings():
    return Settings(
        threshold=200, approval_expires=1, timeout=4, settle=0.5, void_failure="continue"
    )


def test_an_order_under_the_threshold_completes_unasked(case):
    case.start(180)
    assert case.wait().status == "completed"
    assert case.applied() == FULFILLED
    assert case.charges() == [180]


def test_an_expired_approval_unwinds(case):
    case.start(250)
    report = case.wait("ended")
    assert (report.status, report.reason.code) == ("compensated", "approval_expired")
    assert [call.action for call in case.calls()] == case.applied() == UNWOUND


def test_a_rejected_capture_is_voided_then_released(case):
    case.fault("payment.capture", "reject")
    case.start(180)
    report = case.wait()
    assert (report.status, report.reason.code) == ("compensated", "step_failed")
    assert not report.standing
    assert case.outcomes("payment.capture") == ["rejected"]
    assert case.applied() == UNWOUND
    assert case.stock() == 10


def test_a_release_that_lands_but_times_out_is_retried_with_its_key(case):
    case.fault("payment.authorise", "reject")
    case.fault("stock.release", "hold")
    case.start(180)
    assert case.wait().status == "compensated"
    first, second = case.calls("stock.release")
    assert (first.outcome, second.outcome) == ("applied", "replayed")
    assert first.key == second.key
    assert first.key.startswith("undo-")
    assert case.applied() == ["stock.reserve", "stock.release"]
    assert case.stock() == 10


def test_a_capture_that_never_landed_is_repeated_only_after_a_probe_says_so(case):
    case.fault("payment.capture", "error")
    case.start(180)
    assert case.wait().status == "completed"
    failed, *probes, repeat = [call for call in case.calls() if "capture" in call.action]
    assert (failed.outcome, repeat.outcome) == ("error", "applied")
    assert {probe.outcome for probe in probes} == {"not_found"}
    assert probes[-1].at - failed.at > 0.49
    assert case.charges() == [180]


def test_a_failing_undo_declared_continue_lets_the_earlier_ones_run(case):
    case.fault("payment.capture", "reject")
    case.fault("payment.void", "unavailable", times=None)
    run = case.start(180)
    report = case.wait()
    assert (report.status, report.reason.code) == ("needs_human", "compensation_failed")
    assert list(report.standing) == ["payment.authorise"]
    assert case.outcomes("payment.void") == ["unavailable"] * 4
    assert case.applied() == [*HELD, "stock.release"]
    case.until_paged("compensation_failed")

    case.mend()
    run.retry("payment.authorise", by="ada")
    assert case.wait().status == "compensated"
    assert case.applied() == [*HELD, "stock.release", "payment.void"]
