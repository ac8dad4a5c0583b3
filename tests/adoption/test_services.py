"""The two services of the manual's page, each started on its own."""

import importlib
import re
import shutil
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from celery import _state

from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import LocalRedis

PAGE = Path(__file__).parents[2] / "docs" / "adopting.md"
PATIENCE = 60


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    folder = tmp_path_factory.mktemp("services")
    shutil.copy(Path(__file__).with_name("clients.py"), folder)
    (folder / "ledger.jsonl").touch()
    with (
        LocalRedis(folder / "redis") as server,
        closing(Processes(folder)) as processes,
        pytest.MonkeyPatch.context() as patch,
    ):
        text = PAGE.read_text().replace("redis://localhost:6379/0", server.url)
        for name, code in re.findall(r"```python\n# (\w+\.py)[^\n]*\n(.*?)```", text, re.DOTALL):
            with (folder / name).open("a") as file:
                file.write(code)
        patch.syspath_prepend(folder)
        patch.setattr(_state._tls, "current_app", _state._tls.current_app)
        patch.setattr(_state, "_on_app_finalizers", set(_state._on_app_finalizers))
        names = ("orders", "payments", "clients")
        for name in names:
            patch.delitem(sys.modules, name, raising=False)
        orders, _, clients = map(importlib.import_module, names)
        for name in names:
            del sys.modules[name]

        def start(name, queues):
            words = ["-A", name, "worker", "-P", "solo", "-n", f"{name}@here", "-Q", queues]
            command = [sys.executable, "-m", "celery", *words, "--without-mingle", "-l", "info"]
            processes.spawn(name, command, clean_env() | {"SERVICE": name})

        # Orders takes billing's messages too, until it has had one.
        start("orders", "orders,billing")
        processes.until_logged("orders", "ready")
        stray = orders.order.start({"total": 1, "sku": "stray"})
        processes.until("a miss", lambda: any(e.type == "step_missing" for e in stray.journal()))
        stray.pause()
        before_billing = clients.rows()
        assert orders.app.control.cancel_consumer("billing", reply=True, limit=1, timeout=PATIENCE)
        start("billing", "billing")
        processes.until_logged("billing", "ready")
        stray.resume()
        stray.wait(PATIENCE)
        yield SimpleNamespace(**locals())


@pytest.fixture
def ledger(services):
    earlier = len(services.clients.rows())
    return lambda: [tuple(row[:3]) for row in services.clients.rows()[earlier:]]


def order(services, total, sku, **options):
    run = services.orders.order.start({"total": total, "sku": sku}, **options)
    return run, run.wait(PATIENCE)


def test_a_remote_step_is_not_run_by_the_wrong_service_that_gets_its_message(services):
    assert (services.before_billing, services.stray.report().status) == ([], "completed")
    first = [row[:3] for row in services.clients.rows()[:2]]
    assert first == [["billing", "charge", 1], ["orders", "reserve", "stray"]]


def test_each_service_undoes_its_own_step(services, ledger):
    run, report = order(services, 20, "mug")
    assert report.result == "charge-20"
    run.undo()
    assert run.wait(PATIENCE).status == "compensated"
    assert ledger() == [
        ("billing", "charge", 20),
        ("orders", "reserve", "mug"),
        ("orders", "release", "reserve-mug"),
        ("billing", "refund", "charge-20"),
    ]


def test_a_rejection_here_is_undone_there(services, ledger):
    assert order(services, 30, "gone")[1].status == "compensated"
    assert ledger() == [("billing", "charge", 30), ("billing", "refund", "charge-30")]


def test_the_owner_probes_a_lost_reply(services, ledger):
    assert order(services, 13, "pot")[1].result == "charge-13"
    assert ledger() == [
        ("billing", "charge", 13),
        ("billing", "find", None),
        ("orders", "reserve", "pot"),
    ]


def test_the_owners_rule_asks_and_the_other_service_is_alerted(services, ledger):
    run, report = order(services, 200, "urn", key="large")
    [request] = report.approvals
    assert request.role == "finance"
    assert set(services.processes.until("the alert", ledger)) == {("orders", "page", "large")}
    run.approve(request.id)
    assert run.wait(PATIENCE).status == "completed"
    assert ledger()[-2:] == [("billing", "charge", 200), ("orders", "reserve", "urn")]


def test_an_adopted_task_retries_for_its_other_callers_and_never_for_a_saga(services, ledger):
    assert order(services, 40, "saga-13")[1].unknown == ["stock.reserve"]
    # A retry of the saga's call would be ahead of these in the queue.
    services.orders.reserve_stock.delay("plain-13")
    services.processes.until("the retry", lambda: len(ledger()) >= 4)
    assert [subject for *_, subject in ledger()] == [40, "saga-13", "plain-13", "plain-13"]
