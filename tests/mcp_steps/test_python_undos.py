import re
import sys
from pathlib import Path

import pytest

from sagas import Before, Ctx, InvalidPlan, Landed, NotLanded, Rejected, RetryPolicy
from tests.mcp_steps import git_server
from tests.mcp_steps.git_server import git
from tests.mcp_steps.hosted import compensable, tool

PAGE = (Path(__file__).parents[2] / "docs/undoing-tools.md").read_text()
EXAMPLE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
KEY = {"properties": {"key": {"type": "string"}, "old-id": {"type": "integer"}}}
PUT, GET, DROP = (
    tool("put", schema=KEY),
    tool("get", schema=KEY, readOnlyHint=True),
    tool("drop", schema=KEY),
)
IRREVERSIBLE = {"reversibility": "irreversible"}


def declared(step):
    return step._definition.declaration


def declare(tools):
    @tools["put"].before()
    async def read(ctx: Ctx, key: str | None) -> Before[int]:
        found = (await tools["get"](ctx, key=key))["structuredContent"]["id"]
        return Before(found, diff=f"-{found}", no_undo="it is sealed" if key == "seal" else None)

    @tools["put"].undo()
    async def restore(ctx: Ctx, key: str | None, before: int) -> None:
        await tools["drop"](ctx, key=key, old_id=before)


UNDONE = [("get", {"key": "k"}), ("put", {"key": "k"}), ("drop", {"key": "k", "old-id": 7})]


@pytest.mark.parametrize(
    "block", [None, IRREVERSIBLE, compensable("get", {})], ids=["none", "irreversible", "mapped"]
)
def test_an_undo_in_python_makes_a_tool_compensable(site, hosted, own, block):
    tools = own(tool("put", block, KEY), GET, DROP, approval="always")
    declare(tools)
    assert site.run(tools["put"], key="k", then_fail=True).status == "compensated"
    assert hosted.calls == UNDONE
    assert tools["put"].__doc__ == "It is compensable: it has an undo in Python."
    with pytest.raises(InvalidPlan, match="declared twice"):
        tools["put"].undo()(lambda ctx: None)


def test_a_function_is_given_the_tools_that_are_not_imported_too(site, hosted, own):
    listed = (tool("put", IRREVERSIBLE, KEY), GET, DROP, tool("odd", schema={"required": 3}))
    tools = own(*listed, tools=["put"], declare=declare, undo={"retry": RetryPolicy(times=8)})
    assert site.run(tools["put"], key="k", then_fail=True).status == "compensated"
    assert (hosted.calls, list(site.shop._definitions)) == (UNDONE, ["check", "put"])
    assert declared(tools["put"]).undo.retries == 8


@pytest.mark.parametrize(
    ("options", "key", "asks"),
    [
        ({}, "k", False),
        ({}, "seal", True),
        ({"approval": "never"}, "seal", False),
        ({"approval": {"put": "never"}}, "seal", False),
        ({"approval": {"put": "always"}}, "k", True),
    ],
)
def test_a_call_with_no_undo_asks_unless_told_not_to(site, hosted, own, options, key, asks):
    report = site.run(own(PUT, GET, DROP, declare=declare, **options)["put"], key=key)
    assert [each.diff for each in report.approvals] == ["-7"] * asks
    assert (("put", {"key": key}) in hosted.calls) is not asks


def test_an_approval_rule_may_follow_the_undo(site, hosted, own):
    tools = own(PUT, GET, DROP, declare=declare)

    @tools["put"].approval()
    def is_large(before: int) -> bool:
        return before > 5

    assert site.run(tools["put"], key="k").status == "awaiting_approval"


def test_a_readonly_tool_takes_no_undo_and_the_decorator_needs_parentheses(own):
    tools = own(PUT, GET)
    with pytest.raises(InvalidPlan, match="is readonly, so it can't have an undo"):
        tools["get"].undo()
    with pytest.raises(InvalidPlan, match="with parentheses"):
        tools["put"].undo(declare)


@pytest.mark.parametrize("refusal", ["clean", "unavailable", "its own"])
@pytest.mark.parametrize("first", ["get", "drop"])
def test_a_refusal_after_an_effect_does_not_pass_for_nothing_done(
    site, hosted, own, first, refusal
):
    tools = own(PUT, GET, DROP, fails_cleanly=["drop"])

    @tools["put"].undo(retry=RetryPolicy(times=0))
    async def undo(ctx: Ctx) -> None:
        await tools[first](ctx, key="first")
        if refusal == "its own":
            raise Rejected("no")
        hosted.error = (-32000, "no")
        hosted.replies = {"tools/call": [(429, "")] * (refusal == "unavailable")}
        await tools["drop"](ctx, key="second")

    report = site.run(tools["put"], key="k", then_fail=True)
    expected = ("unknown_outcome", ["put"]) if first == "drop" else ("compensation_failed", [])
    assert (report.reason.code, report.unknown) == expected
    assert hosted.calls[1] == (first, {"key": "first"})


def test_an_undo_that_forgets_to_await_is_not_called_done(site, hosted, own):
    tools = own(PUT, DROP)

    @tools["put"].undo()
    def undo(ctx: Ctx) -> None:
        tools["drop"](ctx)

    with pytest.warns(RuntimeWarning, match="never awaited"):
        report = site.run(tools["put"], then_fail=True)
    assert "never awaited" in report.reason.text and report.undone == []


def test_a_probe_comes_before_a_repeat_of_an_idempotent_tool(site, hosted, own):
    tools = own(tool("put", schema=KEY, idempotentHint=True), GET, DROP, declare=declare)

    @tools["put"].probe()
    async def probe(ctx: Ctx, before: int) -> Landed[dict] | NotLanded:
        return Landed({"was": before})

    site.harness.crash(tools["put"])
    assert site.run(tools["put"], key="k").result == {"was": 7}
    assert hosted.calls == UNDONE[:2]


def test_an_idempotent_tool_is_not_repeated_if_its_undo_takes_the_result(site, hosted, own):
    put = own(tool("put", idempotentHint=True))["put"]

    @put.undo()
    def undo(ctx: Ctx, result: dict) -> None: ...

    site.harness.crash(put)
    assert (site.run(put).unknown, len(hosted.calls)) == (["put"], 1)


def test_once_per_is_set_by_tool(own):
    tools = own(PUT, DROP, once_per={"put": ["old_id"]})
    assert [each._definition.once_per for each in tools.values()] == [("old_id",), ()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"once_per": ["key"]}, "once_per takes a dict by tool"),
        ({"once_per": {"pot": ["key"]}}, "once_per names 'pot', which is not imported"),
        ({"once_per": {"put": ["kye"]}}, 'has "kye", and the step has no such argument'),
        ({"preset": "files"}, "the presets are filesystem and memory, not 'files'"),
        ({"preset": "memory"}, "the memory preset: the server has no tool 'read_graph'"),
        ({"declare": lambda: None}, "must take one argument"),
        ({"declare": "absent.py"}, "absent.py can't be read"),
        ({"approval": {"get": "always"}}, "readonly, so it has no effect to approve"),
    ],
)
def test_a_bad_option_is_named(own, options, message):
    with pytest.raises(InvalidPlan, match=message):
        own(PUT, GET, **options)


UNDO = "def declare(tools):\n    @tools['put'].undo()\n    def undo(ctx, {}): ...\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", r"undo.py must define a function `declare\(tools\)`"),
        ("\ndef declare(tools)\n", "undo.py, line 2: it is not Python: expected ':'"),
        ("\0", "undo.py: .*null bytes"),
        ("import nothing_here", "undo.py, line 1: ModuleNotFoundError: No module named"),
        ("raise SystemExit(3)", "undo.py, line 1: SystemExit: 3"),
        ("async def declare(tools): ...", "declare must be a plain function"),
        ("def declare(): ...", "declare must take one argument"),
        ("def declare(tools):\n    tools['pot']", "line 2: the server has no tool 'pot'. Did you"),
        ("def declare(tools):\n    1 / 0", "undo.py, line 2: ZeroDivisionError"),
        (UNDO.format("kye"), 'undo.py, line 2: the undo of step "put" takes "kye"'),
        (UNDO.format("before"), "nothing reads the state before"),
        (UNDO.format("key") + "BLOCKS = {'get': {}}", "undo.py: BLOCKS: the declaration of 'get'"),
        (UNDO.format("key") + "FAILS_CLEANLY = 'put'", "FAILS_CLEANLY is a list"),
        (UNDO.format("key") + "FAILS_CLEANLY = ['pot']", "fails_cleanly names 'pot'"),
    ],
)
def test_a_mistake_in_a_file_is_named_and_imports_nothing(site, own, tmp_path, source, message):
    (tmp_path / "undo.py").write_text(source)
    with pytest.raises(InvalidPlan, match=message):
        own(PUT, GET, declare=tmp_path / "undo.py")
    assert list(site.shop._definitions) == ["check"]


def test_a_file_may_be_saved_on_windows_and_define_its_own_types(site, hosted, own, tmp_path):
    source = """from __future__ import annotations
from dataclasses import dataclass
FAILS_CLEANLY = ["put"]
@dataclass
class Old:
    text: str
def declare(tools):
    @tools["put"].before()
    def read(ctx) -> Old:
        return Old("caf\u00e9")
    @tools["put"].undo()
    async def undo(ctx, before: Old):
        await tools["drop"](ctx, key=before.text)
"""
    (tmp_path / "UNDO.PY").write_text(source, encoding="utf-8-sig", newline="\r\n")
    put = own(PUT, DROP, declare=str(tmp_path / "UNDO.PY"))["put"]
    assert site.run(put, then_fail=True).status == "compensated"
    assert hosted.calls[-1] == ("drop", {"key": "caf\u00e9"})
    hosted.error = (-32000, "no")
    assert site.run(put).status == "compensated"


def test_the_pages_example_takes_back_a_git_commit(site, tmp_path):
    (tmp_path / "undo.py").write_text(EXAMPLE)
    server = [sys.executable, git_server.__file__]
    commit = site.shop.mcp(server, declare=tmp_path / "undo.py", connect_timeout=120)["git_commit"]
    git(tmp_path, "init", "--quiet", repo := str(tmp_path / "repo"))
    (tmp_path / "repo/a").write_text("hello\n")
    git(repo, "add", "a")
    [request] = site.run(commit, repo_path=repo, message="First").approvals
    assert "not on a branch that has a commit" in request.no_undo and "+hello" in request.diff

    git(repo, "commit", "-m", "First")
    (tmp_path / "repo/a").write_text("changed\n")
    git(repo, "add", "a")
    start = git(repo, "log"), git(repo, "status", "--short")
    assert site.run(commit, repo_path=repo, message="Ours", then_fail=True).undone == ["git_commit"]
    assert (git(repo, "log"), git(repo, "status", "--short")) == start

    run = site.harness.get(site.run(commit, repo_path=repo, message="Ours").run_id)
    git(repo, "commit", "--allow-empty", "-m", "Hers")
    run.undo()
    assert "has moved on since the commit" in run.wait().reason.text
    assert git(repo, "log", "--format=%s").split() == ["Hers", "Ours", "First"]


def test_the_filesystem_preset_refuses_a_server_that_can_not_give_it_bytes(site, hosted, own):
    names = ("path", "content", "edits", "dryRun", "source", "destination")
    schema = {"properties": {name: {} for name in names}}
    listed = ("get_file_info", "read_media_file", "edit_file", "move_file", "create_directory")
    tools = own(
        *(tool(each, schema=schema) for each in (*listed, "write_file")), preset="filesystem"
    )
    # The replies of its version 2026.1.14.
    info = "size: 3\nmodified: today\nisDirectory: false\nisFile: true"
    hosted.texts = {"get_file_info": info}
    hosted.error = (-32602, "MCP error -32602: Invalid tools/call result: []")
    report = site.run(tools["write_file"], path="a", content="new")
    assert "does not answer as the preset expects" in report.reason.text
    assert [name for name, _ in hosted.calls] == list(listed[:2])
