import signal
import threading
from contextlib import contextmanager

import pytest

from sagas import InvalidPlan
from sagas.engine import handoff
from tests.api.processes import PATIENCE, eventually, worker
from tests.dispatch.line import Line
from tests.support.spawned import pool_flags


@contextmanager
def served(url, folder, *options):
    with worker(folder / "log", "tests.dispatch.line", "-Q", "celery,far", *options, LINE=url) as p:
        yield p


@pytest.fixture(scope="module")
def line(server, tmp_path_factory):
    """With a prefork worker, and its events as Flower would keep them."""
    made = Line(server.url)
    made.seen, listening = made.app.events.State(), threading.Event()
    with made.app.connection() as connection:
        receiver = made.app.events.Receiver(connection, handlers={"*": made.seen.event})
        receiver.on_consume_ready = lambda *_, **__: listening.set()
        thread = threading.Thread(target=receiver.capture, kwargs={"wakeup": False})
        thread.start()
        try:
            assert listening.wait(PATIENCE)
            with served(server.url, tmp_path_factory.mktemp("worker"), "-c", "2", "-E"):
                yield made
        finally:
            receiver.should_stop = True
            thread.join()
    assert [problem for run in made.shop.runs() for problem in run.verify()] == []


def until_done(run, status="completed"):
    assert run.wait(PATIENCE).status == status
    return run


def warmly(line, saga, job, handed, status="completed"):
    """A slow worker rightly sends a message instead, so one quick run is waited for."""

    def attempt():
        run = until_done(saga.start(job), status)
        assert set(line.handed(run)) <= set(handed)
        return line.handed(run) == handed and run

    return eventually(attempt)


def held_at_b(line, trick):
    """A run whose step b was handed off, and has begun."""
    while True:
        run = line.plain.start({"b": trick})
        eventually(lambda run=run: "b" in line.ledger(run))
        if line.handed(run):
            return run
        line.release(run)
        run.wait(PATIENCE)


def states(line, run):
    tasks = [line.seen.tasks.get(task) for task in line.ledger(run, "task")]
    return [task and task.name and task.state for task in tasks]


def test_each_call_is_still_its_own_task(line):
    run = warmly(line, line.plain, {}, ["b", "c"])
    assert (line.ledger(run), line.ledger(run, "given")) == (["a", "b", "c"], ["", "a", "b"])
    assert line.ledger(run, "name") == ["sagas.a", "sagas.b", "sagas.c"]
    tasks = line.ledger(run, "task")
    eventually(lambda: states(line, run) == ["SUCCESS"] * 3)
    eventually(lambda: all(line.redis.smismember("postrun", tasks)))
    first, last = line.seen.tasks[tasks[0]], line.seen.tasks[tasks[2]]
    assert (last.name, last.root_id, last.parent_id) == ("sagas.c", run.id, tasks[1])
    assert (last.result, last.worker, bool(last.started)) == (first.result, first.worker, True)
    assert f"run={run.id} step=c" in last.args
    # The start, the first claim, and three outcomes.
    assert line.redis.llen(f"sagas:{{sagas}}:journal:{run.id}") == 5


def test_undos_are_handed_off_and_a_rejection_shows_as_failed(line):
    run = warmly(line, line.plain, {"c": "reject"}, ["b", "c", "undo b", "undo a"], "compensated")
    eventually(lambda: states(line, run) == ["SUCCESS", "SUCCESS", "FAILURE", "SUCCESS", "SUCCESS"])
    assert "rejected" in line.seen.tasks[line.ledger(run, "task")[2]].exception


@pytest.mark.parametrize(
    ("saga", "handed"),
    [("elsewhere", []), ("limited", ["c"]), ("patient", ["c"]), ("ruled", ["c"])],
)
def test_another_queue_a_rate_limit_a_long_timeout_or_a_rule_takes_a_message(line, saga, handed):
    warmly(line, getattr(line, saga), {}, handed)


def test_a_rate_limit_set_by_remote_control_counts(line):
    warmly(line, line.plain, {}, ["b", "c"])
    assert line.app.control.rate_limit("sagas.b", "1000/s", reply=True, limit=1, timeout=PATIENCE)
    warmly(line, line.plain, {}, ["c"])
    assert line.app.control.rate_limit("sagas.b", 0, reply=True, limit=1, timeout=PATIENCE)


def test_an_approval_is_still_waited_for(line):
    run = line.asking.start({})
    [request] = run.wait(PATIENCE).approvals
    assert line.ledger(run) == ["a"]
    run.approve(request.id)
    assert line.ledger(until_done(run)) == ["a", "asked", "c"]


@pytest.mark.parametrize(
    ("decision", "status", "after"),
    [("pause", "paused", []), ("cancel", "compensated", ["undo b", "undo a"])],
)
def test_a_decision_made_during_a_call_is_heeded(line, decision, status, after):
    run = held_at_b(line, "hold")
    getattr(run, decision)()
    line.release(run)
    eventually(lambda: run.report().steps[1].state != "running")
    assert line.ledger(until_done(run, status)) == ["a", "b", *after]


def test_a_death_in_a_later_call_is_reported_at_once(line):
    """The lease is ten minutes, so only the worker's main process can have told."""
    run = held_at_b(line, "die")
    report = run.wait(PATIENCE)
    assert (report.standing, report.unknown, line.ledger(run)) == (["a"], ["b"], ["a", "b"])
    eventually(lambda: states(line, run)[1] == "FAILURE")


def test_a_long_run_yields_and_its_arguments_stay_right(line):
    run = until_done(line.many.start({}))
    assert line.ledger(run, "given") == ["", "aa", *(f"c{number}a" for number in range(119))]
    stints = "".join("+" if "+" in task else " " for task in line.ledger(run, "task")).split()
    assert 0 < max(map(len, stints)) <= handoff.MOST_CALLS


POOLS = ["prefork", "spawn", "solo", "threads", "gevent", "sagas"]


@pytest.mark.parametrize("pool", POOLS)
def test_a_warm_shutdown_finishes_its_call_and_hands_no_other_off(
    server, tmp_path, monkeypatch, pool
):
    url = server.url.removesuffix("/0") + f"/{POOLS.index(pool) + 4}"
    line = Line(url)
    monkeypatch.setenv("LINE_PATIENT", "1")
    with served(url, tmp_path, *pool_flags(pool), "-c", "1") as process:
        run = held_at_b(line, "hold")
        process.send_signal(signal.SIGTERM)
        eventually(lambda: "Warm shutdown" in (tmp_path / "log").read_text())
        line.release(run)
        assert process.wait(PATIENCE) == 0
    # A consumer that is blocked reading its queue still takes one message, as for any task.
    called, states = line.ledger(run), [step.state for step in run.report().steps]
    assert states == ["landed"] * len(called) + ["queued"] * (3 - len(called))
    assert line.handed(run) == ["b"]


def test_it_is_a_flag(server):
    with pytest.raises(InvalidPlan, match="handoff takes True or False"):
        Line(server.url, handoff="yes")
