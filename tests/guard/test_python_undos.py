"""`--declare` with a file of Python."""

import asyncio
import os
import signal
import sys

import pytest

from tests.guard.post import TOOLS, text, until
from tests.mcp_steps import git_server
from tests.mcp_steps.git_server import git
from tests.mcp_steps.test_python_undos import EXAMPLE

pytestmark = pytest.mark.anyio

ARGUMENTS = {"type": "object", "properties": {"then": {}, "old-id": {}, "undo": {}}}
SOURCE = """
import asyncio, pathlib
from sagas import Landed, NotLanded
print("loading")
FAILS_CLEANLY = ["send"]

def declare(tools):
    @tools["put"].before()
    async def read(ctx):
        print("reading")
        return (await tools["read"](ctx))["structuredContent"]["id"]

    @tools["put"].undo(timeout=90)
    async def restore(ctx, before, undo):
        await tools["delete"](ctx, old_id=before)
        if undo:
            await tools["send"](ctx, then=undo)

    @tools["put"].probe()
    def probe(ctx, then, before):
        found = {"content": [{"type": "text", "text": f"found after {before}"}]}
        return NotLanded() if pathlib.Path("absent").exists() else Landed(found)
"""


def effects(post):
    return [tool for tool in post.called() if tool != "read"]


def last_read(post):
    """The id that the server gave to the last read before the call."""
    return f"r-{post.called().index('put')}"


@pytest.fixture
def declared(post):
    post.offer([each | {"inputSchema": ARGUMENTS} for each in TOOLS])
    (post.folder / "undo.py").write_text(SOURCE)
    return ("--mode=log", "--declare=undo.py")


async def test_the_pages_example_takes_back_a_git_commit(post):
    (post.folder / "undo.py").write_text(EXAMPLE)
    git(post.folder, "init", "--quiet", repo := str(post.folder / "repo"))
    git(repo, "commit", "--allow-empty", "-m", "First")
    (post.folder / "repo/a").write_text("hello\n")
    git(repo, "add", "a")
    start, server = git(repo, "log"), ["--", sys.executable, git_server.__file__]
    async with post.guard("--mode=block", "--declare=undo.py", server=server) as client:
        await client.call_tool("git_commit", {"repo_path": repo, "message": "Ours"})
        assert "Ours" in git(repo, "log")
        post.sagas("undo", (run := post.runs()[0]).key, "--all")
        await until(lambda: run.report().undone)
    assert (git(repo, "log"), git(repo, "status", "--short")) == (start, "A  a")


async def test_saga_runs_an_undo_in_python_beside_a_mapped_one(post, declared):
    async with post.guard(*declared, "--saga") as client:
        await client.call_tool("create")
        await client.call_tool("put", {"unlisted": 1})
        await client.call_tool("send", {"then": "error"})
    assert effects(post) == ["create", "put", "send", "delete", "delete"]
    sent = [each["arguments"] for each in post.ledger() if each["tool"] in ("put", "delete")]
    assert sent == [{"unlisted": 1}, {"old-id": last_read(post)}, {"id": "r-1"}]
    assert post.statuses() == ["compensated"]


async def test_a_clean_refusal_half_way_through_an_undo_leaves_it_unknown(post, declared):
    async with post.guard(*declared) as client:
        await client.call_tool("put", {"undo": "error"})
        post.sagas("undo", (run := post.runs()[0]).key, "--all")
        await until(lambda: run.summary().status == "needs_human")
    assert (run.report().unknown, effects(post)) == (["put"], ["put", "delete", "send"])


async def test_only_a_guard_that_has_the_file_carries_out_its_undo(post, declared):
    async with post.guard(*declared) as client:
        await client.call_tool("put")
    run = post.runs()[0]
    async with post.guard("--mode=log") as lacking:
        await lacking.call_tool("read")
        assert "with undo.py is running. The next one" in post.sagas("undo", run.key, "--all")
        await until(lambda: f"session {run.key} waits for a guard with undo.py" in post.said())
        await lacking.call_tool("send")
        assert (run.report().status, run.report().standing) == ("compensating", ["put"])
        async with post.guard(*declared):
            await until(lambda: run.report().undone)
    assert effects(post) == ["put", "send", "delete"]


async def test_an_undo_that_the_file_has_lost_is_left_for_a_person(post, declared):
    async with post.guard(*declared) as client:
        await client.call_tool("put")
    post.sagas("undo", (run := post.runs()[0]).key, "--all")
    (post.folder / "undo.py").write_text("def declare(tools): ...")
    async with post.guard(*declared):
        await until(lambda: run.summary().status == "needs_human")
    assert "no longer have this tool's undo" in run.report().reason.text
    assert (run.report().standing, effects(post)) == (["put"], ["put"])


async def test_a_probe_answers_the_client_when_the_server_dies(post, declared):
    async with post.guard(*declared) as client:
        result = await client.call_tool("put", {"then": "die"})
    assert (text(result), result.is_error) == (f"found after {last_read(post)}", False)
    assert (post.runs()[0].report().standing, effects(post)) == (["put"], ["put"])


async def test_a_probe_that_finds_nothing_is_not_believed_while_the_call_may_run(post, declared):
    (post.folder / "absent").touch()
    async with post.guard(*declared, "--call-timeout=3") as client:
        assert (await client.call_tool("put", {"then": "hang"})).is_error
    assert (post.runs()[0].report().unknown, effects(post)) == (["put"], ["put"])


async def test_the_next_guard_asks_the_probe_of_a_call_whose_guard_was_killed(post, declared):
    async with post.guard(*declared) as client:
        call = asyncio.ensure_future(client.call_tool("put", {"then": "hang"}))
        await until(lambda: "put" in effects(post))
        os.kill(post.guard_pid(), signal.SIGKILL)
        await asyncio.gather(call, return_exceptions=True)
    async with post.guard(*declared):
        await until(lambda: post.statuses() == ["completed"])
    assert (post.runs()[0].report().standing, effects(post)) == (["put"], ["put"])


async def test_declarations_that_do_not_fit_the_server_let_no_call_through(post):
    (post.folder / "undo.py").write_text("def declare(tools):\n    tools['pot']")
    async with post.guard("--mode=log", "--declare=undo.py") as client:
        result = await client.call_tool("put")
    mistake = "undo.py, line 2: the server has no tool 'pot'. Did you mean 'put'?"
    assert result.is_error and mistake in text(result) and mistake in post.said()
    assert effects(post) == []


@pytest.mark.parametrize(
    ("flag", "source", "message"),
    [
        ("--declare={}/undo.py", "def declare(:", "undo.py, line 1: it is not Python"),
        ("--declare={}/undo.py", "", "must define a function `declare(tools)`"),
        ("--declare={}/absent.py", "", "absent.py can't be read"),
        ("--preset=git", "", "is not one of 'filesystem', 'memory'"),
    ],
)
def test_a_file_that_can_not_be_loaded_starts_no_server(post, flag, source, message):
    (post.folder / "undo.py").write_text(source)
    assert message in post.sagas("guard", flag.format(post.folder), *post.server, status=2)
