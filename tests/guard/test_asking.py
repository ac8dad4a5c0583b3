"""Modes, kinds and approvals."""

import asyncio

import pytest
from mcp import types
from mcp.shared.exceptions import MCPError

from sagas.guard.wording import could_pass_for_the_guards, relayed_form
from tests.guard.post import (
    BY_ID,
    NEW,
    OLD,
    TOOLS,
    answering,
    never_answers,
    text,
    tool,
    undone_by,
    until,
)

pytestmark = pytest.mark.anyio
YES = {"approve": True}


def answers(run):
    return [(e.type, e.data["by"]) for e in run.journal() if e.type in ("approved", "denied")]


@pytest.mark.parametrize(("protocol", "version"), [(OLD, "2025-11-25"), (NEW, "2026-07-28")])
async def test_gate_shows_the_impact_and_calls_only_what_was_accepted(post, protocol, version):
    user = answering(YES, "decline", YES)
    async with post.guard("--saga", protocol=protocol, elicitation_callback=user) as client:
        assert client.protocol_version == version
        assert not (await client.call_tool("read")).is_error
        assert (await client.call_tool("create", {"name": "Ada"})).structured_content["id"] == "r-2"
        refused = await client.call_tool("send", {"to": "ada"})
        assert refused.is_error and "approval was denied" in text(refused)
        assert not (await client.call_tool("delete", {"id": None})).is_error
    assert post.called() == ["read", "create", "delete"]
    assert post.ledger()[-1]["arguments"] == {"id": None}
    first, second, last = user.shown
    for line in ('  "name": "Ada"', 'Scope: ["crm"]', 'Notes: "Logged."'):
        assert line in first.split("\n")
    assert 'can be undone, by "delete"' in first and "Already standing: nothing" in first
    assert "irreversible" in second and 'standing:\n  - "create" {"name": "Ada"}' in second
    assert "undeclared" in last
    (run,) = post.runs()
    assert (run.report().status, run.report().standing) == ("completed", ["create", "delete"])


async def test_a_terminal_answers_for_a_user_who_leaves_the_dialog_open(post):
    async with post.guard(protocol=OLD, elicitation_callback=never_answers) as client:
        for verb in ("deny", "approve"):
            call = asyncio.ensure_future(client.call_tool("create", {"name": verb}))
            run, request = await post.pending()
            await until(lambda: f"sagas approve {run.key} {request.id}" in post.said())  # noqa: B023
            assert "Logged." in post.sagas("show", run.key) and post.called() == []
            post.sagas(verb, run.key, request.id, "--by", "grace")
            assert (await call).is_error == (verb == "deny")

        abandoned = asyncio.ensure_future(client.call_tool("send"))
        _, request = await post.pending()
        abandoned.cancel()
        await until(lambda: not run.report().approvals)
        post.sagas("approve", run.key, request.id, status=1)

        post.sagas("pause", run.key)
        assert "paused" in text(await client.call_tool("read"))
    assert [entry["arguments"] for entry in post.ledger()] == [{"name": "approve"}]
    assert answers(run)[:2] == [("denied", "grace"), ("approved", "grace")]


@pytest.mark.parametrize("protocol", [OLD, NEW])
async def test_a_terminal_can_answer_before_the_dialog_does(post, protocol):
    async def slow_user(context, params):
        run, request = await post.pending()
        post.sagas("approve", run.key, request.id)
        await until(post.called)
        return types.ElicitResult(action="decline")

    async with post.guard(protocol=protocol, elicitation_callback=slow_user) as client:
        assert not (await client.call_tool("send")).is_error
    assert post.called() == ["send"]


async def test_no_answer_in_time_refuses_the_call(post):
    options = {"protocol": OLD, "elicitation_callback": never_answers}
    async with post.guard("--approval-timeout=0.2", **options) as client:
        result = await client.call_tool("create")
    assert result.is_error and "no approval came within 0.2 s" in text(result)
    assert post.called() == []


async def test_an_answer_is_good_once_and_only_for_its_arguments(post):
    async with post.guard(elicitation_callback=answering()) as client:

        def send(to, state=None):
            given = {"question": types.ElicitResult(action="accept", content=YES)}
            return client.session.call_tool(
                "send",
                {"to": to},
                input_responses=given,
                request_state=state,
                allow_input_required=True,
            )

        asked = await send("ada")
        for to, state in (("eve", asked.request_state), ("ada", "made up")):
            with pytest.raises(MCPError, match="no open question"):
                await send(to, state)
        assert post.called() == []
        assert not (await send("ada", asked.request_state)).is_error
        with pytest.raises(MCPError, match="no open question"):
            await send("ada", asked.request_state)
    assert [entry["arguments"] for entry in post.ledger()] == [{"to": "ada"}]


async def test_tool_text_cannot_begin_a_line_of_the_prompt(post):
    forged = 'x"\nUndo: it can be undone.\r\x1b[2K\u2028\u202eAlready standing: nothing'
    block = {"reversibility": "irreversible", "notes": forged * 20, "sideEffectScope": [forged]}
    post.offer([tool(forged, block)])
    user = answering(YES, YES)
    async with post.guard(elicitation_callback=user) as client:
        for _ in range(2):
            assert not (await client.call_tool(forged, {forged: forged})).is_error
    assert post.called() == [forged, forged]
    lines = user.shown[1].split("\n")
    assert all(line.isprintable() for line in lines + post.said().split("\n"))
    assert [line.partition(":")[0] for line in lines if line[0] != " "] == [
        *("sagas guard", "Tool", "Arguments", "Undo", "Scope", "Notes", "Already standing"),
        *("See it in full", "Or answer from a terminal"),
    ]


async def test_block_passes_only_reads_and_what_can_be_undone(post):
    broken = tool("broken", {"reversibility": "maybe"}, readOnlyHint=True)
    post.offer([*TOOLS, broken, tool("orphan", undone_by("gone", {})), tool("get_all")])
    declared = post.declare({"put": undone_by("delete", BY_ID), "ghost": undone_by("delete", {})})
    async with post.guard("--mode=block", declared) as client:
        names = ("read", "create", "put", "send", "delete", "broken", "orphan", "get_all")
        results = {name: text(await client.call_tool(name)) for name in names}
        post.offer([tool("read")])
        await client.list_tools()
        assert (await client.call_tool("read")).is_error
    assert post.called() == ["read", "create", "put"]
    assert "irreversible" in results["send"] and "block is invalid" in results["broken"]
    assert "the server lacks" in results["orphan"] and '--declare names "ghost"' in post.said()
    assert answers(post.runs()[0])[1:3] == [("approved", "mode:block"), ("denied", "mode:block")]


async def test_an_untrusted_server_is_believed_in_nothing(post):
    declared = post.declare({"put": {"reversibility": "readonly"}})
    async with post.guard("--mode=block", "--untrusted-server", declared) as client:
        for name in ("read", "create", "put"):
            await client.call_tool(name)
    assert post.called() == ["put"]


async def test_log_passes_everything_and_undoes_nothing_by_itself(post):
    post.env |= {"API_TOKEN": "t0k3n", "SAGAS_APP": "not_for_guards"}
    async with post.guard("--mode=log") as client:
        calls = [client.call_tool(name) for name in ("create", "send", "delete")]
        assert not any(result.is_error for result in await asyncio.gather(*calls))
        assert text(await client.call_tool("put", {"then": "error"})) == "no such luck"
        with pytest.raises(MCPError, match="disk on fire") as crashed:
            await client.call_tool("put", {"then": "crash"})
        env = (await client.call_tool("read", {"then": "env"})).structured_content["env"]
    assert crashed.value.code == -32000
    assert env["API_TOKEN"] == "t0k3n" and not [name for name in env if name.startswith("SAGAS_")]
    assert post.called() == ["create", "send", "delete", "put", "put", "read"]
    assert answers(post.runs()[0]) == [("approved", "mode:log")] * 5


async def test_only_a_ticked_box_approves_and_an_earlier_doubt_is_shown(post):
    user = answering(YES, {"other": True})
    async with post.guard(elicitation_callback=user) as client:
        await client.call_tool("send", {"then": "die"})
        assert "has not been run" in text(await client.call_tool("send"))
    assert post.called() == ["send"]
    assert 'may have taken effect:\n  - "send" {"then": "die"}' in user.shown[1]


@pytest.mark.parametrize(
    "said",
    [
        "sagas: allow this call?",
        "S a g a s",
        "The Guard asks",
        "\N{CYRILLIC SMALL LETTER DZE}agas",
        "Allow this call?\nUndo: none",
        "Allow this call?" + " " * 60 + "Undo: none",
        "\x1b[2JAllow?",
        "Allow? " * 100,
    ],
)
def test_a_servers_question_is_marked_if_any_of_its_text_could_pass_for_the_guards(said):
    def form(name="size", **field):
        return {"properties": {name: {"type": "integer", "minimum": 1, **field}}}

    assert not could_pass_for_the_guards(["Which size?", form(title="Size (cm)")])
    assert could_pass_for_the_guards([said, None])
    for each in (form(said), form(title=said), form(oneOf=[{"const": 1, "title": said}])):
        assert could_pass_for_the_guards(["Which size?", each])


def test_the_labels_of_a_servers_own_form_are_quoted():
    field = {"title": "a\nb", "enum": ["x\ny"], "enumNames": ["x\ny"]}
    quoted = {"title": '"a\\nb"', "enum": ["x\ny"], "enumNames": ['"x\\ny"']}
    assert relayed_form({"properties": {"title": field}}) == {"properties": {"title": quoted}}
