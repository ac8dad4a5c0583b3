"""A Django project's steps, on each kind of pool."""

import re

import psutil
import pytest

from tests.api.processes import PATIENCE, eventually


def on(*pools):
    return pytest.mark.parametrize("inn", pools, indirect=True)


everywhere = on("prefork", "spawn", "solo", "threads", "gevent", "sagas")


@everywhere
def test_steps_run_wherever_they_are_declared(inn):
    report = inn.run("stay")
    assert (report.status, inn.ledger(report.run_id)) == ("completed", ["greet", "confirm"])
    assert inn.result("billed") is True
    name = {"prefork": "Fork", "spawn": "Spawn"}.get(inn.pool)
    process = f"{name}PoolWorker-\\d+" if name else "MainProcess"
    line = rf"/{process}\] Task sagas.greet.* succeeded.*\[run={report.run_id} step=greet"
    eventually(lambda: re.search(line, inn.log.read_text()))


@everywhere
def test_async_code_sees_its_own_task(inn):
    seen = [set(run.wait(PATIENCE).result) for run in inn.start("task_context", 3)]
    assert [len(each) for each in seen] == [1, 1, 1]
    tasks = set().union(*seen)
    assert len(tasks) == 3
    assert all(task.startswith("sagas.task_context ") for task in tasks)


@everywhere
def test_an_async_step_has_fresh_connections_and_what_was_set_up_for_its_task(inn):
    for _ in range(2):
        assert inn.result("django_context") == ["Asia/Tokyo", "acme", True, True]


@on("threads", "sagas")
def test_async_steps_that_run_together_each_have_the_connection_of_their_own_task(inn):
    assert [run.wait(PATIENCE).result for run in inn.start("own_connection", 3)] == [True] * 3


@on("threads", "sagas")
def test_an_approval_rule_and_a_validator_have_the_connection_of_their_own_task(inn):
    reports = [run.wait(PATIENCE) for run in inn.start("ruled", 10)]
    assert [(report.status, report.result) for report in reports] == [("completed", True)] * 10


@everywhere
def test_the_loop_outlives_an_exit_in_a_child_task_or_a_callback(inn):
    assert [inn.result("unruly") for _ in range(2)] == [1, 1]
    assert inn.result("bridged") is False


@on("prefork", "spawn", "solo", "gevent", "sagas")
def test_a_timeout_is_unknown_whatever_its_clean_up_raises_and_fails_no_other_task(inn):
    inn.redis.delete("failures")
    [run] = inn.start("slow")
    eventually(lambda: len(inn.ledger(run.id)) > 1)
    for _ in range(3):
        inn.app.send_task("errand", ("waiting",))
    report = run.wait(PATIENCE)
    assert (report.status, report.unknown) == ("needs_human", ["slow"])
    eventually(lambda: len(inn.ledger(run.id)) > 2 and len(inn.ledger("waiting")) >= 3)
    _, call, page = inn.ledger(run.id)
    assert re.fullmatch(r"paged by sagas\W.*", page)
    assert inn.ledger("waiting") == ["errand"] * 3
    # On spawn, another run's step that no import declares fails again at times of its own.
    assert [t for t in inn.redis.lrange("failures", 0, -1) if t != "sagas.late"] == ["sagas.slow"]
    replaced = inn.result("process") != int(call.split()[0])
    assert replaced == (inn.pool in ("prefork", "spawn"))
    assert "WorkerLostError" not in inn.log.read_text()


@on("prefork", "gevent", "sagas")
def test_an_async_step_is_interrupted_in_its_synchronous_part(inn):
    report = inn.run("slow_query")
    assert (report.status, report.unknown) == ("needs_human", ["slow_query"])
    replaced = inn.result("process") != int(inn.ledger(report.run_id)[1].split()[0])
    assert replaced == (inn.pool == "prefork")


@on("prefork")
def test_a_step_that_swallows_its_timeout_hands_nothing_off(inn):
    report = inn.run("stubborn")
    [call] = inn.ledger(report.run_id)
    assert report.status == "completed"
    assert report.result != int(call.split()[0])


@on("prefork")
@pytest.mark.parametrize(
    ("step", "signal"),
    [
        *((step, signal) for step in ("endless", "masked") for signal in ("SIGUSR1", "SIGTERM")),
        ("threaded", "SIGUSR1"),
    ],
)
def test_a_terminated_step_costs_its_process(inn, step, signal):
    [run] = inn.start(step)
    eventually(lambda: len(inn.ledger(run.id)) > 1)
    pid, task = inn.ledger(run.id)[1].split()
    inn.app.control.terminate(task, signal=signal)
    assert run.wait(PATIENCE).unknown == [step]
    assert inn.result("process") != int(pid)
    eventually(lambda: not psutil.pid_exists(int(pid)))


@on("prefork", "solo", "threads", "gevent", "sagas")
def test_a_timed_out_attempt_lasts_until_its_thread_ends(inn):
    [run] = inn.start("abandoned")
    eventually(lambda: "paged by sagas:alert" in inn.ledger(run.id))
    assert run.report().reason.code == "unknown_outcome"
    assert inn.ledger(run.id) == ["greet", "charge", "paged by sagas:alert"]


@on("spawn")
def test_a_step_that_no_import_declares_says_why_it_waits(inn):
    run = inn.find("late")
    eventually(lambda: "Declare it at import" in inn.log.read_text())
    assert inn.ledger(run.id) == []
