"""What every pool must do while its worker lives."""

import pytest

from tests.faults.desk import AUTHORISE, CONFIRM, VOID
from tests.faults.premises import FULL, Worker


def test_plain_and_async_steps_each_land_once(site, pool):
    site.employ(one=Worker(pool))
    cases = [site.start(saga) for saga in ("keyed", "awaited") * (50 if FULL else 3)]
    for case in cases:
        case.assert_done_once()
        assert (case.outcomes(), case.doubts()) == (["applied"], [])


def test_sagas_worker_serves_a_broker_that_has_no_event_loop(site):
    site.employ(one=Worker("sagas", event_loop=False, conf={"worker_send_task_events": True}))
    for case in [site.start(saga) for saga in ("keyed", "awaited") * 3]:
        case.assert_done_once()


def test_the_loop_of_async_steps_is_not_seen_by_other_code(site, pool):
    site.employ(one=Worker(pool))
    site.start("awaited").assert_done_once()
    case = site.start("keyed", "own-loop")
    case.wait("settled")
    assert case.doubts() == []
    case.assert_done_once()


def test_an_async_step_is_interrupted_at_its_timeout(site, pool):
    site.employ(one=Worker(pool))
    case = site.start("brief-awaited", "stall")
    case.assert_done_once()
    assert "passed its timeout" in case.doubts()[0]


def test_a_plain_step_is_interrupted_at_its_timeout_or_its_run_parks(site, pool):
    site.employ(one=Worker(pool))
    case = site.start("brief", fault="hold", lease=3)
    # `sagas worker` interrupts it only once its read has returned.
    if pool in ("threads", "sagas"):
        assert case.wait("settled").reason.code == "hung"
        assert case.outcomes() == ["applied"]
        case.release()
    case.assert_done_once()
    if pool != "threads":
        assert any("passed its timeout" in doubt for doubt in case.doubts())
        assert case.outcomes()[:2] == ["applied", "replayed"]


def test_a_long_step_keeps_its_lease(site, pool):
    site.employ(one=Worker(pool))
    lease = 10 if FULL else 2.5
    case = site.start("unkeyed", fault="hold", lease=lease).until_called()
    site.let_pass(lease * (3 if FULL else 1.5))
    case.release()
    case.assert_done_once()
    assert case.doubts() == []


@pytest.mark.parametrize("handoff", [False, True])
def test_interleaved_workflows_each_get_their_own_outcomes(site, pool, handoff):
    site.employ(one=Worker(pool, handoff=handoff))
    cases = [site.start("winding") for _ in range(30 if FULL else 3)]
    for case in cases:
        site.until("the wait", lambda case=case: case.run.report().waits)
    for case in reversed(cases):
        case.run.signal("go", case.order)
    for case in cases:
        report, effects = case.wait("settled"), site.providers.ledger(case.order).effects
        assert (report.status, case.doubts()) == ("completed", [])
        assert case.applied() == [*[AUTHORISE] * 3, VOID, CONFIRM]
        assert sorted(report.result) == sorted(effect.id for effect in effects[:2])
        assert effects[3].args["authorisation"] == effects[2].id
        assert effects[4].args["to"] == case.order
