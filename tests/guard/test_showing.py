"""The demo, the benchmark and the manual."""

import json
import subprocess
import sys

from sagas.cli.guard import guard
from tests.demo.watch import output
from tests.guard.post import HERE, SAGAS

ROOT = HERE.parents[1]


def test_the_demo_unwinds_and_says_what_stands(tmp_path):
    said, _ = output(tmp_path, SAGAS, "demo", "guard", "--json")
    story = json.loads(said)
    tools = [entry["tool"] for entry in story["ledger"]]
    assert tools == ["create_user", "send_email", "create_user", "delete_user", "delete_user"]
    assert [(each["status"], each["standing"]) for each in story["sessions"]] == [
        ("partly_compensated", ["send_email"]),
        ("completed", []),
    ]


def test_the_demo_tells_its_story(tmp_path):
    said, _ = output(tmp_path, SAGAS, "demo", "guard")
    for words in ("allow this call?", "is out of order", "Still standing:", '{"users": []}'):
        assert words in said


def test_the_benchmark_times_calls_that_were_all_recorded():
    command = [sys.executable, "-m", "benchmarks.guard", "--calls=5", "--warmup=1", "--json"]
    command.append("--rounds=1")
    data = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert data["recorded"] == 17
    assert data["milliseconds"].keys() >= {"one_read", "four_reads", "told_of_approval"}
    assert all(data["milliseconds"][tool]["direct"] > 0 for tool in ("read", "write"))


def test_the_page_explains_every_flag():
    page = (ROOT / "docs/guard.md").read_text()
    flags = [flag for option in guard.params for flag in option.opts if flag.startswith("--")]
    assert [flag for flag in flags if f"`{flag}" not in page] == []
