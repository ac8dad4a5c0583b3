"""Calls that run side by side, and calls that outlast their timeout."""

import asyncio
import time

import pytest
from mcp import types

from tests.guard.post import NEW, OLD, TOOLS, text, tool, undone_by, until

pytestmark = pytest.mark.anyio


def after(seconds):
    ends_at = time.monotonic() + seconds
    return until(lambda: time.monotonic() > ends_at)


async def test_reads_run_together_and_wait_for_no_effect(post):
    go = post.folder / "go"
    async with post.guard("--mode=log", "--ask=send") as client:
        slow = asyncio.ensure_future(client.call_tool("put", {"then": "gate", "until": str(go)}))
        await until(post.called)
        behind = asyncio.ensure_future(client.call_tool("create"))
        # The server answers none of these until it has all four.
        reads = [client.call_tool("read", {"then": "meet"}) for _ in range(4)]
        assert [text(each) for each in await asyncio.gather(*reads)] == ["done"] * 4
        assert "needs the user's approval" in text(await client.call_tool("send"))
        assert post.called() == ["put", *["read"] * 4]
        go.touch()
        await asyncio.gather(slow, behind)
    assert post.runs()[0].report().standing == ["put", "create"]


@pytest.mark.parametrize("protocol", [OLD, NEW])
async def test_progress_and_a_servers_form_extend_the_timeout(post, protocol):
    async def slow_user(context, params):
        await after(2.5)
        return types.ElicitResult(action="accept", content={})

    go, flags = post.folder / "go", ("--mode=log", "--call-timeout=1")
    async with post.guard(*flags, protocol=protocol, elicitation_callback=slow_user) as client:
        if protocol == OLD:
            call = asyncio.ensure_future(
                client.call_tool("put", {"then": "progress", "until": str(go)})
            )
            await until(post.called)
            await after(2.5)
            go.touch()
            assert text(await call) == "done"
        assert text(await client.call_tool("send", {"then": "form"})) == "done"
    (run,) = post.runs()
    assert run.report().standing == post.called() == ["put", "send"][protocol == NEW :]
    # The engine takes a call to be over by its timeout, and to hang at twice that.
    plan = post.store._backend().engine.load(run.id).state.plan
    assert plan.declaration("send").do.timeout == 600_000


async def test_a_call_that_may_still_be_running_is_not_run_again(post):
    post.offer([*TOOLS, tool("scan", readOnlyHint=True, idempotentHint=True)])
    go, flags = post.folder / "go", ("--mode=log", "--call-timeout=1", "--max-call-time=30")
    slow = {"then": "gate", "until": str(go)}
    async with post.guard(*flags) as client:
        assert "did not reply within 1 s" in text(await client.call_tool("scan", slow))
        assert "is unknown" in text(await client.call_tool("put", slow))
        assert "may still be running" in text(await client.call_tool("put", slow))
        assert post.called() == ["scan", "put"]
        go.touch()
        while (result := await client.call_tool("put", slow)).is_error:
            assert "may still be running" in text(result)
    assert (post.called(), post.statuses()) == (
        ["scan", "put", "put"],
        ["needs_human", "completed"],
    )


async def test_progress_extends_a_call_only_so_far(post):
    async with post.guard("--mode=log", "--call-timeout=1", "--max-call-time=1.5") as client:
        result = await client.call_tool("put", {"then": "progress", "until": "never"})
    assert "did not reply within 1.5 s" in text(result)
    assert (post.called(), post.runs()[0].report().unknown) == (["put"], ["put"])


async def test_an_undo_that_may_still_be_running_is_not_run_again(post):
    mapping = {"then": "$.input.undo"}
    post.offer([*TOOLS, tool("make", undone_by("put", mapping, timeoutMs=200, maxRetries=2))])
    async with post.guard("--mode=log", "--saga") as client:
        await client.call_tool("make", {"undo": "hang"})
        assert "halted for a person" in text(await client.call_tool("send", {"then": "error"}))
    assert (post.called(), post.runs()[0].report().unknown) == (["make", "send", "put"], ["make"])
