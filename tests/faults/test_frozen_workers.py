"""A worker outlives its lease and then finishes, so one operation has two finishers."""

import os
import signal

from tests.faults.desk import AUTHORISE, VOID
from tests.faults.premises import KEEPER, LEASE, Worker

ONE, TWO = Worker("threads", 4), Worker("solo")


def test_a_thawed_worker_repeats_nothing_and_settles_what_it_can(site):
    site.employ(one=ONE)
    keyed, probed, unkeyed = cases = [
        site.start(saga, fault="hold", lease=2 * LEASE).until_called()
        for saga in ("keyed", "probed", "unkeyed")
    ]
    site.signal_group("one", signal.SIGSTOP)
    site.employ(one=ONE, two=TWO)
    keyed.assert_done_once()
    probed.assert_done_once()
    assert unkeyed.wait("settled").unknown == ["unkeyed"]
    site.providers.clear_faults()
    site.signal_group("one", signal.SIGCONT)
    for case in cases:
        assert case.until_event("late_report")[0].data["outcome"] == "landed"
        case.assert_done_once()
    assert [len(case.calls()) for case in cases] == [2, 1, 1]


def test_a_call_that_lands_after_it_was_written_off_calls_a_person(site):
    site.employ(one=ONE)
    case = site.start("brief-probed", fault="delay", lease=2 * LEASE).until_called()
    site.signal_group("one", signal.SIGSTOP)
    case.run.cancel()
    site.employ(one=ONE, two=TWO)
    assert (case.wait().status, case.applied()) == ("compensated", [])
    case.release()
    site.until("the late effect", case.applied)
    site.signal_group("one", signal.SIGCONT)
    case.until_event("late_report")
    report = case.run.report()
    assert (report.status, report.reason.code) == ("needs_human", "late_report")
    assert case.applied() == [AUTHORISE]
    assert case.calls(VOID) == []


def test_a_call_that_holds_the_gil_past_its_lease_lands_once(site, pool):
    site.employ(one=Worker(pool), keeper=KEEPER)
    case = site.start("unkeyed", "gil", lease=LEASE)
    site.until("the effect", case.applied)
    report = case.wait("settled")
    assert (report.unknown, case.doubts()) == (["unkeyed"], ["lease lost"])
    os.close(os.open(case.fifo, os.O_WRONLY))
    case.assert_done_once()
    assert case.outcomes() == ["applied"]
