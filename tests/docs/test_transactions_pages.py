import json
import shlex
from contextlib import suppress

import httpx
import pytest

from sagas import Client
from tests.support.ports import free_port

PAGE = "docs/frameworks.md"


def test_the_transactions_page_prints_what_it_shows(reader):
    reader.save("till.py", "docs/transactions.md")
    reader.start_worker("till")
    [session] = reader.blocks("docs/transactions.md", "console")
    exchanges = [part.split("\n", 1) for part in session.split("$ ")[1:]]
    assert [[command, reader.run(command)] for command, _ in exchanges] == exchanges
    assert reader.ledger() == ["charge 180"]


def follow(reader, script):
    for line in script.splitlines():
        words = shlex.split(line)
        if words[0] == "export":
            reader.env.update([words[1].split("=")])
        elif words[-1] == "&":
            reader.processes.spawn(words[0], words[:-1], reader.env)
        else:
            reader.run(line)


def copy_projects(reader):
    (reader.folder / "market").mkdir()
    (reader.folder / "market/__init__.py").touch()
    for block in reader.blocks(PAGE, "python"):
        (reader.folder / block.split("\n")[0].removeprefix("# ")).write_text(block)


def test_the_test_of_the_django_view_passes_with_no_redis_and_no_outbox(reader):
    reader.url = "redis+socket:///nonexistent/redis.sock"
    copy_projects(reader)
    reader.run("python -m django test --settings market.settings")
    assert reader.ledger() == ["reserve mug", "charge 9"]
    assert not (reader.folder / "market.db").exists()


@pytest.mark.parametrize("project", ["market", "kiosk"])
def test_each_frameworks_shop_takes_an_order_passes_doctor_and_undoes_it(reader, project):
    copy_projects(reader)
    [script], port = [block for block in reader.blocks(PAGE, "sh") if project in block], free_port()
    follow(reader, script.replace("8000", str(port)))

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as web:

        def first_order():
            with suppress(httpx.ConnectError):
                return web.get("/orders/1")

        assert reader.processes.until("the server", first_order).status_code == 404
        assert web.post("/orders", json={"sku": "kettle", "total": -1}).status_code == 422
        placed = web.post("/orders", json={"sku": "kettle", "total": 90})
        assert (placed.status_code, placed.json()) == (202, {"order": 1})
        reader.processes.until("the run", lambda: first_order().json()["status"] == "completed")
        assert first_order().json() == {"status": "completed", "charge": "charge-90"}
        assert reader.ledger() == ["reserve kettle", "charge 90"]

        findings = json.loads(reader.run(f"sagas -A {project} doctor --json"))["findings"]
        assert [each["verdict"] for each in findings if each["check"] == "celery"] == ["ok"]

        run = Client(reader.url).find(key="order-1")
        run.undo()
        assert run.wait(timeout=60).standing == []
        assert first_order().json()["status"] == "partly_compensated"
        if project == "market":
            assert first_order().json()["charge"] is None
    assert reader.ledger()[2:] == ["refund charge-90", "release reserve-kettle"]
