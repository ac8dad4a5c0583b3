"""A prefork process dies and its worker lives. No lease here could run out within a test."""

import os
import signal

import psutil
import pytest

from tests.faults.desk import AUTHORISE, CONFIRM, LONG, RETRIES
from tests.faults.premises import FULL, Worker

PATIENT = Worker(conf={"worker_lost_wait": LONG})
# Here billiard's own verdict on a dead process would come too late for any test.
THREADED = Worker(event_loop=False, conf=PATIENT.conf)
SPAWNED = Worker("spawn", conf=PATIENT.conf)


@pytest.mark.parametrize(
    "worker", [THREADED, SPAWNED, PATIENT], ids=["threaded", "spawned", "event loop"]
)
def test_a_killed_process_is_noticed_without_its_lease_or_the_pools_verdict(site, worker):
    site.employ(one=worker)
    for _ in range(20 if FULL else 2):
        case = site.start("keyed", fault="hold").until_called()
        os.kill(pid := case.pid(), signal.SIGKILL)
        case.assert_done_once()
        assert case.outcomes() == ["applied", "replayed"]
        (doubt,) = case.doubts()
        assert doubt == f"its pool process, {pid}, died" or doubt.startswith("WorkerLostError")


def test_a_killed_process_is_replaced_even_if_the_pool_missed_its_exit(site):
    site.employ(one=Worker(concurrency=1, blind_pool=True))
    case = site.start("keyed", fault="hold").until_called()
    os.kill(case.pid(), signal.SIGKILL)
    case.assert_done_once()


def test_a_death_puts_no_other_call_in_doubt(site):
    site.employ(one=PATIENT)
    victim, neighbour = (site.start("unkeyed", fault="hold").until_called() for _ in range(2))
    os.kill(victim.pid(), signal.SIGKILL)
    assert victim.wait("settled").unknown == ["unkeyed"]
    neighbour.release()
    neighbour.assert_done_once()
    assert (neighbour.doubts(), victim.applied()) == ([], [AUTHORISE])


@pytest.mark.parametrize("trick", ["kill-process", "exit"])
def test_a_step_that_ends_its_process_parks_after_its_attempts(site, trick):
    site.employ(one=PATIENT)
    poison = site.start("keyed", trick)
    others = [site.start("keyed") for _ in range(200 if FULL else 5)]
    report = poison.wait("settled")
    assert (report.status, report.unknown) == ("needs_human", ["keyed"])
    assert poison.outcomes() == ["applied"] + ["replayed"] * RETRIES
    for case in others:
        case.assert_done_once()


def test_a_process_killed_at_the_hard_limit_is_reported(site):
    site.employ(one=PATIENT)
    case = site.start("limited", "deaf", fault="hold")
    case.assert_done_once()
    assert case.outcomes()[:2] == ["applied", "replayed"]
    assert "hard time limit" in case.doubts()[0]


def test_a_death_during_a_warm_shutdown_is_reported(site):
    site.employ(one=PATIENT)
    case = site.start("unkeyed", fault="hold").until_called()
    site.begin_shutdown("one")
    os.kill(case.pid(), signal.SIGKILL)
    assert case.wait("settled").unknown == ["unkeyed"]
    assert case.applied() == [AUTHORISE]
    site.kill("one")


def test_a_cold_shutdown_reports_the_calls_that_it_cuts(site):
    site.employ(one=PATIENT)
    case = site.start("unkeyed", fault="hold").until_called()
    os.kill(site.processes.pid("one"), signal.SIGQUIT)
    site.until_exit("one")
    assert (case.run.report().unknown, case.applied()) == (["unkeyed"], [AUTHORISE])


@pytest.mark.parametrize("worker", [PATIENT, THREADED], ids=["event loop", "threaded"])
def test_a_process_that_is_replaced_after_a_timeout_takes_no_other_call_with_it(site, worker):
    site.employ(one=worker)
    interrupted = site.start("brief", fault="hold").until_called()
    pid = interrupted.pid()
    site.until("its process to end", lambda: site.start("unkeyed") and not psutil.pid_exists(pid))
    for case in site.cases:
        case.assert_done_once()
        assert case is interrupted or case.doubts() == []


def test_recycled_processes_leave_no_doubt(site):
    site.employ(one=Worker(conf={"worker_max_tasks_per_child": 1}))
    for case in [site.start("unkeyed") for _ in range(20 if FULL else 3)]:
        case.assert_done_once()
        assert case.doubts() == []


def test_the_apps_own_task_is_still_lost_only_when_the_pool_says_so(site):
    site.employ(one=THREADED)
    site.providers.fault(CONFIRM, "hold", order="errand")
    site.desk().own.delay("errand")
    site.until("the errand", lambda: site.providers.ledger("errand").calls)
    os.kill(int((site.folder / "errand.pid").read_text()), signal.SIGKILL)
    case = site.start("keyed", fault="hold").until_called()
    os.kill(case.pid(), signal.SIGKILL)
    case.assert_done_once()
    assert "WorkerLostError" not in site.processes.log("one")
    assert len(site.providers.ledger("errand").calls) == 1
