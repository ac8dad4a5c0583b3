import asyncio
from datetime import timedelta

import pytest

import sagas.testing
from sagas import Ctx, InvalidInput, Rejected, StoreUnavailable, Unavailable, WaitTimeout
from sagas.testing import Harness
from tests.testing.cafe import Cafe


@pytest.fixture
def cafe():
    return Cafe()


@pytest.fixture
def h(cafe):
    return Harness(cafe.shop)


def test_the_public_names_are_these():
    assert sagas.testing.__all__ == [
        "Case",
        "Finding",
        "Harness",
        "Proof",
        "Proxy",
        "Signal",
        "prove",
    ]


def test_a_saga_runs_with_no_server(cafe, h):
    report = h.run(cafe.order, 90, key="k")
    assert (report.status, report.result) == ("completed", "pay")
    assert cafe.provider.calls == ["hold", "pay", "mail"]
    assert h.find(key="k") == h.get(report.run_id) == next(h.runs(status="completed"))


@pytest.mark.parametrize(
    ("when", "status", "mails"),
    [
        ("before_claim", "completed", 1),
        ("before_effect", "needs_human", 0),
        ("after_effect", "needs_human", 1),
    ],
)
def test_a_crash_strikes_at_its_point(cafe, h, when, status, mails):
    h.crash(cafe.mail, when=when)
    assert h.run(cafe.order, 90).status == status
    assert cafe.provider.calls.count("mail") == mails
    assert len(cafe.alerts) == (status == "needs_human")


def test_a_crash_after_the_pivot_is_settled_by_its_probe(cafe, h):
    h.crash(cafe.pay)
    assert h.run(cafe.order, 90).status == "completed"
    assert cafe.provider.calls == ["hold", "pay", "mail"]


def test_an_undo_can_be_crashed_several_times(cafe, h):
    h.fail(cafe.pay, Rejected("declined"))
    h.crash(cafe.release, times=2)
    report = h.run(cafe.order, 90)
    assert (report.status, "declined" in report.reason.text) == ("compensated", True)
    assert cafe.provider.calls == ["hold", "release", "release", "release"]
    assert cafe.provider.effects == ["hold", "release"]


@pytest.mark.parametrize(("times", "status"), [(3, "completed"), (4, "compensated")])
def test_a_failure_lasts_as_many_calls_as_it_is_told(cafe, h, times, status):
    h.fail(cafe.hold, Unavailable, times=times)
    assert h.run(cafe.order, 90).status == status
    assert h.run(cafe.order, 90).status == "completed"


def test_a_failure_may_never_stop_and_may_follow_the_effect(cafe, h):
    h.fail(cafe.hold, ConnectionResetError, times=None, when="after_effect")
    assert [h.run(cafe.order, 90).unknown for _ in range(2)] == [["hold"]] * 2
    assert (len(cafe.provider.calls), cafe.provider.effects) == (8, ["hold", "hold"])


def test_a_named_step_is_faulted_alone(cafe, h):
    h.fail(cafe.hold.named("again"), Rejected)
    assert h.run(cafe.double, None).status == "compensated"
    assert cafe.provider.effects == ["hold", "release"]


def test_an_approval_waits_unless_it_is_given(cafe, h):
    waiting = h.run(cafe.order, 180)
    h.advance(599)
    assert h.get(waiting.run_id).report().status == "awaiting_approval"
    h.advance(timedelta(seconds=2))
    assert h.get(waiting.run_id).report().reason.code == "approval_expired"
    assert h.run(cafe.order, 180, approve=True).status == "completed"
    assert cafe.provider.effects == ["hold", "release", "hold", "pay", "mail"]


def test_a_parked_run_can_be_repaired_and_never_blocks_the_test(cafe, h):
    h.crash(cafe.mail)
    run = h.get(h.run(cafe.order, 90).run_id)
    with pytest.raises(WaitTimeout, match="until a person acts"):
        run.wait(until="ended")
    run.resolve("mail", landed=True)
    assert run.wait().status == "completed"


def test_inside_a_with_block_the_application_itself_runs_in_memory(cafe):
    async def handler():
        return await (await cafe.order.aio.start(90)).aio.wait()

    with Harness(cafe.shop) as h:
        h.crash(cafe.pay)
        assert cafe.order.start(90, key="k").wait().status == "completed"
        assert asyncio.run(handler()).status == "completed"
        assert cafe.shop.find(key="k") == h.find(key="k")
    with pytest.raises(StoreUnavailable):
        cafe.shop.find(key="k")


def test_a_run_that_a_step_starts_stays_in_memory(cafe, h):
    @cafe.shop.retriable("reorder")
    def reorder(ctx: Ctx) -> str:
        return cafe.order.start(5, key=ctx.key).id

    outer = cafe.shop.saga("outer")(lambda plan, _: plan.do(reorder))
    assert h.get(h.run(outer, None).result).wait().status == "completed"


def test_a_fault_that_never_strikes_fails_the_block(cafe):
    message = "hold.undo crashes after its effect. never happened"
    with pytest.raises(AssertionError, match=message), Harness(cafe.shop) as h:
        h.crash(cafe.release)
        h.run(cafe.order, 90)


def test_two_harnesses_never_share_a_key(cafe):
    for _ in range(2):
        Harness(cafe.shop).run(cafe.order, 90)
    assert cafe.provider.effects == ["hold", "pay", "mail"] * 2


def test_wrong_calls_name_their_cause(cafe, h):
    other = Cafe()
    for call, says in [
        (lambda: Harness(cafe.shop._app), "takes a Sagas"),
        (lambda: h.crash("pay"), "take a step"),
        (lambda: h.crash(other.pay), "not in this catalogue"),
        (lambda: h.crash(cafe.pay, when="later"), "before_claim, before_effect, after_effect"),
        (lambda: h.crash(cafe.pay, times=0), "1 or more"),
        (lambda: h.fail(cafe.pay, "declined"), "takes an exception"),
        (lambda: h.fail(cafe.pay, Rejected, when="before_claim"), "when takes"),
        (lambda: h.crash(cafe.pay, when="before_claim", times=None), "Give a count"),
        (lambda: h.fail(cafe.pay, UnicodeDecodeError), "give fail an instance"),
        (lambda: h.run(other.order, 90), "not a saga of this"),
        (lambda: h.run(cafe.order, "lots"), "not valid"),
    ]:
        with pytest.raises(InvalidInput, match=says):
            call()
