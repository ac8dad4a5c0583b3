"""A call whose user gives no answer in a dialog, and which is sent again once it is approved."""

import asyncio
import os
import signal

import pytest

from tests.guard.post import NEW, OLD, answering, never_answers, text, until

pytestmark = pytest.mark.anyio


def waits(result):
    return result.is_error and "needs the user's approval, and has not been run" in text(result)


def requests(post):
    return [each.id for run in post.runs() for each in run.report().approvals]


async def test_it_is_told_how_and_the_same_call_then_goes_through_once(post):
    async with post.guard("--allow=put") as client:
        asked = await client.call_tool("send", {"to": "ada", "n": 1})
        assert waits(asked) and "Do not run the commands below" in text(asked)
        assert '  "to": "ada"' in text(asked) and "within 10 minutes" in text(asked)
        repeated = await client.call_tool("send", {"n": 1, "to": "ada"})
        [request] = requests(post)
        assert waits(repeated) and request in text(repeated)
        for name in ("read", "put"):
            assert not (await client.call_tool(name)).is_error

        post.decide("approve", asked, "--by", "grace")
        assert "if its MCP client sends it again" in post.sagas("why", post.runs()[0].key)
        other = await client.call_tool("send", {"to": "ada", "n": True})
        assert waits(other) and post.called() == ["read", "put"]
        again = [client.call_tool("send", {"to": "ada", "n": 1}) for _ in range(3)]
        assert sorted(map(waits, await asyncio.gather(*again))) == [False, True, True]

        post.decide("deny", other, "--reason", "not her")
        denied = await client.call_tool("send", {"to": "ada", "n": True})
        assert "approval was denied (not her)" in text(denied)
    assert post.called() == ["read", "put", "send"]
    assert post.ledger()[-1]["arguments"] == {"to": "ada", "n": 1}
    # It is undone first, since it ran last.
    assert post.runs()[0].report().standing == ["put", "send"]


async def test_an_approval_that_is_not_used_lapses(post):
    async with post.guard("--approval-timeout=3") as client:
        post.decide("approve", await client.call_tool("send"))
        await until(lambda: post.statuses() == ["open"])
        assert waits(await client.call_tool("send"))
    assert post.called() == []


async def test_the_next_guard_honours_an_approval_unless_the_last_was_killed(post):
    async with post.guard() as client:
        asked = await client.call_tool("send")
    post.decide("approve", asked)
    async with post.guard() as client:
        assert not (await client.call_tool("send")).is_error
        post.decide("approve", await client.call_tool("send"))
        os.kill(post.guard_pid(), signal.SIGKILL)
    async with post.guard() as client:
        assert waits(await client.call_tool("send"))
    assert post.called() == ["send"]
    assert post.statuses() == ["completed", "completed", "awaiting_approval"]


async def test_an_earlier_guards_call_never_comes_between_this_guards_effects(post):
    async with post.guard() as client:
        await client.call_tool("send")
    async with post.guard("--allow=put") as client:
        asked = await client.call_tool("send")
        await client.call_tool("put")
        post.decide("approve", asked)
        assert waits(await client.call_tool("send"))
    assert post.called() == ["put"]


@pytest.mark.parametrize("protocol", [OLD, NEW])
async def test_an_unticked_or_dismissed_form_is_no_refusal(post, protocol):
    user = answering({"approve": False}, "cancel", {"approve": True})
    async with post.guard(protocol=protocol, elicitation_callback=user) as client:
        for _ in range(2):
            assert waits(await client.call_tool("send")) and post.called() == []
        assert not (await client.call_tool("send")).is_error
    events = [each.type for each in post.runs()[0].journal()]
    assert (events.count("approval_requested"), "denied" in events) == (1, False)
    assert post.called() == ["send"]


async def test_an_open_dialog_holds_up_no_call_and_is_withdrawn_by_an_unwinding(post):
    flags = ("--saga", "--mode=log", "--ask=send")
    async with post.guard(*flags, protocol=OLD, elicitation_callback=never_answers) as client:
        asking = asyncio.ensure_future(client.call_tool("send"))
        await post.pending()
        for name in ("create", "read"):
            assert not (await client.call_tool(name)).is_error
        await client.call_tool("put", {"then": "error"})
        assert "withdrawn before it was sent" in text(await asking)
    assert post.called() == ["create", "read", "put", "delete"]


async def test_a_call_is_asked_about_afresh_if_its_session_has_stopped_for_a_person(post):
    async with post.guard("--allow=delete") as client:
        post.decide("approve", await client.call_tool("send"))
        await client.call_tool("delete", {"then": "die"})
        asked = await client.call_tool("send")
        assert waits(asked) and 'may have taken effect:\n  - "delete"' in text(asked)
        post.decide("approve", asked)
        assert not (await client.call_tool("send")).is_error
        post.sagas("resolve", post.runs()[0].key, "delete", "--landed")
        await until(lambda: post.statuses()[0] != "needs_human")
        assert waits(await client.call_tool("send"))
    assert post.called() == ["delete", "send"]
