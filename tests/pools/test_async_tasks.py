"""On `sagas worker`, steps and the app's own tasks are Celery's tasks as on any other pool."""

import json
import subprocess
from contextlib import contextmanager, suppress

import pytest
from celery.exceptions import TimeLimitExceeded, WorkerLostError

from tests.api.processes import PATIENCE
from tests.pools.yard import COMMAND, doubts, new_gate, open_yard, settled

THREADS = 3
# Once any test has run a worker in this process, Celery takes all of it for a task.
WAITING = {"timeout": PATIENCE, "interval": 0.02, "disable_sync_subtasks": False}


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    options = {"ack_emulation": True, "socket_timeout": 5}
    conf = {"broker_transport_options": options, "broker_channel_error_retry": True}
    with open_yard(tmp_path_factory.mktemp("yard"), handoff=True, conf=conf) as opened:
        opened.employ(f"--threads={THREADS}", "-E", "-Q", "celery,far")
        yield opened


@contextmanager
def listening(yard):
    """Gives a function that returns a task as Flower would show it."""
    state, listeners = yard.app.events.State(), yard.redis.pubsub_numpat()
    with yard.app.connection_for_read() as broker:
        receiver = yard.app.events.Receiver(broker, handlers={"*": state.event})

        def shown(task):
            with suppress(TimeoutError):
                while True:
                    connection.drain_events(timeout=0.01)
            return state.tasks.get(task)

        with receiver.consumer_context() as (connection, _, _):
            # It subscribes only as it first reads.
            yard.until(lambda: shown("") or yard.redis.pubsub_numpat() > listeners)
            yield shown


def test_an_async_step_runs_on_the_loop_and_a_plain_one_in_a_thread(yard):
    assert settled(yard.start("far")).result == "sagas-async"
    assert settled(yard.start("plain")).result.startswith("sagas-task-")
    assert (yard.pool()["max-concurrency"], yard.pool()["max-threads"]) == (500, THREADS)


@pytest.mark.parametrize(
    ("saga", "thread"), [("read-on-loop", "sagas-async"), ("read-in-thread", "sagas-task-")]
)
def test_a_before_function_runs_first_and_a_plain_one_is_kept_off_the_loop(yard, saga, thread):
    report = settled(yard.start(saga))
    read, call = yard.ledger()[report.run_id]
    assert (report.status, call) == ("completed", report.effects[0].key)
    assert read.startswith(thread)


def test_a_workflow_gets_the_results_of_its_children(yard):
    gate = new_gate()
    run = yard.start("family", gate)
    yard.until_at(gate, 3)
    yard.open(gate)
    threads = [name.rstrip("0123456789") for name in settled(run).result]
    assert threads == ["sagas-async", "sagas-task-", "sagas-task-"]
    assert len(yard.until_at(gate)) == 5


def test_every_call_has_its_signals_and_events_even_if_it_was_handed_off(yard):
    gate = new_gate()
    with listening(yard) as shown:
        for _ in range(60):
            yard.start("pair", gate)
        first = yard.until_at(gate, 60)
        yard.until(lambda: all(getattr(shown(each), "state", "") == "STARTED" for each in first))
        assert {each["id"] for each in yard.ask("active")} == set(first)
        yard.open(gate)
        tasks = yard.until_at(gate, 120)
        yard.until(lambda: all(getattr(shown(each), "state", "") == "SUCCESS" for each in tasks))
        assert {shown(each).name for each in tasks} == {"sagas.keyed", "sagas.blind"}
    assert any("+" in task for task in tasks)
    ledger = yard.ledger()
    assert all(ledger[task] == ["task_prerun", "task_postrun"] for task in tasks)
    yard.until(lambda: yard.ask("active") == [])


def test_plain_steps_wait_for_a_thread_while_async_steps_go_on(yard):
    gate = new_gate()
    runs = [yard.start("plain", gate) for _ in range(THREADS + 2)]
    yard.until(lambda: yard.pool()["waiting"] == 2)
    assert settled(yard.start("keyed")).status == "completed"
    assert len(yard.until_at(gate, THREADS)) == THREADS
    yard.open(gate)
    assert {settled(run).status for run in runs} == {"completed"}


def test_a_rate_limit_holds_calls_back(yard):
    runs = [yard.start("limited") for _ in range(2)]
    yard.until(lambda: runs[0].summary().status.ended)
    assert settled(yard.start("keyed")).status == "completed"
    assert runs[1].id not in yard.ledger()
    runs[1].cancel()


@pytest.mark.parametrize("signal", ["SIGTERM", "SIGUSR1"])
@pytest.mark.parametrize("saga", ["blind", "plain"])
def test_a_terminated_step_is_in_doubt_and_no_other_is_touched(yard, saga, signal):
    gate = new_gate()
    run = yard.start(saga, gate)
    [task] = yard.until_at(gate)
    other = yard.start(saga, gate)
    yard.until_at(gate, 2)
    yard.app.control.terminate(task, signal=signal)
    report = settled(run)
    assert (report.status, report.unknown) == ("needs_human", [saga])
    yard.open(gate)
    assert (settled(other).status, doubts(other)) == ("completed", [])
    assert len(yard.until_at(gate)) == 2


def test_a_workflow_that_swallows_a_terminate_is_not_believed(yard):
    gate = new_gate()
    run = yard.start("careless", gate)
    yard.until_at(gate)
    [task] = [each["id"] for each in yard.ask("active") if "careless" in each["name"]]
    yard.app.control.terminate(task, signal="SIGUSR1")
    yard.until(lambda: run.summary().status.settled or len(yard.until_at(gate)) > 1)
    yard.open(gate)
    assert settled(run).result == "done"


def test_a_task_that_is_revoked_while_it_waits_for_a_thread_never_runs(yard):
    gate = new_gate()
    busy = [yard.send("errand", gate) for _ in range(THREADS)]
    revoked = yard.send("errand", gate)
    yard.until(lambda: yard.pool()["waiting"] == 1)
    yard.ask("revoke", task_id=revoked.id)
    yard.open(gate)
    assert [each.get(**WAITING) for each in busy] == ["done"] * THREADS
    yard.until(lambda: yard.pool()["running"] == 0)
    assert revoked.state == "REVOKED"
    assert revoked.id not in yard.until_at(gate)


def test_an_own_task_retries_has_a_result_and_is_acknowledged_late(yard):
    assert yard.send("flaky").get(**WAITING) == 2
    gate = new_gate()
    errand = yard.send("errand", gate)
    yard.until_at(gate)

    def is_unacknowledged():
        return any(errand.id.encode() in each for each in yard.redis.hvals("unacked"))

    assert is_unacknowledged()
    yard.open(gate)
    assert errand.get(**WAITING) == "done"
    yard.until(lambda: not is_unacknowledged())


def test_an_own_task_is_stopped_at_its_time_limits(yard):
    assert yard.send("errand", new_gate(), soft_time_limit=0.3).get(**WAITING) == "hurried"
    gate = new_gate()
    with pytest.raises(TimeLimitExceeded):
        yard.send("errand", gate, time_limit=0.3).get(**WAITING)
    yard.until(lambda: f"left:{gate}" in yard.ledger())


def test_an_own_task_is_terminated(yard):
    gate = new_gate()
    errand = yard.send("errand", gate)
    yard.until_at(gate)
    errand.revoke(terminate=True)
    yard.until(lambda: f"left:{gate}" in yard.ledger() and yard.pool()["running"] == 0)
    assert errand.state == "REVOKED"


def test_an_own_task_that_exits_fails_and_costs_no_thread(yard):
    for _ in range(THREADS + 1):
        with pytest.raises(WorkerLostError, match="SystemExit"):
            yard.send("leave").get(**WAITING)
    assert yard.send("flaky").get(**WAITING) == 2


def test_what_the_app_sets_up_for_each_pool_process_is_set_up_once(yard):
    assert yard.ledger()["worker"] == ["set up"]


def test_the_pool_grows_and_shrinks_on_command(yard):
    yard.ask("pool_shrink", n=498)
    gate = new_gate()
    runs = [yard.start("keyed", gate) for _ in range(3)]
    yard.until(lambda: yard.pool()["waiting"] == 1)
    assert len(yard.until_at(gate, 2)) == 2
    yard.ask("pool_grow", n=498)
    yard.until_at(gate, 3)
    yard.open(gate)
    assert {settled(run).status for run in runs} == {"completed"}


def test_the_doctor_sees_the_worker_and_its_queues(yard):
    done = subprocess.run([*COMMAND, "doctor", "--json"], env=yard.env, capture_output=True)
    found = {(each["check"], each["text"]) for each in json.loads(done.stdout)["findings"]}
    assert ("queues", "Workers consume celery, far.") in found
    assert done.returncode == 0, found
