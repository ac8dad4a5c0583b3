"""`sagas demo`: its story, Flower, and its ending. The installed copies are tested in tests/ops."""

import json
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import httpx
import psutil
import pytest

from sagas import Client
from tests.demo.watch import STATUSES, demo, working_in

SAGAS = Path(sys.executable).with_name("sagas")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with demo(folder, SAGAS, "demo", "--json", "--serve") as process:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        yield json.loads(line) | {"folder": folder}
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_four_orders_end_as_the_ledger_says(served):
    orders = served["orders"]
    assert [order["report"]["status"] for order in orders] == STATUSES
    captures = [
        [call["outcome"] for call in order["ledger"]["calls"] if "capture" in call["action"]]
        for order in orders
    ]
    assert captures == [["applied"], ["rejected"], ["applied", "found"], ["applied"]]
    assert "awaiting_approval" in orders[0]["story"][0]
    assert orders[3]["report"]["unknown"] == ["payment.capture_unkeyed"]
    assert {"action": "payment.capture", "reported": "unknown", "applied": 1} in orders[3]["audit"]
    assert served["agrees"] is True


def test_serving_keeps_the_store_and_the_providers_up(served):
    run = Client(served["serving"]["store"]).find(key="4474")
    assert run.report().status == "needs_human"
    assert run.verify() == []
    reply = httpx.get(f"{served['serving']['providers']}/ledger?order=4474", trust_env=False)
    assert reply.json() == served["orders"][3]["ledger"]


def test_flower_shows_each_step_and_undo_as_a_task_with_its_runs_id(served):
    run_id = served["orders"][1]["report"]["run_id"]
    steps = ["stock.reserve", "payment.authorise"]
    names = [*steps, "payment.capture", *(f"{step}.undo" for step in steps)]
    wanted = Counter(f"sagas.{name}" for name in names)

    def shown():
        tasks = httpx.get(f"{served['serving']['flower']}/api/tasks", trust_env=False).json()
        return Counter(task["name"] for task in tasks.values() if run_id in (task["args"] or ""))

    deadline = time.monotonic() + 30
    while shown() != wanted and time.monotonic() < deadline:
        time.sleep(0.1)
    assert shown() == wanted


def test_everything_listens_on_loopback(served):
    listening = [
        connection.laddr
        for process in working_in(served["folder"])
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert [address.ip for address in listening] == ["127.0.0.1"] * 3


@pytest.mark.parametrize(("signum", "processes"), [(signal.SIGINT, 7), (signal.SIGTERM, 2)])
def test_an_interrupted_demo_leaves_nothing_behind(tmp_path, signum, processes):
    with demo(tmp_path, SAGAS, "demo") as process:
        while len(working_in(tmp_path / "scratch")) < processes:
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signum)
        assert process.communicate()[1] == "Interrupted: stopped before it finished.\n"
        assert process.returncode == 1


def test_loading_the_command_starts_none_of_the_heavy_imports():
    code = "import sys, saga_workers.demo.command; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"celery", "httpx", "pydantic", "rich"} & set(loaded)
