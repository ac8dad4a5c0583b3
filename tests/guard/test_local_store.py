"""With no store named."""

import asyncio
import json
import os
import signal

import pytest

from tests.guard.post import until

pytestmark = pytest.mark.anyio


async def test_guards_share_one_local_store_which_the_commands_find(post):
    post.env = {"XDG_DATA_HOME": post.env["XDG_DATA_HOME"]}
    folder = post.folder / "data" / "celery-sagas"
    assert "No guard has made" in post.sagas("ls", status=2)

    def starts():
        return (folder / "redis.log").read_text().count("Ready to accept connections")

    both, crashed = asyncio.Barrier(2), asyncio.Event()

    async def work():
        async with post.guard("--mode=log") as client:
            await client.call_tool("create")
            if await both.wait() == 0:
                assert starts() == 1
                os.kill(int((folder / "redis.pid").read_text()), signal.SIGKILL)
                await until(lambda: starts() == 2)
                crashed.set()
            await crashed.wait()
            assert not (await client.call_tool("send")).is_error

    await asyncio.gather(work(), work())
    assert sorted(post.called()) == ["create", "create", "send", "send"]
    assert (folder.stat().st_mode & 0o077, (folder / "url").stat().st_mode & 0o077) == (0, 0)

    assert "has stopped" in post.sagas("guard", "--stop-store")
    assert "is not running" in post.sagas("guard", "--stop-store")
    assert json.loads(post.sagas("guard", "--stop-store", "--json"))["stopped"] is False
    runs = json.loads(post.sagas("ls", "--json"))["runs"]
    assert [run["status"] for run in runs] == ["completed", "completed"]
    assert "mode:log" in post.sagas("history", runs[0]["key"])
    post.sagas("verify", runs[0]["key"])
