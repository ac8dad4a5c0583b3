import pytest

from sagas import InvalidInput, InvalidPlan, Refused, Rejected, Run
from sagas.api.backend import Backend
from sagas.engine.engine import Engine
from tests.support.rig import WEEK


def locking(yard, **options):
    """Its input names its locks. It works for ten seconds."""
    saga = yard.saga(
        lambda plan, names: [plan.do(yard.hold, names), plan.sleep(10), plan.do(yard.pay)]
    )
    (saga.locks(**options) if options else saga.locks)(lambda names: names)
    return saga


def starts(runs):
    began = [next(e.at for e in run.journal() if e.type == "claimed") for run in runs]
    return [(at - began[0]).total_seconds() for at in began]


def test_runs_take_turns_first_come_first_served_and_never_deadlock(yard):
    saga = locking(yard)
    runs = [saga.start(names) for names in (["a"], ["b", "a"], ["a", "b"], ["b"], ["c"], [])]
    yard.advance(1)
    assert [(wait.name, wait.holder) for wait in runs[2].report().waits] == [
        ("a", runs[0].id),
        ("b", runs[1].id),
    ]
    assert f'the lock "a", behind run {runs[0].id}.' in runs[1].why()[1]
    assert {run.wait(WEEK).status for run in runs} == {"completed"}
    # The fourth could have had "b" at once, but others asked for it first.
    assert starts(runs) == [0, 10, 20, 30, 0, 0]
    assert yard.world.memory.queues == {}


@pytest.mark.parametrize("end", ["fail", "cancel", "abandon"])
def test_a_lock_is_freed_however_its_run_ends_and_not_before(yard, end):
    saga = locking(yard)
    first, second = saga.start(["a"]), saga.start(["a"])
    yard.script("hold.undo", "take:3 land")
    yard.script("pay", "reject" if end == "fail" else "land")
    yard.advance(2)
    if end != "fail":
        getattr(first, end)()
    assert second.wait(WEEK).status == "completed"
    assert starts([first, second])[1] == {"fail": 13, "cancel": 5, "abandon": 2}[end]


def test_a_parked_run_keeps_its_locks_and_waiting_has_a_limit(yard):
    saga = locking(yard, timeout=600)
    yard.script("pay", "land die")
    first, second = saga.start(["a"]), saga.start(["a", "b"])
    yard.advance(100)
    third = saga.start(["b"])
    report = second.wait(WEEK)
    assert (report.status, report.reason.code, yard.now) == ("compensated", "lock_timeout", 600)
    assert (third.wait(WEEK).status, first.report().status) == ("completed", "needs_human")
    assert [step.attempts for step in report.steps] == [0, 0]


def test_by_default_a_run_waits_an_hour(yard):
    saga = locking(yard)
    saga.start("a").pause()
    assert (saga.start("a").wait(WEEK).reason.code, yard.now) == ("lock_timeout", 3600)


def test_a_waiting_run_that_is_cancelled_gives_up_its_place(yard):
    saga = locking(yard)
    runs = [saga.start(["a"]) for _ in range(3)]
    assert runs[1].cancel().status == "compensated"
    runs[2].wait(WEEK)
    assert starts(runs[::2]) == [0, 10]


def test_an_explicit_undo_takes_the_locks_again_and_calls_a_person_if_it_waits_long(yard):
    saga = yard.saga(lambda plan, _: [plan.do(yard.hold), plan.sleep(100)])
    saga.locks(timeout=30)(lambda _: ["a"])
    first = saga.start(None)
    first.wait(WEEK)
    second = saga.start(None)
    first.undo()
    report = first.wait(WEEK)
    assert (report.status, report.reason.code, report.waits[0].holder) == (
        "needs_human",
        "lock_timeout",
        second.id,
    )
    assert first.wait(until="ended").status == "compensated"
    assert yard.times("hold.undo") == [200]


def test_a_lock_freed_just_as_its_heir_looks_is_not_missed(yard):
    saga = locking(yard)
    first, second = saga.start(["a"]), saga.start(["a"])
    first.pause()
    # Nobody is nudged, and the lock is freed between the heir's look and its commit.
    bare = Engine(yard.world.memory, None, namespace="sagas", lease=1, host=yard.world.engine.host)
    bare._wake_lock_holders = yard.world.engine._wake_lock_holders = lambda *_: None
    points = []

    def free_it(point):
        points.append(point)
        if point == "commit" and points.count("commit") == 1:
            Run(Backend(bare), first.id, None).abandon()

    yard.world.hook = free_it
    second.pause()
    yard.advance(60)
    assert (second.report().waits, second.journal()[-1].type) == ([], "locks_taken")


def test_a_planner_takes_locks_too(yard):
    planner = yard.shop.planner("p")(lambda menu, _: menu.offer(yard.ask))
    planner.locks(lambda _: "a")
    runs = [planner.start(["ask"], None) for _ in range(2)]
    yard.advance(1)
    assert [run.report().status for run in runs] == ["awaiting_approval", "running"]


def test_wrong_locks_store_nothing(yard):
    saga = locking(yard)
    for names, says in [
        ([""], "printable text"),
        ([1], "printable text"),
        (5, "could not be named"),
        (list(map(str, range(101))), "more than 100"),
    ]:
        with pytest.raises(InvalidInput, match=says):
            saga.start(names)
    assert list(yard.shop.runs()) == []
    for declare, says in [
        (lambda: saga.locks(lambda _: []), "declared twice"),
        (lambda: saga.locks(lambda one, two: []), "of the input alone"),
        (lambda: saga.locks(Rejected), "must be a function"),
        (lambda: saga.locks(timeout=0), "above zero"),
    ]:
        with pytest.raises(InvalidPlan, match=says):
            declare()


def test_a_holder_is_not_abandoned_while_its_call_may_still_land(yard):
    saga = locking(yard)
    yard.script("hold", "land_in:20 die")
    first, second = saga.start(["a"]), saga.start(["a"])
    for _ in range(2):
        yard.advance(8)
        with pytest.raises(Refused, match="may still land"):
            first.abandon()
    yard.advance(24)
    first.abandon()
    assert (second.wait(WEEK).status, yard.times("hold")) == ("completed", [0, 40])
