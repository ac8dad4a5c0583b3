"""`sagas demo`: its story, console, Flower and ending. tests/ops tests the installed copies."""

import json
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import httpx
import psutil
import pytest
from celery.app.defaults import DEFAULTS
from click.testing import CliRunner
from starlette.testclient import TestClient

from saga_workers.demo import command
from saga_workers.demo.lab.bench import Bench
from saga_workers.demo.lab.page import add_to
from sagas import Client, Status
from sagas.console import Console, User
from sagas.console.access.origins import form_token
from tests.demo.visitor import Visitor
from tests.demo.watch import STATUSES, demo, working_in

SAGAS = Path(sys.executable).with_name("sagas")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with demo(folder, SAGAS, "demo", "--json", "--serve", "--spawn") as process:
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
    # The decline is checked by the probe, which is asked again if it answered before `settle`.
    assert captures.pop(1) in (["rejected", "not_found"], ["rejected", "not_found", "not_found"])
    assert captures == [["applied"], ["applied", "found"], ["applied"]]
    assert "awaiting_approval" in orders[0]["story"][0]
    assert orders[3]["report"]["unknown"] == ["payment.capture_unkeyed"]
    assert {"action": "payment.capture", "reported": "unknown", "applied": 1} in orders[3]["audit"]
    assert served["agrees"] is True


@pytest.mark.parametrize("pool", ["payments", "fulfilment"])
def test_spawn_asks_celery_for_spawned_pool_processes(served, pool):
    [log] = served["folder"].glob(f"scratch/sagas-demo-*/{pool}.log")
    # Older versions of Celery have no such setting.
    assert ("SpawnPoolWorker" in log.read_text()) == ("worker_pool_start_method" in DEFAULTS)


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
    calls = served["orders"][1]["ledger"]["calls"]
    names += ["payment.capture.probe" for call in calls if call["outcome"] == "not_found"]
    wanted = Counter(f"sagas.{name}" for name in names)

    def shown():
        tasks = httpx.get(f"{served['serving']['flower']}/api/tasks", trust_env=False).json()
        return Counter(task["name"] for task in tasks.values() if run_id in (task["args"] or ""))

    deadline = time.monotonic() + 30
    while shown() != wanted and time.monotonic() < deadline:
        time.sleep(0.1)
    assert shown() == wanted


@pytest.fixture(scope="module")
def visitor(served):
    with Visitor(served["serving"]) as signed_in:
        yield signed_in


def test_the_console_opens_with_a_run_in_every_status_as_the_manual_says(served, visitor):
    manual = (Path(__file__).parents[2] / "docs/shop.md").read_text()
    listed = dict(re.findall(r"^\| (\d{4}) \|.*\| `(\w+)` \|$", manual, re.MULTILINE))
    client = Client(served["serving"]["store"])
    reports = {key: client.find(key=key).report() for key in listed}
    assert {key: report.status for key, report in reports.items()} == listed
    assert set(listed.values()) == set(Status)
    assert reports["5003"].reason.code == "compensation_failed"
    assert "goodwill.credit" in reports["5002"].review.feedback
    assert visitor.effects("5002") == ["stock.reserve", "payment.authorise"]
    assert visitor.effects("5001").count("shipment.create") == 2
    assert visitor.effects("5008")[3:] == ["email.correct", "payment.refund", "cart.remove"]
    for key, report in reports.items():
        assert key in visitor.get(f"/runs/{report.run_id}").raise_for_status().text
    run_page = visitor.get(f"/runs/{reports['5001'].run_id}").text
    assert f"{served['serving']['flower']}/task/" in run_page


def test_the_undo_behind_a_lock_goes_on_once_the_basket_is_denied(served, visitor):
    client = Client(served["serving"]["store"])
    basket = client.find(key="5010")
    assert visitor.effects("5009") == ["stock.reserve", "payment.authorise"]
    basket.deny(basket.report().approvals[0].id, by="test")
    assert client.find(key="5009").wait(timeout=60).status == "compensated"
    assert visitor.effects("5009")[2:] == ["payment.void", "stock.release"]


def test_the_link_works_once_and_nothing_opens_without_it(served, visitor):
    for url in (served["serving"]["console"], visitor.base_url.join("/experiments")):
        assert httpx.get(url, trust_env=False).status_code in (401, 403)


@pytest.mark.parametrize("experiment", [command.order, command.undo], ids=lambda each: each.name)
def test_every_option_is_a_control(visitor, experiment):
    form = re.search(rf'id="{experiment.name}".*?</form>', visitor.get("/experiments").text, re.S)
    options = {option.name for option in experiment.params} - {"as_json"}
    assert set(re.findall(r'name="(\w+)"', form[0])) == options | {"form_token"}


@pytest.mark.parametrize(
    ("name", "controls", "message"),
    [
        ("order", {"approve": "on", "no_approval": "on"}, "--no-approval never makes"),
        ("order", {"threshold": "<b>lots"}, "such as 199.99, got &#39;&lt;b&gt;lots"),
        ("order", {"fail": "--help"}, "is not one of"),
        ("undo", {"last": "9"}, "--last takes 1 to 5"),
        ("undo", {"blind_retry": "on"}, "nothing to retry without --crash"),
    ],
)
def test_senseless_controls_get_their_message_and_nothing_runs(visitor, name, controls, message):
    before = visitor.ledger()
    reply = visitor.start(name, **controls)
    assert reply.status_code == 422
    assert message in reply.text
    assert reply.text.count(" checked") == list(controls.values()).count("on")
    assert visitor.ledger() == before


def test_a_plan_from_the_page_runs_and_stays_text(visitor):
    plan = '{"steps": ["stock.reserve",\r\n "<img src=x>"]}'
    page, result = visitor.finish(visitor.start("order", plan=plan, no_validation="on"))
    assert visitor.effects(result["order"]) == ["stock.reserve", "stock.release"]
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page


def test_a_plan_that_cannot_be_read_has_a_page_too(visitor):
    page, result = visitor.finish(visitor.start("order", plan="{", no_validation="on"))
    assert (result["status"], visitor.effects(result["order"])) == ("refused", [])
    assert "Why it stopped" in page


def idle_console(served, role):
    """The page on a bench that nothing works at, so that a trial stays where it is."""
    bench, user = Bench(cluster=None), User("vic", [role])
    console = Console(Client(served["serving"]["store"]), authenticate=lambda request: user)
    add_to(console, bench)
    http = TestClient(console, base_url="http://127.0.0.1")
    http.get("/experiments")
    (seed,) = http.cookies.values()
    return bench, http, {"form_token": form_token(seed, user.name)}


def test_a_viewer_can_read_the_page_and_run_nothing(served):
    bench, http, form = idle_console(served, "viewer")
    assert "takes the role" in http.get("/experiments").text
    reply = http.post("/experiments/run/undo", data=form)
    assert (reply.status_code, bench.trials) == (403, ())
    assert "operator" in reply.text


def test_one_runs_at_a_time_and_one_that_fails_frees_the_bench(served):
    bench, http, form = idle_console(served, "operator")
    assert "It is running" in http.post("/experiments/run/undo", data=form).text
    second = http.post("/experiments/run/order", data=form)
    assert (second.status_code, len(bench.trials)) == (409, 1)
    assert "only one runs at a time" in second.text
    assert http.get("/experiments/1/export").status_code == 409
    assert http.get("/experiments/2").status_code == 404

    bench.trials[0].error = "Waited 60 s for the refund."
    failed = http.get("/experiments/1")
    assert "Waited 60 s" in failed.text
    assert "Refresh" not in failed.headers
    assert http.post("/experiments/run/order", data=form).url.path == "/experiments/2"


def test_a_crash_is_run_stepped_through_and_compared_in_a_browser(visitor, chromium):
    with visitor.browse(chromium) as page:
        page.goto("/experiments")
        page.locator("#undo").get_by_label("--crash").check()
        page.locator("#undo").get_by_label("--no-keys").check()
        page.get_by_role("button", name="Run the undo experiment").click()

        def believed(who, label):
            card = page.locator(".lab-frame:visible section", has_text=who)
            return card.locator(f"dt:text-is('{label}') + dd").inner_text()

        def refunds():
            order = visitor.get(f"{page.url.partition('#')[0]}/export").json()["order"]
            return visitor.effects(order).count("payment.refund")

        play = page.get_by_role("button", name="Play")
        play.wait_for()
        assert (believed("The log", "net"), believed("The payment", "net")) == ("0", "0")
        assert refunds() == 1

        page.get_by_text("ledger: payment.refund").click()
        assert (believed("The log", "net"), believed("The payment", "net")) == ("120", "0")
        assert "no answer about payment.charge" in page.inner_text(".lab-frame:visible")
        page.get_by_role("button", name="Back").press("Enter")
        assert believed("The payment", "net") == "120"
        page.get_by_role("button", name="Restart").click()
        assert believed("The payment", "charged") == "0"
        page.get_by_role("button", name="Next").click()
        assert page.inner_text("output") == "2"
        page.get_by_role("slider").press("End")
        last = page.inner_text("output")
        page.get_by_role("slider").press("ArrowLeft")
        play.click()
        page.locator("output", has_text=last).wait_for()
        play.wait_for()

        page.get_by_label("--blind-retry").check()
        page.get_by_role("button", name="Run the undo experiment").click()
        page.get_by_text("By a baseline").wait_for()
        assert refunds() == 2
        assert believed("The payment", "net") == "-120"
        row = page.locator("#comparison tr", has_text="double compensations")
        assert row.locator("td").all_inner_texts()[1:] == ["0", "1"]


def test_the_killed_worker_is_back_and_the_steps_need_no_script(visitor):
    started = visitor.start("order", approve="on")
    _, result = visitor.finish(started)
    assert visitor.effects(result["order"]).count("payment.capture") == 1
    for at, charged in [(0, "0"), (999, "180")]:
        page = visitor.get(started.headers["location"], params={"at": at}).text
        (frame,) = re.findall(r'class="lab-frame">.*?<dt>charged</dt>\s*<dd>(\d+)', page, re.S)
        assert frame == charged


def test_without_the_extra_it_says_what_to_install_and_starts_nothing(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.setattr("saga_workers.demo.tour.tour", lambda **_: pytest.fail("it started"))
    done = CliRunner().invoke(command.demo, ["--serve"])
    assert done.exit_code == 1
    assert "pip install 'celery-sagas[console]'" in done.output


def test_everything_listens_on_loopback(served):
    listening = [
        connection.laddr
        for process in working_in(served["folder"])
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert [address.ip for address in listening] == ["127.0.0.1"] * 4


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
