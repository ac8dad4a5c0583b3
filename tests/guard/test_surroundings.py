"""Guards of one command or URL, whose servers may have different data."""

import pytest
from msgspec.structs import replace

from sagas.guard.registry import GuardRecord, responsible_guard
from sagas.guard.settings import ServerAddress
from sagas.guard.surroundings import Surroundings
from tests.guard.post import text

pytestmark = pytest.mark.anyio

STORES_NO_DIGESTS = """
from sagas.cli.main import main
from sagas.engine.engine import Engine

start = Engine.start
cut = lambda about: about.partition(b',"surroundings"')[0] + b"}"
Engine.start = lambda self, plan, about, **more: start(self, plan, cut(about), **more)
main()
"""


async def test_an_undo_waits_for_a_guard_whose_server_has_the_same_data(post):
    post.env |= {"DATA": "work.jsonl", "TERM_SESSION_ID": "1", "LAUNCH": "1"}
    async with post.guard("--mode=log") as client:
        await client.call_tool("create")
    (run,) = post.runs()
    post.env["DATA"] = "home.jsonl"
    async with post.guard("--may-differ=LAUNCH") as client:
        await client.call_tool("read")
        assert "with the same DATA is running" in post.sagas("undo", run.key, "--all")
    post.env |= {"DATA": "work.jsonl", "TERM_SESSION_ID": "2", "LAUNCH": "2"}
    async with post.guard() as client:
        await client.call_tool("read")
    assert "start it with --may-differ LAUNCH." in post.said()
    async with post.guard("--may-differ=LAUNCH") as client:
        await client.call_tool("read")
    assert post.called() == ["create", "read", "read", "delete", "read"]
    assert "work.jsonl" not in post.sagas("export", run.key)


async def test_an_approval_does_not_cover_other_data(post):
    async with post.guard() as client:
        post.decide("approve", await client.call_tool("create"))
    post.env["DATA"] = "home.jsonl"
    async with post.guard() as client:
        assert "needs the user's approval" in text(await client.call_tool("create"))
    assert post.called() == []


async def test_a_session_with_no_digests_is_undone_only_by_a_guard_that_is_given_its_key(post):
    async with post.guard("--mode=log", code=STORES_NO_DIGESTS) as client:
        await client.call_tool("create")
    (run,) = post.runs()
    assert f"with --may-differ {run.key} is running" in post.sagas("undo", run.key, "--all")
    async with post.guard("--may-differ=LAUNCH,guard-other-1") as client:
        await client.call_tool("read")
    assert "an earlier release stored it" in post.said()
    assert f"start it with --may-differ {run.key}." in post.said()
    async with post.guard(f"--may-differ={run.key}") as client:
        await client.call_tool("read")
    assert post.called() == ["create", "read", "delete", "read"]
    assert run.summary().status == "compensated"


def test_a_session_with_no_digests_stays_with_its_own_guard():
    own, other = (GuardRecord(name, "host", 1, "", 0) for name in ("guard-b", "guard-a"))
    anyone = replace(other, surroundings=Surroundings(may_differ=("guard-*",)))

    def chosen(*running, **about):
        return responsible_guard([*running], "guard-b-1", set(), about)

    assert (chosen(other), chosen(anyone), chosen(anyone, own)) == (None, anyone, own)
    assert chosen(anyone, surroundings={"DATA": "1"}) is None


def test_the_headers_of_a_url_count_and_the_environment_does_not(monkeypatch):
    def of(**headers):
        return Surroundings.of(ServerAddress(url="http://localhost/mcp", headers=headers), ())

    about = {"surroundings": dict(of(Tenant="a").digests)}
    monkeypatch.setenv("DATA", "other")
    assert of(tenant="a").differences("key", about) == []
    assert of(Tenant="b").differences("key", about) == of().differences("key", about) == ["tenant"]
