"""The chaos run as a command, at a small size."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest
from click.testing import CliRunner

from saga_workers.chaos.__main__ import main
from saga_workers.chaos.script import Harm
from tests.demo.watch import working_in

NO_BLOWS = [f"--{harm.replace('_', '-')}=0" for harm in Harm]


def wait_for(ready):
    deadline = time.monotonic() + 120
    while not (value := ready()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@contextmanager
def chaos(scratch, *flags):
    """Nothing that it started may outlive it."""
    command = [sys.executable, "-m", "saga_workers.chaos", *flags]
    env = {**os.environ, "TMPDIR": str(scratch)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()
    wait_for(lambda: not working_in(scratch))


def workers(process):
    found = []
    for child in psutil.Process(process.pid).children():
        try:
            if "worker" in child.cmdline():
                found.append(child)
        except psutil.NoSuchProcess:
            continue
    return found


def test_a_short_run_strikes_every_blow_and_finds_no_violation(tmp_path):
    blows = {
        "worker_kills": 4,
        "child_kills": 3,
        "freezes": 1,
        "late_freezes": 1,
        "redis_kills": 2,
        "purges": 2,
    }
    flags = [f"--{name.replace('_', '-')}={count}" for name, count in blows.items()]
    with chaos(tmp_path, "--runs=80", "--patience=100", "--json", *flags) as process:
        wait_for(lambda: any("sagas.cli" in each.cmdline() for each in workers(process)))
        said, complained = process.communicate()
    assert process.returncode == 0, said + complained
    summary = json.loads(said)
    assert summary["violations"] == []
    assert summary["runs"] == summary["acknowledged_starts"] >= 80
    assert summary["workflows"] > 5
    assert {"completed", "compensated"} <= set(summary["statuses"])
    assert {"approved", "denied", "cancelled"} <= set(summary["decisions"])
    assert {name: each["struck"] for name, each in summary["blows"].items()} == blows
    for name in ("worker_kills", "child_kills", "redis_kills"):
        assert summary["blows"][name]["hit"] > 0
    assert list(tmp_path.iterdir()) == []


def test_a_redis_that_forgets_its_last_second_causes_no_repeat(tmp_path):
    flags = ("--lossy", "--runs=60", "--window=20", "--patience=100", *NO_BLOWS, "--redis-kills=1")
    with chaos(tmp_path, *flags, "--json") as process:
        said, complained = process.communicate()
    assert process.returncode == 0, said + complained
    summary = json.loads(said)
    assert summary["violations"] == []
    assert summary["parked"].get("writes_lost") or summary["forgotten_starts"]


@pytest.mark.soak
def test_a_worker_that_exits_unasked_fails_the_run_and_its_logs_are_kept(tmp_path):
    with chaos(tmp_path, "--runs=20", "--window=1", "--workers=2", *NO_BLOWS) as process:
        assert "runs ended" in process.stderr.readline()
        workers(process)[0].kill()
        said, complained = process.communicate()
    assert process.returncode == 1
    assert "Violations: 1\n  worker_exit, no order: worker-" in said
    (folder,) = tmp_path.glob("sagas-chaos-*")
    assert str(folder) in complained
    assert "succeeded" in (folder / "worker-2.log").read_text()
    assert json.loads((folder / "summary.json").read_text())["runs"] == 20


def test_ctrl_c_leaves_nothing_behind_not_even_a_frozen_worker(tmp_path):
    with chaos(tmp_path, "--runs=500", "--workers=2", *NO_BLOWS, "--freezes=100") as process:
        wait_for(lambda: any(each.status() == psutil.STATUS_STOPPED for each in workers(process)))
        process.send_signal(signal.SIGINT)
        _, complained = process.communicate()
    assert process.returncode == 1
    assert "Traceback" not in complained
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--runs=10", "--worker-kills=11"], "Each blow needs an order: 16 blows"),
        (["--runs=0"], "--runs"),
        (["--workers=1"], "--workers"),
        (["--redis-kills=-1"], "--redis-kills"),
    ],
)
def test_sizes_that_can_not_be_run_are_refused(flags, cause):
    result = CliRunner().invoke(main, flags)
    assert result.exit_code == 2
    assert cause in result.output
