"""Calls that are answered with an error after their effect."""

import json

import pytest

from sagas import Refused
from tests.guard.post import BY_ID, TOOLS, answering, text, tool, undone_by, until

pytestmark = pytest.mark.anyio


async def test_it_is_listed_everywhere_and_nothing_says_that_nothing_stands(post):
    async with post.guard("--mode=log", "--saga") as client:
        await client.call_tool("create")
        said = text(await client.call_tool("put", {"then": "error"}))
    (run,) = post.runs()
    report, why = run.report(), post.sagas("why", run.key)
    assert post.called() == ["create", "put", "delete"]
    assert (report.status, report.unconfirmed) == ("partly_compensated", ["put"])
    assert (report.standing, report.unknown, report.steps[1].state) == ([], [], "unconfirmed")
    assert '"put" reported an error, but may have taken effect.' in report.statement
    assert said.startswith("no such luck") and 'taken effect):\n  - "put"' in said
    assert "Unconfirmed: put." in why and f"resolve {run.key} put --landed" in why
    assert "unconfirmed" in post.sagas("show", run.key)
    assert json.loads(post.sagas("export", run.key))["report"]["unconfirmed"] == ["put"]
    assert "Nothing stands" not in said + why + post.said()
    with pytest.raises(Refused, match=r"unless put took effect.*resolve it as landed"):
        run.undo()

    def settled():
        try:
            return run.resolve("put", landed=False) or True
        except Refused as error:
            assert "may still reach the provider" in str(error)

    await until(settled)
    assert (run.report().status, run.report().unconfirmed) == ("compensated", [])


async def test_the_session_goes_on_and_a_call_found_to_have_landed_can_be_undone(post):
    asked = answering({"approve": True}, {"approve": True})
    async with post.guard(elicitation_callback=asked) as client:
        assert text(await client.call_tool("create", {"then": "error"})) == "no such luck"
        await client.call_tool("create")
        assert "Unconfirmed" in asked.shown[1] and "standing: nothing" not in asked.shown[1]
        (run,) = post.runs()
        assert "may be in effect afterwards: create\n" in post.sagas(
            "undo", run.key, "--all", "--dry-run"
        )
        (found := post.folder / "found.json").write_text('{"structuredContent": {"id": "r-1"}}')
        post.sagas("resolve", run.key, "create", "--landed", "--output", str(found))
        post.sagas("undo", run.key, "--all")
        await until(lambda: len(run.report().undone) == 2)
    assert [each["arguments"] for each in post.ledger()[2:]] == [{"id": "r-2"}, {"id": "r-1"}]
    assert post.statuses() == ["compensated"] and "so it is unconfirmed" in post.said()


async def test_a_tool_that_fails_cleanly_leaves_nothing(post):
    flags = ("--mode=log", "--saga", "--fails-cleanly=send", "--fails-cleanly=sned")
    async with post.guard(*flags) as client:
        assert "Nothing stands" in text(await client.call_tool("send", {"then": "crash"}))
    assert post.statuses() == ["compensated"] and '"sned", a tool that the server' in post.said()


@pytest.mark.parametrize(("undo", "calls"), [("delete", 1), ("put", 2)])
async def test_an_undo_that_errs_is_repeated_only_if_that_is_safe(post, undo, calls):
    post.offer([*TOOLS, tool("make", undone_by(undo, {"then": "$.input.undo"}))])
    async with post.guard("--mode=log", "--saga", "--fails-cleanly=send") as client:
        await client.call_tool("make", {"undo": "error once"})
        await client.call_tool("send", {"then": "error"})
    assert post.called() == ["make", "send", *[undo] * calls]
    assert post.statuses() == ["needs_human" if calls == 1 else "compensated"]


async def test_no_undo_is_mapped_from_a_repeats_result(post):
    post.offer([*TOOLS, tool("set", undone_by("delete", BY_ID), idempotentHint=True)])
    async with post.guard("--mode=log") as client:
        assert "is unknown" in text(await client.call_tool("set", {"then": "die once"}))
    assert (post.called(), post.statuses()) == (["set"], ["needs_human"])


async def test_the_next_session_is_told_of_it(post):
    asked = answering({"approve": True}, {"approve": False})
    async with post.guard("--saga", elicitation_callback=asked) as client:
        await client.call_tool("send", {"then": "error"})
        await client.call_tool("send")
    key = post.runs()[0].key
    assert f'{key} (failed, but may have taken effect):\n  - "send"' in asked.shown[1]


async def test_a_credential_that_its_error_quotes_is_not_stored(post):
    post.env["POST_KEY"] = "mk_Zq81xLw0Rt55vNc2Hs7"
    async with post.guard("--mode=log", "--saga") as client:
        assert "Zq81xLw0" in text(await client.call_tool("send", {"then": "blab"}))
    kept = post.sagas("export", post.runs()[0].key) + post.said()
    assert ("no **********" in kept, "Zq81xL" in kept) == (True, False)
