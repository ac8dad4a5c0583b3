"""Intent, claim, keys, retries and messages."""

import itertools
import re

import pytest
from pydantic import Field

from sagas import Ctx, Plan, RetryPolicy, StoreUnavailable
from sagas.core.messages import CallMessage
from tests.support.rig import WEEK, states, types


def test_the_claim_is_durable_before_the_code_runs(rig):
    seen = []

    @rig.shop.pivot("pay", approval="never")
    def pay(ctx: Ctx) -> None:
        seen.extend(types(run))

    rig.steps["pay"] = pay
    run = rig.start()
    assert run.wait(WEEK).status == "completed"
    assert seen == ["started", "intent", "claimed"]


def test_unavailable_is_retried_with_one_key_and_doubling_waits(rig):
    rig.step("compensable", "a")
    rig.script("a", *["unavailable"] * 4)
    _, report = rig.run()
    assert rig.times("a") == [0, 1, 3, 7]
    assert len({call.key for call in rig.calls}) == 1
    assert (report.status, report.reason.code, rig.effects) == ("compensated", "step_failed", [])


def test_a_retriable_step_gets_ten_retries_capped_at_five_minutes(rig):
    rig.step("pivot", "pay")
    rig.step("retriable", "ship")
    rig.script("ship", *["unavailable"] * 20)
    rig.run()
    times = rig.times("ship")
    waits = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert waits == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300]


@pytest.mark.parametrize(("asked", "waited"), [(40, 40), (0.2, 1), (-5, 1)])
def test_retry_after_lengthens_the_backoff_and_never_shortens_it(rig, asked, waited):
    rig.step("compensable", "a")
    rig.script("a", f"unavailable:{asked}")
    rig.run()
    assert rig.times("a") == [0, waited]


def test_jitter_spreads_runs_over_the_second_half_of_the_backoff(rig):
    rig.step("compensable", "a", retry=RetryPolicy(backoff=100, jitter=True))
    rig.script("a", *["unavailable"] * 10)
    runs = [rig.start() for _ in range(10)]
    rig.advance(100)
    retries = rig.times("a")[10:]
    assert len(set(retries)) > 5
    assert all(50 <= at <= 100 for at in retries)
    assert {run.report().status for run in runs} == {"completed"}


def test_a_rejection_is_never_retried(rig):
    rig.step("compensable", "a", idempotent=True)
    rig.script("a", "reject")
    _, report = rig.run()
    assert len(rig.calls) == 1
    assert report.reason.text == "a failed (Rejected: no)"


def test_keys_differ_by_run_step_and_operation(rig):
    rig.step("compensable", "a")
    rig.step("compensable", "b")
    rig.script("b", "reject", "reject")
    rig.run()
    rig.run()
    assert len({call.key for call in rig.calls}) == len(rig.calls) == 6
    for call in rig.calls:
        assert re.fullmatch(r"[a-z0-9-]{1,40}", call.key)
        assert call.key.startswith("undo-") == call.name.endswith(".undo")


def test_an_undo_is_told_the_key_its_step_ran_with(rig):
    contexts = []

    @rig.shop.compensable("a", timeout=7)
    def a(ctx: Ctx) -> None:
        contexts.append(ctx)

    a.undo()(a.__wrapped__)
    rig.steps["a"] = a
    rig.step("compensable", "b")
    rig.script("b", "reject")
    run, _ = rig.run()
    do, undo = contexts
    assert (do.do_key, undo.do_key) == (None, do.key)
    assert (undo.run_id, undo.step_id, undo.attempt) == (run.id, "a", 1)


def test_every_attempt_gets_the_defaults_of_the_first(rig):
    tickets, seen = iter(range(100)), []

    @rig.shop.pivot("pay", approval="never", idempotent=True)
    def pay(ctx: Ctx, ticket: int = Field(default_factory=lambda: next(tickets))) -> None:
        seen.append(ticket)
        if ctx.attempt < 3:
            raise TimeoutError

    rig.steps["pay"] = pay
    _, report = rig.run()
    assert seen == [seen[0]] * 3
    assert report.effects[0].args == {"ticket": seen[0]}


def test_arguments_that_were_never_valid_fail_the_step(rig):
    a, b = rig.step("compensable", "a"), rig.step("compensable", "b")

    @rig.shop.saga("s")
    def saga(plan: Plan, _: int) -> None:
        plan.do(b, amount=plan.do(a))

    report = rig.launch(saga, 0).wait(WEEK)
    assert (report.status, report.reason.code) == ("compensated", "invalid_arguments")
    assert 'argument "amount" of step "b"' in report.reason.text
    assert rig.effects == ["a", "a.undo"]


def test_copies_of_a_message_make_one_call(rig):
    rig.step("compensable", "a")
    rig.step("pivot", "pay")
    rig.world.deliveries = lambda message: (0, 0, 5, 60_000)
    rig.world.hook = lambda point: rig.world.clock.current and rig.world.clock.sleep(1)
    _, report = rig.run()
    rig.advance(120)
    assert (report.status, rig.effects, len(rig.calls)) == ("completed", ["a", "pay"], 2)


def test_a_lost_message_is_sent_again_within_two_leases(rig):
    rig.step("pivot", "pay")
    lost = [()]
    rig.world.deliveries = lambda message: lost.pop() if lost else (0,)
    _, report = rig.run()
    assert (report.status, rig.effects) == ("completed", ["pay"])
    assert 0 < rig.times("pay")[0] <= 20


def test_a_lost_message_is_found_in_a_queue_that_is_never_empty(rig):
    rig.step("pivot", "pay")
    fates = [(3_600_000,), (0,), ()]
    rig.world.deliveries = lambda message: fates.pop() if fates else (0,)
    lost = rig.start()
    rig.advance(1)
    rig.start()
    rig.advance(1)
    rig.start()
    assert lost.wait(20).status == "completed"


def test_a_message_that_is_only_waiting_is_not_sent_again_and_is_listed_as_stalled(rig):
    rig.step("pivot", "pay", queue="pay")
    rig.world.deliveries = lambda message: (3_600_000,)
    run = rig.start()
    rig.advance(299)
    assert not run.summary().stalled
    rig.advance(3000)
    assert rig.world.sent == 1
    assert run.summary().stalled
    assert "stalled" in "\n".join(run.why())
    assert run.wait(WEEK).status == "completed"


def test_a_message_that_keeps_being_lost_is_sent_less_and_less_often(rig):
    rig.step("pivot", "pay")
    sent = []
    rig.world.deliveries = lambda message: sent.append(rig.now) or ()
    rig.start()
    rig.advance(600)
    waits = [later - earlier for earlier, later in itertools.pairwise(sent)]
    assert waits[0] <= 20
    assert 150 <= waits[-1] <= 175


@pytest.mark.parametrize("point", ["before_claim", "send"])
def test_a_crash_with_no_claim_leaves_no_doubt(rig, point):
    rig.step("compensable", "a")
    rig.step("pivot", "pay")
    kills = [rig.world.kill]

    def hook(at):
        process = rig.world.clock.current
        if at == point and process and isinstance(process.message, CallMessage) and kills:
            kills.pop()()

    rig.world.hook = hook
    run, report = rig.run()
    assert not kills
    assert (report.status, rig.effects) == ("completed", ["a", "pay"])
    assert "lease_lost" not in types(run)


def test_a_commit_whose_reply_is_lost_is_recognised(rig):
    rig.step("compensable", "a")
    rig.step("pivot", "pay")
    replies = iter(range(1000))

    def hook(point):
        if point == "after_commit" and next(replies) % 2 == 0:
            raise StoreUnavailable("no reply")

    rig.world.hook = hook
    run, report = rig.run()
    assert (report.status, rig.effects) == ("completed", ["a", "pay"])
    assert types(run).count("claimed") == 2


def test_a_worker_frozen_between_claim_and_call_does_not_call(rig):
    rig.step("pivot", "pay", timeout=5)
    freezes = [7_000]

    def hook(point):
        if point == "after_commit" and rig.world.clock.current and freezes:
            rig.world.freeze(freezes.pop())

    rig.world.hook = hook
    _, report = rig.run()
    assert (report.status, report.steps[0].attempts) == ("completed", 2)
    assert rig.times("pay") == [8]


def test_a_renewed_lease_covers_a_call_longer_than_itself(rig):
    rig.step("pivot", "pay")
    rig.script("pay", "take:29 land")
    run, report = rig.run()
    assert report.status == "completed"
    assert "lease_lost" not in types(run)


def test_no_lease_expires_because_the_store_was_away(rig):
    rig.step("pivot", "pay", timeout=300)
    rig.script("pay", "take:100 land")
    run = rig.start()
    rig.advance(1)
    rig.world.store_is_up = False
    rig.advance(60)
    rig.world.store_is_up = True
    assert run.wait(WEEK).status == "completed"
    assert "lease_lost" not in types(run)


def test_a_worker_keeps_its_report_until_the_store_takes_it(rig):
    rig.step("pivot", "pay")
    rig.script("pay", "take:2 land")
    run = rig.start()
    rig.advance(1)
    rig.world.store_is_up = False
    rig.advance(3600)
    rig.world.store_is_up = True
    assert states(run.wait(WEEK)) == {"pay": "landed"}
    assert len(rig.calls) == 1
