import asyncio
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, StringConstraints, field_validator

from sagas import Conflict, InvalidInput, Plan, Refused, Run
from sagas.api.backend import Backend
from sagas.core.decide import flows
from sagas.testing import Harness
from tests.support.rig import WEEK

DAY = 86_400


class Part(BaseModel):
    size: int = 7


class Verdict(BaseModel):
    ok: bool
    fee: Decimal = Decimal(0)
    on: date | None = None
    parts: list[Part] = []


def verified(yard, model=Verdict, **options):
    def saga(plan: Plan, _: None) -> model:
        plan.do(yard.hold)
        verdict = plan.wait_for("verified", model, timeout=DAY, **options)
        plan.do(yard.pay, [verdict.ok, verdict.fee, verdict.on] if model is Verdict else None)
        return verdict

    run = yard.saga(saga).start(None)
    yard.advance(1)
    return run


def without_the_app(yard, run):
    return Run(Backend(yard.world.engine), run.id, None)


def test_a_sleep_of_months_holds_no_worker_and_no_message(yard):
    def saga(plan: Plan, delay: timedelta):
        plan.sleep(timedelta(days=90))
        plan.do(yard.hold)
        plan.sleep(delay)
        plan.do(yard.pay)

    run = yard.saga(saga).start(timedelta(days=1, seconds=1.5))
    yard.advance(DAY)
    report = run.report()
    assert (report.status, yard.world.memory.messages, yard.world.sent) == ("running", {}, 0)
    assert [(wait.kind, str(wait.until.date())) for wait in report.waits] == [
        ("sleep", "2026-04-01")
    ]
    assert run.why()[1] == "  It sleeps until 2026-04-01 00:00:00 UTC."
    assert run.wait().status == "completed"
    assert [call.at for call in yard.calls] == [90 * DAY, 91 * DAY + 1.5]


def test_a_sleep_that_is_no_duration_fails(yard):
    assert "takes a duration" in yard.play(lambda plan, s: plan.sleep(s), -1)[1].reason.text


@pytest.mark.parametrize("end", ["cancel", "abandon"])
def test_a_wait_ends_with_its_run(yard, end):
    run = verified(yard)
    getattr(run, end)()
    report = run.wait(WEEK)
    yard.advance(1)
    assert (report.status.ended, report.waits, yard.world.memory.timers) == (True, [], {})
    with pytest.raises(Refused, match="no more signals"):
        run.signal("verified", {"ok": True})


def test_the_deadline_cuts_a_sleep_short_or_past_the_wall_parks_it(yard):
    _, report = yard.play(lambda plan, _: [plan.do(yard.hold), plan.sleep(100)], deadline=10)
    assert (report.status, yard.now) == ("compensated", 10)
    run, report = yard.play(
        lambda p, _: [p.do(yard.pay), p.sleep(100), p.do(yard.ship)], deadline=10
    )
    assert (report.status, report.reason.code) == ("needs_human", "deadline_passed")
    run.retry("plan.sleep")
    assert (run.wait(WEEK).status, yard.times("ship")) == ("completed", [110])


@pytest.mark.parametrize("blind", [False, True])
def test_a_signal_is_checked_and_reaches_the_steps_that_use_it(yard, blind):
    run = verified(yard)
    sender = without_the_app(yard, run) if blind else run
    version = run.report().version
    assert 'waits for the signal "verified"' in run.why()[1]
    for name, value, says in [
        ("verifed", {"ok": True}, "It takes: verified"),
        ("verified", None, "not valid"),
        ("verified", {}, "ok"),
        ("verified", {"ok": True, "fee": "much"}, "fee"),
        ("verified", {"ok": True, "on": "2027-02-30"}, "on"),
        ("verified", {"ok": True, "parts": [{"size": "big"}]}, "parts.0.size"),
    ]:
        with pytest.raises(InvalidInput, match=says):
            sender.signal(name, value)
    assert run.report().version == version
    sender.signal("verified", {"ok": True, "on": date(2027, 1, 2), "parts": [{}]}, by="webhook")
    assert run.wait(WEEK).result == Verdict(ok=True, on=date(2027, 1, 2), parts=[Part()])
    assert yard.given["pay"] == [True, Decimal(0), date(2027, 1, 2)]


class Checked(BaseModel):
    code: str
    _upper = field_validator("code")(lambda code: code.upper())


class Made(BaseModel):
    code: str
    tags: list[str] = Field(default_factory=list)


class Patterned(BaseModel):
    code: str = Field(pattern="^a$")


class Stripped(BaseModel):
    code: Annotated[str, StringConstraints(strip_whitespace=True)]


class Open(BaseModel, extra="allow"):
    code: str


def test_without_the_app_a_float_is_no_integer(yard):
    with pytest.raises(InvalidInput, match="integer"):
        without_the_app(yard, verified(yard, int)).signal("verified", 1e30)


@pytest.mark.parametrize("model", [Checked, Made, Patterned, Stripped, Open])
def test_a_signal_that_only_code_can_check_needs_the_app(yard, model):
    run = verified(yard, model)
    with pytest.raises(Refused, match="through the app"):
        without_the_app(yard, run).signal("verified", {"code": "a"})
    asyncio.run(run.aio.signal("verified", model(code="a")))
    assert run.wait(WEEK).result == model(code="a")


class Aliased(BaseModel):
    vat_id: str = Field(alias="vatId")


class Scanned(BaseModel):
    pdf: bytes


@pytest.mark.parametrize(
    ("model", "says"),
    [
        (Aliased, 'field "vat_id" has an alias'),
        (Scanned, 'field "pdf" has the type bytes'),
        (Checked, 'field "code" has a validator'),
    ],
)
def test_a_client_that_cannot_check_a_signal_names_the_field_and_the_cause(yard, model, says):
    with pytest.raises(Refused, match=says):
        without_the_app(yard, verified(yard, model)).signal("verified", {})


def test_a_misspelt_key_in_a_signal_is_refused_with_or_without_the_app(yard):
    run = verified(yard)
    for sender in (run, without_the_app(yard, run)):
        with pytest.raises(InvalidInput, match='"fees" and lacks "fee"'):
            sender.signal("verified", {"ok": True, "fees": "2"})


def test_early_signals_are_kept_in_order_and_a_key_counts_once(yard, monkeypatch):
    def saga(plan, items):
        plan.sleep(60)
        return plan.map(items, lambda _: plan.wait_for("scan", str, timeout=DAY))

    run = yard.saga(saga).start([1, 2, 3])
    for value, key in [("a", "1"), ("again", "1"), ("b", None)]:
        run.signal("scan", value, key=key)
    monkeypatch.setattr(flows, "MAX_WAITING_SIGNALS", 2)
    with pytest.raises(Refused, match="the limit"):
        run.signal("scan", "c")
    yard.advance(100)
    run.signal("scan", "again", key="1")
    assert run.signal("scan", "c", key="3").result == ["a", "b", "c"]
    assert run.signal("scan", "c", key="3").status == "completed"


def test_a_signal_that_never_comes_fails_the_run(yard):
    report = verified(yard).wait(WEEK)
    assert (report.status, report.reason.code, yard.times("hold.undo")) == (
        "compensated",
        "signal_timeout",
        [DAY],
    )


def test_or_parks_it_until_one_does(yard):
    run = verified(yard, on_timeout="park")
    assert (run.wait(WEEK).reason.code, yard.effects) == ("signal_timeout", ["hold"])
    assert f"sagas signal {run.id} verified --value FILE" in "\n".join(run.why())
    with pytest.raises(Refused, match="uses the output"):
        run.skip("wait.verified")
    assert run.retry("wait.verified").status == "running"
    assert (run.wait(WEEK).status, yard.now) == ("needs_human", 2 * DAY)
    run.signal("verified", Verdict(ok=True))
    assert (run.wait(WEEK).status, yard.effects) == ("completed", ["hold", "pay"])


def test_the_harness_sends_signals_and_explores_their_absence(yard):
    def saga(plan, _):
        plan.do(yard.hold)
        plan.do(yard.pay, plan.wait_for("go", int, timeout=DAY))

    h, waits = Harness(yard.shop), yard.saga(saga)
    assert h.run(waits, None).reason.code == "signal_timeout"
    assert (h.run(waits, None, signals={"go": 5}).status, yard.given["pay"]) == ("completed", 5)
    cases = {case.point: case.report.status for case in h.explore(waits, None, signals={"go": 5})}
    assert (cases["nothing goes wrong"], cases['signal "go" never comes']) == (
        "completed",
        "compensated",
    )


def test_a_paused_run_finishes_its_call_and_claims_nothing_new(yard):
    yard.script("hold", "take:5 land")
    run = yard.saga(lambda plan, _: [plan.do(yard.hold), plan.do(yard.pay)]).start(None)
    yard.advance(1)
    assert run.pause(by="ada").status == run.wait().status == "paused"
    with pytest.raises(Conflict, match="already paused"):
        run.pause()
    yard.advance(WEEK)
    assert (yard.effects, f"sagas resume {run.id}" in run.why()[-1]) == (["hold"], True)
    asyncio.run(run.aio.resume())
    with pytest.raises(Conflict, match="not paused"):
        run.resume()
    assert (run.wait(WEEK).status, yard.effects) == ("completed", ["hold", "pay"])
    with pytest.raises(Refused, match="has ended"):
        run.pause()


def test_a_message_already_queued_is_not_claimed_while_paused(yard):
    run = yard.saga(lambda plan, _: plan.do(yard.hold)).start(None)
    asyncio.run(run.aio.pause())
    yard.advance(WEEK)
    assert yard.calls == []
    run.resume()
    assert (run.wait(WEEK).status, len(yard.calls)) == ("completed", 1)


def test_a_pause_holds_an_unwinding_but_not_the_timers(yard):
    run = verified(yard)
    run.pause()
    yard.advance(WEEK)
    report = run.report()
    assert (report.status, report.reason.code, yard.effects) == (
        "paused",
        "signal_timeout",
        ["hold"],
    )
    run.resume()
    assert run.wait(WEEK).status == "compensated"
