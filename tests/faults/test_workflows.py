"""Workflows on real workers: what every saga has, deploys, and functions that misbehave."""

import pytest

from tests.faults.desk import AUTHORISE, CONFIRM, VOID, Job
from tests.faults.premises import DONE, Case, Worker

OLD, NEW = Worker("solo"), Worker("solo", release=2)


def until_waiting(case):
    case.site.until("the wait", lambda: case.run.report().waits)
    return case


def test_start_keys_and_start_many_start_each_workflow_once(site):
    site.employ(old=OLD)
    growing, cases = site.desk().sagas["growing"], [Case(site, f"many-{n}") for n in range(3)]
    first = growing.start(Job(order="many-0"), key="many-0")
    runs = list(growing.start_many({case.order: Job(order=case.order) for case in cases}).values())
    assert runs[0] == first
    for case, case.run in zip(cases, runs, strict=True):
        case.run.signal("go", "on")
        assert (case.wait().status, case.outcomes()) == ("completed", ["applied"])


def test_a_workflow_holds_its_lock_while_it_awaits_approval(site):
    site.employ(old=OLD)
    first, second = site.start("locked"), site.start("locked")
    [request] = first.wait("settled").approvals
    assert [wait.holder for wait in second.run.report().waits] == [first.run.id]
    assert (first.calls(), second.events("claimed")) == ([], [])
    first.run.approve(request.id)
    assert (first.wait().status, first.applied()) == ("completed", [AUTHORISE])
    second.run.deny(second.wait("settled").approvals[0].id)
    assert (second.wait().reason.code, second.calls()) == ("approval_denied", [])


def test_a_deadline_unwinds_a_waiting_workflow(site):
    site.employ(old=OLD)
    case = site.start("hurried")
    assert (case.wait().reason.code, case.applied()) == ("deadline_passed", [AUTHORISE, VOID])


def test_a_workflow_whose_code_was_deleted_still_unwinds(site):
    site.employ(old=OLD)
    case = until_waiting(site.start("dropped"))
    site.employ(new=NEW)
    case.run.cancel()
    assert (case.wait().status, case.applied()) == ("compensated", [AUTHORISE, VOID])


def test_a_rolling_deploy_that_appends_a_step_parks_nothing(site):
    # The old worker joins the queue once the new code has asked for a step that the old lacks.
    site.employ(new=NEW, old=Worker("solo", queue="nothing"))
    case = until_waiting(site.start("growing", lease=3))
    site.providers.fault(CONFIRM, "hold", order=case.order)
    case.run.signal("go", "on")
    site.until("the new step", lambda: case.calls(CONFIRM))
    case.run.pause()
    case.release()
    site.until("its outcome", lambda: "tell" in case.run.report().standing)
    # A solo worker that is kept busy leaves the function's next turn to the other.
    busy = site.start("keyed", fault="hold", release=2).until_called()
    site.control.add_consumer("celery", destination=["old@desk"])
    case.run.resume()
    case.until_event("replay_failed")
    busy.release()
    case.assert_done_once()
    assert case.events("parked") == []


@pytest.mark.parametrize(
    ("pool", "trick", "reason"),
    [
        ("prefork", "kill-process", "workflow_error"),
        ("prefork", "spin", "workflow_error"),
        ("gevent", "spin", "workflow_error"),
        ("sagas", "spin", "workflow_error"),
        ("threads", "spin", "hung"),
    ],
)
def test_a_function_that_spins_or_kills_its_worker_parks_with_no_call_in_doubt(
    site, pool, trick, reason
):
    site.employ(one=Worker(pool))
    case = site.start("unruly", trick, lease=3)
    try:
        report = case.wait("settled")
        assert (report.reason.code, report.standing, report.unknown) == (reason, ["hold"], [])
        assert case.applied() == [AUTHORISE]
    finally:
        (site.folder / f"{case.order}.mended").touch()
    if reason != "hung":
        case.run.retry("workflow")
    assert (case.wait().status, case.applied()) == ("completed", DONE)
