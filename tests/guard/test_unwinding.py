"""`--saga`, and `sagas undo`."""

import json

import pytest

from tests.guard.post import TOOLS, text, tool, undone_by, until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("how", "message"), [("error", "no such luck"), ("crash", "disk on fire")])
async def test_a_failure_unwinds_newest_first_past_what_has_no_undo(post, how, message):
    async with post.guard("--mode=log", "--saga") as client:
        for name in ("create", "send", "create", "put"):
            await client.call_tool(name)
        assert text(await client.call_tool("read", {"then": "error"})) == "no such luck"
        result = await client.call_tool("create", {"then": how})
        assert [(each["tool"], each["arguments"]) for each in post.ledger()[6:]] == [
            ("delete", {"id": "r-3"}),
            ("delete", {"id": "r-1"}),
        ]
        assert not (await client.call_tool("create")).is_error
    standing = text(result).partition("Still standing:")[2].partition("Unconfirmed")[0]
    assert result.is_error and result.content[0].text == message
    assert '"send"' in standing and '"put"' in standing and '"create"' not in standing
    assert post.statuses() == ["partly_compensated", "completed"]


async def test_an_undo_is_never_sent_half_mapped_and_a_person_can_mend_it(post):
    lost = tool("lost", undone_by("delete", {"id": "$.output.structuredContent.missing"}))
    post.offer([*TOOLS, lost])
    async with post.guard("--mode=log", "--saga") as client:
        for name in ("create", "lost"):
            await client.call_tool(name)
        result = await client.call_tool("send", {"then": "error"})
        assert "halted for a person" in text(result) and "finds nothing" in text(result)
        assert (post.called(), post.statuses()) == (["create", "lost", "send"], ["needs_human"])
        post.sagas("skip", post.runs()[0].key, "lost")
        await until(lambda: post.statuses() == ["partly_compensated"])
    assert post.ledger()[-1]["arguments"] == {"id": "r-1"}


async def test_an_undo_is_tried_again_after_a_clean_error_and_never_after_silence(post):
    mapping = {"then": "$.input.undo"}
    slow = tool("slow", undone_by("delete", mapping, timeoutMs=500))
    post.offer([*TOOLS, slow, tool("make", undone_by("delete", mapping, maxRetries=1))])
    async with post.guard("--mode=log", "--saga", "--fails-cleanly=delete") as client:
        for name, how in (("make", "error"), ("slow", "hang")):
            await client.call_tool(name, {"undo": how})
            assert "halted" in text(await client.call_tool("send", {"then": "error"}))
    assert post.called() == ["make", "send", "delete", "delete", "slow", "send", "delete"]
    reasons = [run.report().reason.code for run in post.runs()]
    assert reasons == ["compensation_failed", "unknown_outcome"]


async def test_undo_is_carried_out_by_the_running_guard_or_the_next_for_that_server(post):
    async with post.guard("--mode=log", "--name=crm") as client:
        for _ in range(3):
            await client.call_tool("create")
        (run,) = post.runs()
        said = post.sagas("undo", run.key, "--last", "1")
        assert "The running guard for" in said and f"pid {post.guard_pid()}" in said
        await until(lambda: run.report().undone == ["create#3"])
        await client.call_tool("read")
        assert post.statuses() == ["open"]

    preview = json.loads(post.sagas("undo", run.key, "--all", "--dry-run", "--json"))
    assert preview["guard"]["pid"] is None
    assert "The next one will carry it out" in post.sagas("undo", run.key, "--all")
    assert "for a `sagas guard` of its MCP server" in post.sagas("why", run.key)
    # So an application's keepers in this namespace have nothing to send.
    assert post.redis.command("ZCARD", post.redis.keys.messages) == 0
    async with post.guard("--name=another") as client:
        await client.call_tool("read")
    assert run.report().status == "compensating"

    # The mapping is the one that was fixed before the call, whatever is declared now.
    async with post.guard("--name=crm", post.declare({"create": undone_by("send", {})})) as client:
        await client.call_tool("read")
    assert post.called()[3:] == ["delete", "read", "read", "delete", "delete", "read"]
    undone = [each["arguments"]["id"] for each in post.ledger() if each["tool"] == "delete"]
    assert (undone, run.report().status) == (["r-3", "r-2", "r-1"], "compensated")


async def test_an_error_that_the_server_only_logs_is_not_its_reply(post):
    async with post.guard("--mode=log", "--saga") as client:
        await client.call_tool("create")
        assert not (await client.call_tool("send", {"then": "log"})).is_error
    assert (post.called(), post.runs()[0].report().standing) == (["create", "send"],) * 2
