"""Old and new workers on one queue. The new release has dropped the step `keyed`."""

from tests.faults.premises import FULL, Worker

OLD, NEW = Worker("solo"), Worker("solo", release=2)
# A worker that lacks a step gets 21 of the run's leases to be replaced.
BRIEF_LEASE = 2 if FULL else 0.5


def steps(case):
    return [step.step for step in case.run.report().steps]


def test_runs_keep_their_plan_while_old_and_new_workers_share_a_queue(site):
    # Started now, since each miss meanwhile would double a run's wait.
    site.employ(new=NEW, joining=Worker("solo", queue="nothing"))
    count = 30 if FULL else 2
    old = [site.start("keyed", lease=3) for _ in range(count)]
    for case in old:
        miss = case.until_event("step_missing")[0]
        assert miss.data["note"] == "new@desk does not have it"
    site.control.add_consumer("celery", destination=["joining@desk"])
    new = [site.start("keyed", lease=3, release=2) for _ in range(count)]
    for case in old + new:
        assert case.wait("settled").status == "completed"
        case.assert_done_once()
        assert case.outcomes() == ["applied"]
    assert [steps(case) for case in old] == [["keyed", "confirm"]] * count
    assert [steps(case) for case in new] == [["successor", "confirm"]] * count


def test_a_removed_step_parks_its_run_and_retry_resumes_it_once_it_is_back(site):
    site.employ(new=NEW)
    case = site.start("keyed", lease=BRIEF_LEASE)
    report = case.wait("settled")
    assert (report.status, report.reason.code) == ("needs_human", "step_missing")
    assert (report.unknown, case.calls()) == ([], [])
    site.employ(old=OLD)
    case.run.retry("keyed")
    case.assert_done_once()
