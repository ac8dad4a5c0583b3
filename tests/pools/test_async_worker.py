"""`sagas worker` as a process: its flags, its intake, and its ends."""

import json
import os
import pwd
import signal
import stat
import subprocess
import time
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import psutil
import pytest
from click.testing import CliRunner

from saga_workers.processes import clean_env
from sagas.cli.main import main
from tests.api.processes import PATIENCE, ROOT
from tests.pools.yard import COMMAND, QUIET, doubts, open_yard, settled


def test_a_kill_with_500_calls_in_flight_leaves_each_to_its_key_its_probe_or_a_person(tmp_path):
    with open_yard(tmp_path, dedicated=True, handoff=True, lease=4) as yard:
        counts = {"keyed": 300, "probed": 100, "blind": 100}
        runs = {saga: [yard.start(saga, "gate") for _ in range(n)] for saga, n in counts.items()}
        spare = yard.start("blind", "gate")
        yard.employ()
        # No call leaves the gate, so all of these are in flight at once.
        yard.until(lambda: yard.until_at("gate", 500) and yard.pool()["waiting"] == 1)
        assert spare.id not in yard.ledger()
        yard.processes.kill("w")
        yard.open("gate")
        yard.employ()
        reports = {saga: [settled(run) for run in runs[saga]] for saga in runs}
        assert settled(spare).status == "completed"
        ledger = yard.ledger()
        for report in reports["keyed"]:
            assert (report.status, ledger[report.run_id]) == (
                "completed",
                [report.effects[0].key] * 2,
            )
        for report in reports["probed"]:
            assert (report.result, len(ledger[report.run_id])) == ("found", 1)
        for report in reports["blind"]:
            assert (report.status, report.unknown) == ("needs_human", ["blind"])
            assert len(ledger[report.run_id]) == 1
        assert [problem for each in runs.values() for run in each for problem in run.verify()] == []


def test_calls_in_flight_outlast_a_restart_of_redis(tmp_path):
    with open_yard(tmp_path, dedicated=True, handoff=True) as yard:
        runs = [yard.start(saga, "gate") for saga in ("pair", "mixed") * 50]
        yard.employ("-E")
        yard.until_at("gate", 100)
        yard.server.kill()
        yard.open("gate")
        yard.processes.until_logged("w", "Trying again in")
        yard.server.start()
        assert {settled(run).status for run in runs} == {"completed"}
        ledger = yard.ledger()
        assert all(len(ledger[run.id]) == 2 and not doubts(run) for run in runs)
        yard.until(lambda: yard.ask("active") == [])


def test_a_step_that_blocks_the_loop_is_named_and_costs_the_others_no_lease(tmp_path):
    with open_yard(tmp_path, lease=2) as yard:
        yard.employ()
        others = [yard.start("blind", "gate") for _ in range(20)]
        yard.until_at("gate", 20)
        culprit = yard.start("blocking", "gate")
        yard.processes.until_logged("w", f"Step blocking of run {culprit.id} has blocked the event")
        others.append(yard.start("blind"))
        assert settled(yard.start("plain")).status == "completed"
        # Only time shows that no lease runs out.
        leases_later = time.monotonic() + 4
        yard.until(lambda: time.monotonic() > leases_later)
        yard.open("gate")
        for run in [culprit, *others]:
            assert (settled(run).status, doubts(run)) == ("completed", [])
        assert "in _wait" in yard.processes.log("w")


@pytest.mark.parametrize("broker", ["prefixed", "without LMPOP"])
def test_bulk_intake_keeps_priorities_and_gives_each_queue_its_turn(tmp_path, broker):
    options = {"global_keyprefix": "ours:"} if broker == "prefixed" else {}
    with open_yard(tmp_path, dedicated=True, conf={"broker_transport_options": options}) as yard:
        if broker == "without LMPOP":
            yard.redis.execute_command("ACL", "SETUSER", "default", "-lmpop")
        for queue, priority, count in [("a", 9, 5), ("a", 3, 150), ("b", 3, 150), ("b", 0, 5)]:
            for _ in range(count):
                sending = {"queue": queue, "priority": priority, "ignore_result": True}
                yard.send("mark", "order", f"{queue}{priority}", **sending)
        yard.employ("--queues=a,b", "--threads=1")
        yard.until(lambda: len(yard.ledger().get("order", ())) == 310)
        order = yard.ledger()["order"]
        assert (order[:5], order[-5:]) == (["b0"] * 5, ["a9"] * 5)
        assert max(len(list(turn)) for _, turn in groupby(order)) <= 33
        reads = yard.redis.info("commandstats")["cmdstat_brpop"]["calls"]
        assert (reads < 310) == (broker == "prefixed")
        assert ("one at a time" in yard.processes.log("w")) == (broker != "prefixed")


def test_a_message_that_cannot_be_read_costs_none_that_were_fetched_with_it(tmp_path):
    with open_yard(tmp_path, dedicated=True) as yard:
        for number in range(10):
            yard.send("mark", "done", str(number), ignore_result=True)
            if number == 3:
                yard.redis.lpush("celery", "not JSON")
        # It ends the worker, as it does on any pool.
        subprocess.run([*COMMAND, "worker", *QUIET], env=yard.env, timeout=PATIENCE, check=False)
        assert len(yard.ledger().get("done", ())) + yard.redis.llen("celery") == 10


def test_a_warm_shutdown_finishes_what_has_begun_and_gives_the_rest_back(tmp_path):
    with open_yard(tmp_path) as yard:
        yard.employ("--threads=3", "--autoscale=20,0")
        # Its thread is still asleep, though to Celery it is over.
        stuck = yard.send("stuck", time_limit=0.1)
        yard.until(lambda: stuck.state == "FAILURE")
        runs = [yard.start(saga, "gate") for saga in ("plain", *["blind"] * 10)]
        begun, waiting = yard.send("errand", "gate"), yard.send("errand", "gate")
        yard.until(lambda: yard.until_at("gate", 12) and yard.pool()["waiting"] == 1)
        os.kill(yard.processes.pid("w"), signal.SIGTERM)
        yard.processes.until_logged("w", "Warm shutdown")
        yard.open("gate")
        assert yard.until_exit() == 0
        assert {(run.summary().status, *doubts(run)) for run in runs} == {("completed",)}
        assert (begun.state, yard.redis.hlen("unacked")) == ("SUCCESS", 0)
        queued = [waiting.id.encode() in each for each in yard.redis.lrange("celery", 0, -1)]
        assert queued == ([] if waiting.state == "SUCCESS" else [True])


def test_a_cold_shutdown_stops_the_calls_and_reports_them_in_doubt(tmp_path):
    with open_yard(tmp_path) as yard:
        yard.employ()
        runs = [yard.start(saga, "gate") for saga in ("plain", *["blind"] * 20)]
        # Nothing can stop its thread, which must not keep the worker alive.
        yard.start("threaded", "gate")
        errand = yard.send("errand", "gate")
        yard.until_at("gate", 23)
        os.kill(yard.processes.pid("w"), signal.SIGQUIT)
        yard.until_exit()
        assert [len(doubts(run)) for run in runs] == [1] * 21
        assert any(errand.id.encode() in each for each in yard.redis.lrange("celery", 0, -1))


def test_a_cold_shutdown_begins_no_task_that_was_waiting(tmp_path):
    with open_yard(tmp_path, conf={"worker_soft_shutdown_timeout": 1.5}) as yard:
        yard.employ("-c", "20")
        for _ in range(20):
            yard.start("blind", "gate")
        yard.until_at("gate", 20)
        waiting = [yard.start("blind", "later") for _ in range(10)]
        yard.until(lambda: yard.pool()["waiting"] == 10)
        os.kill(yard.processes.pid("w"), signal.SIGQUIT)
        # The slots come free while the worker is in its signal handler.
        yard.processes.until_logged("w", "Initiating Soft Shutdown")
        yard.open("gate")
        yard.until_exit()
        assert [run.report().steps[0].attempts for run in waiting] == [0] * 10
        assert (yard.redis.llen("celery"), yard.ledger().get("at:later")) == (10, None)


def test_a_task_for_which_no_thread_can_start_waits_and_costs_no_slot(tmp_path):
    with open_yard(tmp_path) as yard:
        yard.open("no-threads")
        yard.employ("-c", "2", "--prefetch-multiplier=4")
        plain = [yard.start("plain") for _ in range(3)]
        yard.processes.until_logged("w", "the system gives no more threads")
        assert settled(yard.start("keyed")).result == "sagas-async"
        assert yard.pool()["waiting"] == 3
        (tmp_path / "no-threads").unlink()
        assert [settled(run).status for run in plain] == ["completed"] * 3
        assert [len(yard.ledger()[run.id]) for run in plain] == [1] * 3
        yard.until(lambda: yard.pool()["running"] == 0)


@contextmanager
def detached(yard, *flags):
    """Gives the worker's process, and stops it afterwards."""
    pidfile = yard.folder / "pid"
    files = [f"--pidfile={pidfile}", f"--logfile={yard.folder}/w.log"]
    command = [*COMMAND, "worker", "-n", "w@depot", *QUIET, *files, *flags]
    subprocess.run(command, env=yard.env, check=True)
    pid = yard.until(lambda: pidfile.exists() and pidfile.read_text().strip())
    worker = psutil.Process(int(pid))
    try:
        yield worker
        worker.terminate()
        yard.until(lambda: not pidfile.exists())
    finally:
        if pidfile.exists():
            worker.kill()


def test_a_detached_worker_has_this_pool_and_its_flags(tmp_path):
    flags = ["--detach", "--threads", "2", "-c", "7", "--max-tasks-per-child=5"]
    with open_yard(tmp_path) as yard, detached(yard, *flags):
        assert settled(yard.start("keyed")).result == "sagas-async"
        assert (yard.pool()["max-concurrency"], yard.pool()["max-threads"]) == (7, 2)
        assert "their limits do not apply" in (tmp_path / "w.log").read_text()


def test_a_worker_detaches_once_though_its_flag_is_joined_to_another():
    # One that detached again and again would end only when its folder had gone.
    with TemporaryDirectory() as name, open_yard(Path(name)) as yard, detached(yard, "-ED"):
        assert settled(yard.start("keyed")).result == "sagas-async"


def furthest_account():
    """Only root may become `nobody`. If `nobody` can't read this Python, root takes its group."""
    if os.getuid():
        return os.getuid(), os.getgid()
    nobody = pwd.getpwnam("nobody")
    folders = [each for path in (os.__file__, click.__file__) for each in Path(path).parents]
    can_read = all(each.stat().st_mode & stat.S_IXOTH for each in (*folders, ROOT, *ROOT.parents))
    return nobody.pw_uid if can_read else 0, nobody.pw_gid


def test_a_detached_worker_takes_its_user_and_group_and_owns_its_files():
    uid, gid = furthest_account()
    # No other user may enter pytest's folders.
    with TemporaryDirectory() as name, open_yard(folder := Path(name)) as yard:
        for each in (folder, folder / "ledger", folder / "results"):
            os.chown(each, uid, gid)
        with detached(yard, "-D", "--uid", str(uid), "--gid", str(gid)) as worker:
            assert settled(yard.start("mixed")).status == "completed"
            assert ({*worker.uids()}, {*worker.gids()}) == ({uid}, {gid})
            files = [(folder / each).stat() for each in ("pid", "w.log")]
            assert {(each.st_uid, each.st_gid) for each in files} == {(uid, gid)}


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--pool=gevent", "this worker has its own pool"),
        ("-Psolo", "this worker has its own pool"),
        ("--app=other", "give the app before the command"),
        ("--threads=0", "--threads"),
    ],
)
def test_a_flag_that_does_not_fit_is_refused_by_name(flag, cause):
    result = CliRunner().invoke(main, ["-A", "tests.pools.depot", "worker", flag])
    assert (result.exit_code, cause in result.output) == (2, True), result.output


def test_a_flag_that_celery_refuses_is_named_before_the_worker_detaches(tmp_path):
    given = {"folder": str(tmp_path), "broker": f"redis+socket://{tmp_path}/none"}
    command = [*COMMAND, "worker", "--detach", "--concurrency=many"]
    env = clean_env() | {"DEPOT": json.dumps(given), "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, "--concurrency" in done.stderr) == (2, True), done.stderr
