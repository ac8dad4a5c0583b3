"""`Harness` with late answers, children, limits, long steps and provided arguments."""

from datetime import timedelta

import pytest

from sagas import Ctx, InvalidInput, Landed, Provide, Rejected, Unavailable
from sagas.testing import Harness
from tests.testing.depot import DAY, Depot, real_bank


@pytest.fixture
def depot():
    return Depot()


@pytest.fixture
def h(depot):
    with Harness(depot.shop) as made:
        yield made


def elapsed(h, depot, report):
    """Read the harness's clock, by starting a run."""
    return h.run(depot.film, 0).started_at - report.started_at


def test_an_answer_is_an_output_a_rejection_or_a_function_of_the_key(depot, h):
    def decline(key):
        raise Rejected("too late")

    def reason(answer):
        return h.run(depot.order, 0, answers={depot.pay: answer}).reason.text

    assert h.run(depot.order, 0, answers={depot.pay: "paid"}).result == "paid"
    assert h.run(depot.order, 0, answers=depot.answers).result == "pay"
    assert reason(Rejected("no funds")) == "pay failed (no funds)"
    assert reason(decline) == "pay failed (too late)"
    assert reason(Rejected) == "pay failed (its provider rejected it)"
    assert depot.bank.effects == ["hold", "pay", "hold"]
    with pytest.raises(InvalidInput, match="should be a valid string"):
        reason({"paid": True})


def test_an_undo_is_answered_and_one_use_of_a_step_goes_before_the_rest(depot, h):
    second = depot.pay.named("second")
    twice = depot.shop.saga("twice")(lambda plan, _: [plan.do(depot.pay), plan.do(second)])
    report = h.run(twice, 0, answers={**depot.answers, second: Rejected()})
    assert (report.status, depot.bank.effects) == ("compensated", ["pay", "unpay"])


def test_with_no_answer_the_run_is_returned_waiting_and_no_time_has_passed(depot, h):
    report = h.run(depot.order, 0)
    [wait] = report.waits
    assert (report.status, wait.kind, elapsed(h, depot, report)) == (
        *("running", "answer"),
        timedelta(0),
    )
    assert h.complete(wait.key, "paid").wait().result == "paid"


def test_running_it_again_by_its_key_gives_it_the_answers(depot, h):
    assert h.run(depot.order, 0, key="o").status == "running"
    assert h.run(depot.order, 0, key="o", answers=depot.answers).status == "completed"
    assert depot.bank.calls == ["begin pay", "pay", "hold"]


def test_an_answer_comes_after_its_worker_was_killed(depot, h):
    h.crash(depot.pay)
    report = h.run(depot.order, 0, answers=depot.answers)
    assert (report.status, depot.bank.calls) == ("completed", ["begin pay", "pay", "hold"])


def test_another_branch_goes_on_beside_an_unanswered_call_but_not_for_days(depot, h):
    @depot.shop.workflow("both")
    def both(flow, seconds):
        flow.parallel(lambda: flow.do(depot.pay), lambda: (flow.sleep(seconds), flow.do(depot.car)))

    assert h.run(both, 60).standing == ["parallel:1:car"]
    assert sorted(wait.kind for wait in h.run(both, 7 * DAY).waits) == ["answer", "sleep"]


@pytest.mark.parametrize("accepts", [60, 90 * DAY])
def test_a_probe_is_polled_for_a_while_and_never_until_the_call_is_overdue(accepts):
    depot = Depot(ready_after=3, accepts=accepts)
    assert (Harness(depot.shop).run(depot.order, 0).result, depot.bank.polls) == ("pay", 3)

    depot = Depot(ready_after=10**6, accepts=accepts)
    h = Harness(depot.shop)
    report = h.run(depot.order, 0)
    assert [wait.kind for wait in report.waits] == ["answer"]
    assert elapsed(h, depot, report).total_seconds() <= min(3606, accepts)
    polls = depot.bank.polls
    h.advance(600)
    assert depot.bank.polls > polls > 4


def test_a_child_gets_the_signals_approvals_and_meta(depot, h):
    report = h.run(depot.tour, 0, signals={"seat": "4A"}, approve=True, meta={"tenant": "acme"})
    assert (report.result, depot.bank.effects) == ("4A", ["car", "room", "hold"])
    assert h.get(report.steps[0].child).report().meta == {"tenant": "acme"}

    outer = depot.shop.workflow("outer")(lambda flow, n: flow.child(depot.tour, n))
    assert h.run(outer, 0, signals={"seat": "9C"}, approve=True).result == "9C"


def test_a_child_that_waits_for_a_person_returns_its_parent(depot, h):
    report = h.run(depot.tour, 0)
    [wait] = report.waits
    assert (wait.kind, wait.status) == ("child", "awaiting_approval")
    assert elapsed(h, depot, report) == timedelta(0)

    h.crash(depot.pay, when="before_effect")
    report = h.run(depot.batch, 3, answers=depot.answers)
    assert [wait.status for wait in report.waits] == ["needs_human"]
    assert depot.bank.effects.count("pay") == 2


def test_a_fault_reaches_a_childs_step_or_fails_the_child_as_a_whole(depot, h):
    h.fail(depot.order, Rejected("sold out"))
    h.fail(depot.hold, Rejected)
    assert h.run(depot.batch, 3, answers=depot.answers).result == ["failed", "failed", "pay"]
    assert (len(list(h.runs(saga="order"))), depot.bank.standing) == (2, ["pay", "hold"])


@pytest.mark.parametrize("when", ["before_claim", "before_effect", "after_effect"])
def test_a_crash_in_the_start_of_a_child_starts_one(depot, h, when):
    h.crash(depot.order, when=when)
    report = h.run(depot.batch, 1, answers=depot.answers)
    [child] = h.runs(saga="order")
    assert depot.bank.effects == ["pay", "hold"]
    assert (child.report().started_at == report.started_at) == (when == "after_effect")


def test_a_bug_in_a_childs_function_fails_the_test(depot, h):
    broken = depot.shop.workflow("broken")(lambda flow, n: 1 // n)
    outer = depot.shop.saga("outer")(lambda plan, n: plan.child(broken, n))
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        h.run(outer, 0)


def test_a_run_that_is_behind_a_limit_is_returned_waiting(depot, h):
    depot.order.limit(2)(lambda _: "acme")
    reports = [h.run(depot.order, n) for n in range(3)]
    assert [report.waits[0].kind for report in reports] == ["answer", "answer", "limit"]
    h.reject(reports[0].waits[0].key)
    h.advance(0)
    assert len(depot.bank.pending) == 3


def test_children_take_their_turns_in_a_limit_and_a_parked_run_keeps_its_place(depot, h):
    depot.order.limit(1)(lambda _: "acme")
    assert h.run(depot.batch, 2, answers=depot.answers).status == "completed"
    assert depot.bank.calls == ["begin pay", "pay", "hold"] * 2
    h.crash(depot.pay, when="before_effect")
    assert h.run(depot.order, 0).status == "needs_human"
    assert h.run(depot.order, 0).waits[0].kind == "limit"


@pytest.mark.parametrize("after", [0, 2])
def test_a_run_is_cancelled_during_a_step(depot, h, after):
    h.cancel_during(depot.render, after=after)
    report = h.run(depot.film, 0)
    frames = ["frame 1", "frame 2"][:after]
    assert (report.status, report.reason.code) == ("compensated", "cancelled")
    assert depot.bank.effects == ["hold", *frames, "clean up", "unhold"]


def test_a_cancel_that_never_happened_fails_the_test(depot):
    h = Harness(depot.shop)
    h.cancel_during(depot.render, after=5)
    with pytest.raises(AssertionError, match=r"read 6 of ctx\.cancelled in render"), h:
        h.run(depot.film, 0)


def test_an_async_step_of_a_child_is_cancelled_and_a_pivot_is_not(depot, h):
    async def work(ctx: Ctx) -> int:
        return [ctx.cancelled for _ in range(3)].count(False)

    look = depot.shop.readonly("look")(work)
    inner = depot.shop.saga("inner")(lambda plan, _: plan.do(look))
    h.cancel_during(look, after=1)
    report = h.run(depot.shop.saga("outer")(lambda plan, n: plan.child(inner, n)), 0)
    assert "was compensated: the run was cancelled" in report.reason.text

    charge = depot.shop.pivot("charge", approval="never")(work)
    h.cancel_during(charge)
    assert h.run(depot.shop.saga("sale")(lambda plan, _: plan.do(charge)), 0).result == 3


def test_a_fake_sees_progress_at_once_and_its_own_cancel_is_seen(depot, h, monkeypatch):
    seen, apply = [], depot.bank.apply

    def watch(action, key=None):
        if action.startswith("frame"):
            seen.append(run.summary().progress)
        if action == "frame 3":
            run.cancel()
        return apply(action, key)

    monkeypatch.setattr(depot.bank, "apply", watch)
    run = depot.film.start(0)
    assert run.wait().status == "compensated"
    assert seen == [None, {"frame": 1}, {"frame": 2}]


def test_a_factory_is_overridden_in_one_harness(depot, h):
    h.override(real_bank, lambda ctx: depot.bank)
    assert h.run(depot.letter, 0, meta={"tenant": "!"}).result == "post!"
    assert "the real bank" in Harness(depot.shop).run(depot.letter, 0).reason.text


def test_a_factory_is_overridden_in_a_probe_that_is_polled(depot, h):
    @depot.pay.probe()
    def look(ctx: Ctx, client=Provide(real_bank)) -> Landed[str]:
        return Landed(client.finish(ctx.key))

    h.override(real_bank, lambda: depot.bank)
    assert h.run(depot.order, 0).result == "pay"


@pytest.mark.parametrize(
    ("when", "code", "effects"),
    [
        ("before_calling", "step_error", []),
        ("before_effect", "unknown_outcome", []),
        ("after_effect", "unknown_outcome", ["post"]),
    ],
)
def test_only_an_error_before_calling_is_known_to_have_done_nothing(depot, h, when, code, effects):
    h.override(real_bank, lambda: depot.bank)
    h.fail(depot.post, KeyError, when=when)
    assert (h.run(depot.letter, 0).reason.code, depot.bank.effects) == (code, effects)


def test_bad_arguments_are_refused(depot, h):
    async def later(): ...

    depot.shop.readonly("sync")(lambda ctx, client=Provide(real_bank): None)
    for says, call in {
        "answers takes": lambda: h.run(depot.order, 0, answers=["paid"]),
        "'pay' is not": lambda: h.run(depot.order, 0, answers={"pay": "paid"}),
        "step hold> is not": lambda: h.run(depot.order, 0, answers={depot.hold: "x"}),
        "or a Rejected": lambda: h.run(depot.order, 0, answers={depot.pay: Unavailable()}),
        "not in this catalogue": lambda: h.run(depot.order, 0, answers={Depot().pay: "x"}),
        "needs marks_call": lambda: h.fail(depot.hold, KeyError, when="before_calling"),
        "only before it starts": lambda: h.fail(depot.trip, Rejected, when="after_effect"),
        "not a saga of this": lambda: h.crash(Depot().trip),
        "cancel_during takes a step": lambda: h.cancel_during(depot.refund),
        "after takes": lambda: h.cancel_during(depot.render, after=-1),
        "no step under test": lambda: h.override(later, real_bank),
        "lambda: fake": lambda: h.override(real_bank, depot.bank),
        "may take only ctx": lambda: h.override(real_bank, lambda url: url),
        "is async": lambda: h.override(real_bank, later),
    }.items():
        with pytest.raises(InvalidInput, match=says):
            call()
    assert list(h.runs()) == []


def explored(depot, saga, input=0, h=None, **options):
    """Each case's status. In every one, the report must agree with the bank's ledger."""
    found = {}
    for case in (h or Harness(depot.shop)).explore(saga, input, reset=depot.bank.reset, **options):
        assert case.point not in found
        found[case.point] = case.report.status
        if case.report.status == "compensated":
            assert depot.bank.standing == [], case
        if case.report.status == "completed" and saga is not depot.batch:
            assert sorted(depot.bank.standing) in (["hold", "pay"], ["car", "hold", "room"]), case
        if case.report.status.ended:
            assert all(child.summary().status.ended for child in case.children), case
    return found


@pytest.mark.parametrize("shape", ["saga", "workflow", "child"])
def test_explore_cancels_a_step_at_its_first_and_last_read_of_cancelled(depot, shape):
    shop, render = depot.shop, depot.render
    saga, name = {
        "saga": (shop.saga("a")(lambda plan, _: plan.do(render)), "render"),
        "workflow": (shop.workflow("b")(lambda flow, _: flow.do(render)), "render"),
        "child": (shop.saga("c")(lambda plan, n: plan.child(depot.film, n)), "child.film/render"),
    }[shape]
    found = {
        case.point: (case.report.status, [e for e in depot.bank.effects if "hold" not in e])
        for case in Harness(shop).explore(saga, 0, reset=depot.bank.reset)
        if "ctx.cancelled" in case.point and ", then " not in case.point
    }
    point, frames = "the run is cancelled at read {} of ctx.cancelled in {}", range(1, 5)
    assert found == {
        point.format(1, name): ("compensated", ["clean up"]),
        point.format(5, name): ("compensated", [*(f"frame {n}" for n in frames), "clean up"]),
    }


def test_explore_does_not_cancel_a_step_whose_run_would_refuse(depot):
    @depot.shop.pivot("charge", approval="never")
    def charge(ctx: Ctx) -> bool:
        return ctx.cancelled

    sale = depot.shop.saga("sale")(lambda plan, _: plan.do(charge))
    points = [case.point for case in Harness(depot.shop).explore(sale, 0)]
    assert len(points) > 1 and not any("cancelled" in point for point in points)


def test_explore_gives_each_answer_in_every_way(depot, caplog):
    found = explored(depot, depot.order, answers=depot.answers)
    early, undo = "the answer to pay comes before the step has returned", "the answer to pay.undo"
    expected = {
        early: "completed",
        f"{early}, then pay crashes after its effect": "completed",
        "pay crashes after its effect": "completed",
        "the answer to pay comes twice": "completed",
        "the answer to pay comes after it is overdue": "completed",
        "the answer to pay never comes": "needs_human",
        "the answer to pay is a rejection": "compensated",
        "the run is cancelled while pay waits for its answer": "compensated",
    }
    assert {point: found.get(point) for point in expected} == expected
    assert [status for at, status in found.items() if at.endswith(f"{undo} is a rejection")] == [
        "needs_human"
    ]
    assert caplog.records == []


def test_each_way_of_answering_is_what_its_point_says(depot):
    cases = Harness(depot.shop).explore(depot.order, 0, answers=depot.answers)
    order = {}
    for case in cases:
        events = [each.type for each in case.run.journal() if each.step_id == "pay"]
        order[case.point.removeprefix("the answer to pay ")] = events[2:]
    assert order["comes before the step has returned"][0] == "answered"
    assert order["comes after it is overdue"][1:] == ["overdue", "parked", "answered"]
    assert order["comes twice"] == order["nothing goes wrong"]
    assert order["pay crashes after its effect"] == ["lease_lost", "parked", "answered"]


def test_explore_polls_a_probe_and_takes_few_polls_to_pass_months():
    depot = Depot(ready_after=3, accepts=90 * DAY)
    found = explored(depot, depot.order, answers={depot.refund: depot.bank.finish})
    assert (
        found["nothing goes wrong"] == found["pay.probe crashes before its effect"] == "completed"
    )
    assert found["pay.probe keeps raising UnexpectedError before its effect"] == "needs_human"


@pytest.mark.parametrize("probe", [None, 10**6])
def test_explore_refuses_a_call_that_nothing_answers(probe):
    depot = Depot(ready_after=probe, accepts=90 * DAY)
    with pytest.raises(AssertionError, match="pay was accepted, and nothing answered it"):
        next(Harness(depot.shop).explore(depot.order, 0))


def test_explore_goes_into_a_child_and_cancels_its_parent_at_every_point(depot):
    found = explored(depot, depot.tour, signals={"seat": "4A"})
    for when in ("before its claim", "before its effect", "after its effect"):
        for call in ("child.trip", "child.trip/car", "child.trip/room"):
            assert found[f"{call} crashes {when}"] == "completed"
            assert found[f"the parent is cancelled at {call}, {when}"] == "compensated"
        for call in ("child.trip.undo", "child.trip.probe", "child.trip/room.undo"):
            assert any(point.endswith(f"{call} crashes {when}") for point in found), call
    assert found["child.trip raises Rejected before its effect"] == "compensated"
    assert found["approval of child.trip/room is denied"] == "compensated"
    waits = {at: status for at, status in found.items() if "cancelled while" in at}
    assert list(waits.values()) == ["compensated"] * 2


def test_every_fault_that_explore_names_happens_and_is_in_the_trace(depot):
    for case in Harness(depot.shop).explore(depot.batch, 2, answers=depot.answers):
        last = case.point.split(", then ")[-1]
        if "answer to" not in last and last != "nothing goes wrong":
            assert any(line.endswith(f"FAULT: {last}") for line in case.trace), case
        # The second child is no more than rejected.
        assert "map:1:child.order/" not in case.point


def test_explore_raises_before_calling_and_finds_a_step_that_acts_before_it():
    for spills in (False, True):
        depot = Depot(spills=spills)
        h = Harness(depot.shop)
        h.override(real_bank, lambda bank=depot.bank: bank)
        found = {
            case.point: depot.bank.effects
            for case in h.explore(depot.letter, 0, reset=depot.bank.reset)
            if case.report.reason and case.report.reason.code == "step_error"
        }
        assert found == {"post raises UnexpectedError before ctx.calling()": ["post"] * spills}


def test_explore_still_logs_an_error_of_the_steps_own(depot, caplog):
    next(Harness(depot.shop).explore(depot.letter, 0, meta={"tenant": "acme"}))
    assert "the real bank" in caplog.text
