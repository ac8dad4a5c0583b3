"""`--allow`, `--ask` and `--deny`, and which tools are listed."""

import pytest

from sagas.core.enums import Kind
from sagas.guard.rules import Rules
from tests.guard.post import TOOLS, text, tool

pytestmark = pytest.mark.anyio


async def test_patterns_overrule_the_mode_and_a_refused_tool_is_not_listed(post):
    task = tool("research", readOnlyHint=True) | {"execution": {"taskSupport": "required"}}
    post.offer(
        [*TOOLS, task, tool("read_secret", readOnlyHint=True), tool("read_mail", readOnlyHint=True)]
    )
    flags = ("--mode=block", "--allow=p?t, read*", "--ask=*_mail", "--deny=*_secret", "--deny=sned")
    async with post.guard(*flags, "--tools", "--deny=sagas_undo") as client:
        listed = [each.name for each in (await client.list_tools()).tools]
        said = {
            name: await client.call_tool(name)
            for name in ("put", "read_secret", "read_mail", "send", "read")
        }
        assert post.called() == ["put", "read"]
        post.decide("approve", said["read_mail"], "--by", "grace")
        assert not (await client.call_tool("read_mail")).is_error
        assert "--deny" in text(await client.call_tool("sagas_undo", {"to": "start"}))
    assert listed == ["create", "read", "put", "read_mail", "sagas_changes", "sagas_checkpoint"]
    assert 'matches --deny "*_secret"' in text(said["read_secret"])
    assert post.called() == ["put", "read", "read_mail"]
    answers = [e.data["by"] for e in post.runs()[0].journal() if e.type in ("approved", "denied")]
    assert answers == ["rule:allow", "rule:deny", "mode:block", "grace", "rule:deny"]
    assert post.said().count("matches none") == 1 and '--deny "sned" matches none' in post.said()


@pytest.mark.parametrize(
    ("name", "action"), [("abc", "deny"), ("ab", "ask"), ("a", "allow"), ("A", "ask")]
)
def test_the_strictest_pattern_wins(name, action):
    rules = Rules("gate", allow=("a*",), ask=("ab*",), deny=("abc*",))
    assert rules.verdict(name, Kind.UNDECLARED).action == action


def test_an_empty_pattern_is_refused(post):
    assert "expected tool names" in post.sagas("guard", "--deny=", "true", status=2)
