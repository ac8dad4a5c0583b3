"""No effect without its permit."""

from datetime import timedelta

import pytest

from sagas import Conflict, NotFound, Plan, RetryPolicy
from tests.support.rig import WEEK, Rig


def shop_with_rule(rig, rule, amount=180, **terms):
    a = rig.step("compensable", "a", scope=["stock"])
    pay = rig.step("pivot", "pay", approval=None, remedy={}, scope=["bank"])
    pay.approval(**terms)(rule)
    mail = rig.step("retriable", "mail")

    @rig.shop.saga("s")
    def saga(plan: Plan, total: int) -> None:
        plan.do(a)
        plan.do(pay, amount=total)
        plan.do(mail, amount=total)

    return rig.launch(saga, amount)


def is_large(amount: int) -> bool:
    return amount > 150


def test_the_request_shows_the_arguments_and_the_impact(rig):
    run = shop_with_rule(rig, is_large, role="finance", expires=timedelta(hours=1))
    report = run.wait(WEEK)
    [request] = report.approvals
    assert (report.status, rig.effects) == ("awaiting_approval", ["a"])
    assert (request.step_id, request.args, request.role) == ("pay", {"amount": 180}, "finance")
    assert request.expires_at - report.updated_at == timedelta(hours=1)
    impact = request.impact
    assert [(s.id, s.reversal, s.scope) for s in impact.standing] == [("a", "undo", ["stock"])]
    assert [(s.id, s.reversal, s.args) for s in impact.follows] == [
        ("pay", "remedy", {"amount": 180}),
        ("mail", "none", {"amount": 180}),
    ]
    assert impact.irreversible == ["pay", "mail"]


def test_one_approval_covers_every_attempt_and_is_journalled(rig):
    rig.script("pay", "unavailable")
    run = shop_with_rule(rig, is_large)
    run.approve(run.wait(WEEK).approvals[0].id, by="ada", reason="known customer")
    assert (run.wait(WEEK).status, rig.effects) == ("completed", ["a", "pay", "mail"])
    [event] = [event for event in run.journal() if event.type == "approved"]
    assert (event.data["by"], event.data["reason"]) == ("ada", "known customer")


def test_a_rule_that_says_no_asks_nobody(rig):
    assert shop_with_rule(rig, is_large, amount=150).wait(WEEK).status == "completed"


@pytest.mark.parametrize("rule", [lambda amount: amount / 0, lambda amount: None])
def test_a_rule_that_raises_or_forgets_to_answer_means_ask(rig, rule):
    assert shop_with_rule(rig, rule).wait(WEEK).status == "awaiting_approval"
    assert rig.effects == ["a"]


def test_a_worker_whose_step_has_lost_its_rule_still_asks(rig):
    lenient = Rig()
    lenient.step("pivot", "pay", remedy={})
    rig.code = lambda name: (lenient if name == "pay" else rig).shop._definitions.get(name)
    assert shop_with_rule(rig, is_large).wait(WEEK).status == "awaiting_approval"
    assert lenient.calls == []


def test_denial_unwinds(rig):
    run = shop_with_rule(rig, is_large)
    run.deny(run.wait(WEEK).approvals[0].id, reason="fraud")
    report = run.wait(WEEK)
    assert (report.status, rig.effects) == ("compensated", ["a", "a.undo"])
    assert report.reason.text == "approval for pay was denied (fraud)"


def test_expiry_unwinds_after_a_day(rig):
    report = shop_with_rule(rig, is_large).wait(WEEK, until="ended")
    assert (report.reason.code, rig.times("a.undo")) == ("approval_expired", [86_400])


def test_an_expired_request_cannot_be_approved_even_before_a_keeper_comes_by(rig):
    run = shop_with_rule(rig, is_large, expires=60)
    request = run.wait(WEEK).approvals[0].id
    rig.world.clock.now += 60_000
    with pytest.raises(Conflict, match="has expired"):
        run.approve(request)


@pytest.mark.parametrize(("first", "second"), [("approve", "deny"), ("deny", "approve")])
def test_of_two_decisions_made_at_once_one_wins_and_the_other_conflicts(rig, first, second):
    run = shop_with_rule(rig, is_large)
    request = run.wait(WEEK).approvals[0].id
    rival = [lambda: getattr(run, first)(request)]
    # The rival commits after the second has loaded and decided.
    rig.world.hook = lambda point: point == "commit" and rival and rival.pop()()
    with pytest.raises(Conflict, match="was already"):
        getattr(run, second)(request)
    run.wait(WEEK)
    assert ("pay" in rig.effects) == (first == "approve")


def test_a_request_fits_only_its_own_run(rig):
    rig.step("pivot", "pay", approval="always")
    (_, report), (other, _) = rig.run(), rig.run()
    for request in (report.approvals[0].id, "a9-000000", "nonsense"):
        with pytest.raises(NotFound):
            other.approve(request)


def test_a_decision_on_a_stale_version_conflicts(rig):
    run = shop_with_rule(rig, is_large)
    report = run.wait(WEEK)
    with pytest.raises(Conflict, match="version"):
        run.approve(report.approvals[0].id, if_version=report.version - 1)
    run.approve(report.approvals[0].id, if_version=report.version)
    assert run.wait(WEEK).status == "completed"


def test_past_the_wall_a_denial_parks_and_a_retry_asks_again(rig):
    rig.step("pivot", "pay")
    rig.step("retriable", "mail", approval="always")
    run, report = rig.run()
    old = report.approvals[0].id
    assert run.deny(old).reason.code == "approval_denied"
    run.retry("mail")
    new = run.wait(WEEK).approvals[0].id
    with pytest.raises(Conflict, match=new):
        run.approve(old)
    assert rig.effects == ["pay"]
    run.approve(new)
    assert (run.wait(WEEK).status, rig.effects) == ("completed", ["pay", "mail"])


def test_a_slow_rule_takes_no_time_from_the_call(rig):
    pay = rig.step("pivot", "pay", approval=None, timeout=2, retry=RetryPolicy(times=0))

    @pay.approval()
    def is_large(amount: int) -> bool:
        rig.world.clock.sleep(2500)
        return False

    assert (rig.run()[1].status, rig.effects) == ("completed", ["pay"])
