import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from saga_catalogue import mcp_server
from sagas import Ctx
from sagas.mcp.declarations import read_declarations
from sagas.mcp.options import McpOptions
from sagas.store.redis.local import LocalRedis
from tests.api.processes import PATIENCE, eventually, worker

PAGE = (Path(__file__).parents[2] / "docs/mcp-steps.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_example_unwinds_on_a_prefork_worker_and_leaves_no_server(tmp_path):
    ledger, log = mcp_server.Ledger(tmp_path / "ledger.jsonl"), tmp_path / "worker.log"
    with LocalRedis(tmp_path) as store:
        code = block("python").replace("redis://localhost:6379/0", store.url)
        code = code.replace("ledger.jsonl", str(ledger.path))
        code = code.replace("broker=", "set_as_current=False, broker=")
        code = code.replace('prefix="crm."', f'prefix="crm.", connect_timeout={PATIENCE}')
        (tmp_path / "crm.py").write_text(code)
        with worker(log, "crm", "-P", "prefork", "-c", "1", PYTHONPATH=str(tmp_path)):
            onboard = runpy.run_path(str(tmp_path / "crm.py"))["onboard"]
            report = onboard.start("Ada").wait(PATIENCE)
            assert report.status == "compensated", log.read_text()
            server = psutil.Process(ledger.entries()[0]["pid"])
    effects = [f"{entry['tool']} {json.dumps(entry['arguments'])}" for entry in ledger.entries()]
    assert effects == block("text").splitlines()
    assert "send_email is out of order." in report.reason.text
    assert eventually(lambda: not server.is_running())


def test_the_example_server_serves_http_and_can_die_after_an_effect(site, tmp_path):
    ledger = mcp_server.Ledger(tmp_path / "ledger")
    command = [sys.executable, "-m", mcp_server.__name__, "--ledger", ledger.path, "--http", "0"]
    command += ["--page-size", "1", "--fail", "create_user=die"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            report = site.run(site.shop.mcp(url, approval="never")["create_user"], name="Ada")
        finally:
            server.kill()
    assert (report.unknown, ledger.users()) == (["create_user"], [{"id": "u-1", "name": "Ada"}])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fail", "create"], "TOOL is one of"),
        (["--fail", "create_user=burn"], "HOW, of error"),
        ([], "can't write the ledger"),
    ],
)
def test_the_example_server_names_a_wrong_flag(tmp_path, words, message):
    done = CliRunner().invoke(mcp_server.main, ["--ledger", str(tmp_path / "no/ledger"), *words])
    assert done.exit_code and message in done.output


def test_the_pages_undo_in_python_replaces_the_blocks(site, hosted, directory):
    tools = directory()
    exec(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {"tools": tools, "Ctx": Ctx})
    assert site.run(tools["create_user"], name="Ada", then_fail=True).status == "compensated"
    assert hosted.effects() == ["create_user", "delete_user"]


def test_the_pages_declaration_is_valid():
    assert read_declarations(json.loads(block("json")))["move_file"].kind == "compensable"


def test_every_option_is_explained():
    assert McpOptions.__optional_keys__ - set(re.findall(r"`(\w+)`", PAGE)) == set()
