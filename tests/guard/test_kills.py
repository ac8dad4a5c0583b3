"""Guards that are killed or stopped."""

import asyncio
import os
import signal
import subprocess

import pytest
from mcp.shared.exceptions import MCPError

from tests.guard.post import OLD, SAGAS, TOOLS, never_answers, tool, undone_by, until

pytestmark = pytest.mark.anyio


async def kill_during(post, call, condition, signum=signal.SIGKILL):
    waiting = asyncio.ensure_future(call)
    await until(condition)
    os.kill(post.guard_pid(), signum)
    return (await asyncio.gather(waiting, return_exceptions=True))[0]


@pytest.mark.parametrize("name", ["send", "put"])
async def test_a_call_whose_guard_was_killed_is_reported_and_never_repeated(post, name):
    async with post.guard("--mode=log", "--saga") as client:
        await client.call_tool("create")
        call = client.call_tool(name, {"then": "hang"})
        assert isinstance(await kill_during(post, call, lambda: name in post.called()), MCPError)
    async with post.guard("--mode=log", "--saga") as client:
        await until(lambda: f"the outcome of {name} is unknown" in post.said())
        await client.call_tool("read")
        run = post.runs()[0]
        assert (run.report().unknown, run.report().standing) == ([name], ["create"])
        post.sagas("resolve", run.key, name, "--landed")
        await until(lambda: run.report().status == "completed")
    assert post.called() == ["create", name, "read"]


async def test_a_call_approved_after_its_guard_died_never_runs(post):
    async with post.guard(protocol=OLD, elicitation_callback=never_answers) as client:
        await kill_during(post, client.call_tool("send"), lambda: "allow this" in post.said())
    run, request = await post.pending()
    post.sagas("approve", run.key, request.id)
    async with post.guard("--mode=log"):
        await until(lambda: post.statuses() == ["completed"])
    assert (post.called(), run.report().steps[0].state) == ([], "failed")


async def test_the_next_guard_finishes_an_unwinding(post):
    waits = undone_by("put", {"then": "$.input.undo"}, timeoutMs=60_000)
    post.offer([*TOOLS, tool("slow", waits)])
    async with post.guard("--mode=log", "--saga", "--fails-cleanly=send") as client:
        await client.call_tool("create")
        await client.call_tool("slow", {"undo": "hang once"})
        call = client.call_tool("send", {"then": "error"})
        await kill_during(post, call, lambda: "put" in post.called())
    # Even one that has no client.
    command = [SAGAS, "guard", *post.server]
    ended = subprocess.run(command, input=b"", env=post.env, cwd=post.folder, capture_output=True)
    assert (ended.returncode, ended.stdout, post.statuses()) == (0, b"", ["compensated"])
    assert post.called() == ["create", "slow", "send", "put", "put", "delete"]


async def test_stopping_keeps_every_effect_and_records_the_call_in_flight(post):
    async with post.guard("--mode=log", "--saga") as client:
        await client.call_tool("create")
        call = client.call_tool("send", {"then": "hang"})
        await kill_during(post, call, lambda: "send" in post.called(), signal.SIGTERM)
    report = post.runs()[0].report()
    assert (report.standing, report.unknown) == (["create"], ["send"])
    assert post.called() == ["create", "send"]


async def test_a_call_that_its_client_cancels_is_still_recorded(post):
    go = post.folder / "go"
    async with post.guard("--mode=log") as client:
        call = asyncio.ensure_future(client.call_tool("send", {"then": "wait", "until": str(go)}))
        await until(post.called)
        call.cancel()
        await asyncio.wait([call])
        go.touch()
        await client.call_tool("read")
    assert (post.statuses(), post.runs()[0].report().standing) == (["completed"], ["send"])


DIES_BEFORE_UNWINDING = """
import os
from sagas import Unavailable
from sagas.cli.main import main
from sagas.guard.upstream import Upstream
from sagas.guard.worker import SessionWorker

SessionWorker.unwind_if_failed = lambda *_: os.kill(os.getpid(), 9)
call = Upstream.call

async def call_unless_away(self, tool, arguments, *rest, **options):
    if arguments == {"then": "away"}:
        raise Unavailable("nothing was sent")
    return await call(self, tool, arguments, *rest, **options)

Upstream.call = call_unless_away
main()
"""


@pytest.mark.parametrize(
    ("then", "flags", "sent", "status"),
    [
        ("error", [], ["send"], "partly_compensated"),
        ("error", ["--fails-cleanly=send"], ["send"], "compensated"),
        ("away", [], [], "compensated"),
    ],
)
async def test_the_next_guard_unwinds_if_the_last_died_just_after_a_failure(
    post, then, flags, sent, status
):
    async with post.guard("--mode=log", "--saga", *flags, code=DIES_BEFORE_UNWINDING) as client:
        await client.call_tool("create")
        with pytest.raises(MCPError):
            await client.call_tool("send", {"then": then})
    async with post.guard():
        await until(lambda: post.runs()[0].summary().status.ended)
    assert post.called() == ["create", *sent, "delete"]
    assert post.statuses() == [status]


async def test_a_call_that_no_guard_sent_unwinds_nothing(post):
    async with post.guard("--saga", "--allow=create") as client:
        await client.call_tool("create")
        await client.call_tool("send")
        os.kill(post.guard_pid(), signal.SIGKILL)
    run, request = await post.pending()
    post.sagas("approve", run.key, request.id)
    async with post.guard():
        await until(lambda: run.summary().status.ended)
    assert (post.called(), post.statuses()) == (["create"], ["completed"])
