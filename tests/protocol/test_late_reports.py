"""A worker that lost its lease still reports."""

import copy

import pytest

from sagas import Refused, RetryPolicy
from tests.support.rig import WEEK, types


def test_a_late_landing_lifts_the_parking_that_it_caused(rig):
    rig.step("pivot", "pay")
    rig.step("retriable", "ship")
    rig.script("pay", "land freeze:100")
    run, report = rig.run(returns="pay")
    assert report.status == "needs_human"
    report = run.wait(WEEK, until="ended")
    assert (report.status, report.result) == ("completed", "pay output")
    assert rig.effects == ["pay", "ship"]


def test_a_late_unavailable_clears_its_own_doubt_and_the_step_is_retried(rig):
    rig.step("pivot", "pay")
    rig.script("pay", "freeze:100 unavailable")
    assert rig.start().wait(WEEK, until="ended").status == "completed"
    assert rig.effects == ["pay"]


def test_a_late_rejection_fails_the_step(rig):
    rig.step("pivot", "pay")
    rig.script("pay", "freeze:100 reject")
    assert rig.start().wait(WEEK, until="ended").status == "compensated"
    assert len(rig.calls) == 1


def test_a_late_rejection_says_nothing_of_another_attempt(rig):
    rig.step("pivot", "pay", idempotent=True)
    rig.script("pay", "freeze:15 reject", "land die")
    _, report = rig.run()
    assert (report.status, report.unknown, rig.effects) == ("needs_human", ["pay"], ["pay"])


def test_a_late_error_voids_the_probe_under_way(rig):
    rig.step("pivot", "pay", probe=True)
    rig.script("pay", "freeze:36 land_in:4 error")
    rig.script("pay.probe", "", "take:3")
    _, report = rig.run()
    assert (report.status, rig.effects, len(rig.calls_to("pay"))) == ("completed", ["pay"], 1)


@pytest.mark.parametrize("end", ["land", "land error"])
def test_a_call_that_lands_after_it_was_written_off_reopens_a_completed_run(rig, end):
    rig.step("pivot", "pay", probe=True)
    rig.script("pay", f"freeze:100 {end}")
    run, report = rig.run()
    assert report.status == "completed"
    rig.advance(WEEK)
    report = run.report()
    assert rig.effects == ["pay", "pay"]
    assert (report.status, report.reason.code) == ("needs_human", "late_report")
    assert (report.standing, report.unknown) == ([], ["pay"])
    for verb in (run.retry, run.probe, run.skip):
        with pytest.raises(Refused, match="Resolve it first"):
            verb("pay")
    assert "reverse the duplicate by hand" in "\n".join(run.why())
    assert run.resolve("pay", landed=True).status == "completed"


def test_a_late_landing_stops_the_retry_that_is_queued(rig):
    rig.step("pivot", "pay", probe=True)
    rig.script("pay", "freeze:100 land")
    rig.world.deliveries = lambda message: (
        500_000 * (getattr(message, "task", "") == "pay" and rig.now > 0),
    )
    run, report = rig.run()
    rig.advance(WEEK)
    assert (report.reason.code, rig.effects) == ("late_report", ["pay"])
    assert run.resolve("pay", landed=True).status == "completed"


def test_an_effect_that_turns_up_after_unwinding_is_undone_once_a_person_confirms_it(rig):
    rig.step("compensable", "a")
    rig.step("compensable", "b", probe=True)
    rig.script("b", "freeze:100 land")
    run = rig.start(deadline=5)
    assert run.wait(WEEK).status == "compensated"
    rig.advance(WEEK)
    assert run.report().status == "needs_human"
    run.resolve("b", landed=True)
    assert run.wait(WEEK).status == "compensated"
    assert rig.effects == ["a", "a.undo", "b", "b.undo"]


def test_a_pivot_that_turns_up_after_unwinding_is_reported_as_standing(rig):
    rig.step("compensable", "a")
    rig.step("pivot", "pay", probe=True, remedy={})
    rig.script("pay", "freeze:100 land", "reject")
    run, report = rig.run()
    assert report.status == "compensated"
    rig.advance(WEEK)
    run.resolve("pay", landed=True)
    report = run.wait(WEEK)
    assert (report.status, report.standing) == ("partly_compensated", ["pay"])
    assert rig.effects == ["a", "a.undo", "pay"]


@pytest.mark.parametrize(
    ("still_there", "status", "standing"),
    [(True, "partly_compensated", ["a"]), (False, "compensated", [])],
)
def test_a_call_that_may_have_come_after_its_undo_goes_to_a_person(
    rig, still_there, status, standing
):
    rig.step("compensable", "a", undo={"when_unknown": True})
    rig.script("a", "freeze:100 land")
    run, report = rig.run()
    assert report.status == "compensated"
    rig.advance(WEEK)
    assert (rig.effects, run.report().unknown) == (["a.undo", "a"], ["a"])
    run.resolve("a", landed=still_there)
    report = run.wait(WEEK)
    assert (report.status, report.standing, len(rig.calls)) == (status, standing, 2)


@pytest.mark.parametrize(
    ("took_back", "status", "standing"),
    [(True, "compensated", []), (False, "partly_compensated", ["a"])],
)
def test_a_late_undo_can_take_back_an_effect_that_outlived_an_earlier_one(
    rig, took_back, status, standing
):
    rig.step("compensable", "a", undo={"when_unknown": True, "probe": True})
    rig.script("a", "freeze:300 land")
    rig.script("a.undo", "freeze:600 land")
    run, report = rig.run()
    assert report.status == "compensated"
    rig.advance(350)
    assert run.resolve("a", landed=True).standing == ["a"]
    rig.advance(WEEK)
    assert (rig.effects, run.report().unknown) == (["a.undo", "a", "a.undo"], ["a"])
    assert run.why()[-1].endswith("--not-landed    # if the effect is still there")
    report = run.resolve("a", landed=took_back)
    assert (report.status, report.standing, report.unknown) == (status, standing, [])
    assert run.verify() == []
    answers = [event.data.get("took_back") for event in run.journal() if event.type == "resolved"]
    assert answers == [None, took_back]


@pytest.mark.parametrize(("took_back", "standing"), [(True, []), (False, ["a"])])
def test_a_late_remedy_can_do_the_same(rig, took_back, standing):
    rig.step("irreversible", "a", probe=True, remedy={"probe": True})
    rig.step("pivot", "pay")
    rig.script("a", "freeze:300 land")
    rig.script("a.remedy", "freeze:600 land")
    rig.script("pay", "reject")
    run, _ = rig.run()
    rig.advance(350)
    assert run.resolve("a", landed=True).standing == ["a"]
    rig.advance(WEEK)
    assert rig.effects == ["a", "a.remedy", "a", "a.remedy"]
    report = run.resolve("a", landed=took_back)
    assert (report.standing, report.remedied) == (standing, ["a"] if took_back else [])


@pytest.mark.parametrize(("key_ttl", "status"), [(90, "needs_human"), (110, "completed")])
def test_a_late_landing_matters_only_once_its_key_may_have_been_forgotten(rig, key_ttl, status):
    rig.step("pivot", "pay", idempotent=True, key_ttl=key_ttl)
    rig.script("pay", "freeze:100 land")
    run, _ = rig.run()
    rig.advance(WEEK)
    assert run.report().status == status
    assert "late_report" in types(run)


def test_a_late_report_reopens_an_abandoned_run_and_resolving_closes_it_again(rig):
    rig.step("pivot", "pay")
    rig.script("pay", "freeze:100 land")
    run, _ = rig.run()
    rig.advance(30)
    run.resolve("pay", landed=False)
    assert run.abandon().status == "abandoned"
    rig.advance(WEEK)
    assert run.report().status == "needs_human"
    report = run.resolve("pay", landed=True)
    assert (report.status, report.standing, rig.effects) == ("abandoned", ["pay"], ["pay"])


def test_a_report_whose_claim_the_store_forgot_goes_to_a_person(rig):
    rig.step("pivot", "pay")
    rig.script("pay", "take:2 land")
    run = rig.start()
    memory = rig.world.memory
    before_claim = copy.deepcopy((memory._runs, memory.messages))
    rig.advance(1)
    memory._runs, memory.messages = before_claim
    report = run.wait(WEEK)
    rig.advance(WEEK)
    assert (report.status, report.reason.code, rig.effects) == (
        "needs_human",
        "late_report",
        ["pay"],
    )
    assert run.resolve("pay", landed=True).status == "completed"


def test_a_forgotten_claim_is_noticed_after_its_replacement_has_finished(rig):
    rig.step("pivot", "pay")
    rig.script("pay", "take:25 land")
    run = rig.start()
    memory = rig.world.memory
    before_claim = copy.deepcopy((memory._runs, memory.messages))
    rig.advance(1)
    memory._runs, memory.messages = before_claim
    rig.advance(WEEK)
    report = run.report()
    assert rig.effects == ["pay", "pay"]
    assert (report.status, report.reason.code) == ("needs_human", "late_report")


def test_an_undo_in_doubt_is_not_repeated_once_the_pivot_is_said_to_have_landed(rig):
    rig.step("compensable", "hold", undo={"idempotent": True, "retry": RetryPolicy(backoff=20)})
    rig.step("pivot", "pay", probe=True, retry=RetryPolicy(times=0))
    rig.script("pay", "freeze:45 land")
    rig.script("hold.undo", "error")
    run = rig.start()
    rig.advance(WEEK)
    assert (rig.effects, len(rig.calls_to("hold.undo"))) == (["hold", "pay"], 1)
    assert run.report().reason.code == "late_report"


@pytest.mark.parametrize("end", ["", "error", "die"])
def test_a_repeat_that_overruns_its_key_goes_to_a_person(rig, end):
    rig.step("pivot", "pay", idempotent=True, probe=True, key_ttl=40)
    rig.script("pay", "land error", f"take:50 land {end}")
    run, report = rig.run()
    assert (report.status, report.reason.code) == ("needs_human", "late_report")
    assert "key_expired" in types(run)
    rig.advance(10)
    assert run.resolve("pay", landed=True).status == "completed"


def test_a_step_both_remedied_and_undone_late_is_not_called_compensated(rig):
    rig.step("compensable", "hold", undo={"probe": True}, remedy={})
    rig.step("pivot", "pay")
    rig.script("pay", "reject")
    rig.script("hold.undo", "freeze:100 land", "reject")
    run = rig.start()
    rig.advance(WEEK)
    assert rig.effects == ["hold", "hold.remedy", "hold.undo"]
    report = run.resolve("hold", landed=True)
    assert (report.status, report.remedied) == ("partly_compensated", ["hold"])


def test_a_second_late_landing_goes_to_a_person_as_the_first_did(rig):
    rig.step("pivot", "pay")
    rig.script("pay", "freeze:100 land", "freeze:200 land")
    run, _ = rig.run()
    rig.advance(40)
    run.resolve("pay", landed=False)
    rig.advance(70)
    assert run.resolve("pay", landed=True).status == "completed"
    rig.advance(WEEK)
    assert (rig.effects, run.report().reason.code) == (["pay", "pay"], "late_report")


def test_a_dispute_is_not_closed_while_a_dead_workers_call_may_still_land(rig):
    rig.step("pivot", "pay")
    rig.script("pay", "freeze:50 land", "land_in:30 die")
    run, _ = rig.run()
    rig.advance(30)
    run.resolve("pay", landed=False)
    rig.advance(15)
    with pytest.raises(Refused, match="may still reach the provider"):
        run.resolve("pay", landed=True)
    rig.advance(30)
    assert (rig.effects, run.report().reason.code) == (["pay", "pay"], "late_report")
