"""A client's limits reach the server, or the server gets no work."""

import json
import sys

import pytest
from mcp import types
from mcp.shared.exceptions import MCPError

from tests.guard.post import HERE, NEW, OLD, text, until
from tests.guard.test_bad_input import start
from tests.guard.test_filesystem import SERVER

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:The roots capability")]


class Giving:
    def __init__(self, uri):
        self.uri = uri

    async def __call__(self, context):
        if self.uri is None:
            return types.ErrorData(code=types.INTERNAL_ERROR, message="no folder is open")
        return types.ListRootsResult(roots=[types.Root(uri=self.uri)])


async def roots_of(client):
    return (await client.call_tool("read", {"then": "limits"})).structured_content.get("roots")


@pytest.mark.parametrize("protocol", [OLD, NEW])
async def test_the_filesystem_server_keeps_to_the_roots_from_the_first_call(post, protocol):
    files = post.folder / "files"
    for name in "ab":
        (files / name).mkdir(parents=True)
    giving, server = Giving((files / "a").as_uri()), [str(SERVER), str(files)]
    options = {"server": server, "protocol": protocol, "list_roots_callback": giving}
    async with post.guard("--mode=log", **options) as client:

        async def write(name):
            for folder in "ba":
                path = str(files / folder / name)
                await client.call_tool("write_file", {"path": path, "content": ""})

        await write("first")
        giving.uri = (files / "b").as_uri()
        await client.send_roots_list_changed()
        await write("second")
    assert sorted(str(each.relative_to(files)) for each in files.glob("*/*")) == [
        *("a/first", "b/second")
    ]


@pytest.mark.parametrize(("asks", "servers"), [("always", 2), ("once", 3)])
async def test_roots_outlast_the_server_and_follow_a_change(post, asks, servers):
    post.env["ROOTS"], giving = asks, Giving("file:///a")
    async with post.guard("--mode=log", list_roots_callback=giving) as client:
        assert await roots_of(client) == ["file:///a"]
        await client.call_tool("read", {"then": "die"})
        assert await roots_of(client) == ["file:///a"]
        giving.uri = "file:///b"
        await client.send_roots_list_changed()
        assert await roots_of(client) == ["file:///b"]
    assert len({entry["pid"] for entry in post.ledger()}) == servers


async def test_nothing_is_served_until_the_client_gives_its_roots(post):
    post.env["ROOTS"], giving = "always", Giving(None)
    async with post.guard("--mode=log", list_roots_callback=giving) as client:
        refused = await client.call_tool("send")
        assert refused.is_error and "no folder is open" in text(refused)
        with pytest.raises(MCPError, match="did not give its roots"):
            await client.list_resources()
        assert post.called() == []
        giving.uri = "file:///a"
        assert await roots_of(client) == ["file:///a"]


async def test_a_server_with_no_use_for_roots_is_served_and_left_running(post):
    async with post.guard(list_roots_callback=Giving("file:///a")) as client:
        assert await roots_of(client) is None
        await client.send_roots_list_changed()
        assert await roots_of(client) is None
    assert len({entry["pid"] for entry in post.ledger()}) == 1


async def test_a_client_that_cant_fall_back_on_the_servers_protocol_is_refused(post):
    async with post.guard(protocol="2026-07-28", list_roots_callback=Giving("file:///a")) as client:
        with pytest.raises(MCPError, match="does not serve without them"):
            await client.call_tool("read")
    assert post.called() == []


@pytest.mark.parametrize("protocol", [OLD, NEW])
async def test_a_newer_server_is_given_the_roots_of_the_moment(post, protocol):
    server, giving = [sys.executable, str(HERE / "rich_server.py"), "new"], Giving(None)
    options = {"server": server, "protocol": protocol, "list_roots_callback": giving}
    async with post.guard("--mode=log", **options) as client:
        for giving.uri in ("file:///a", "file:///b"):
            assert text(await client.call_tool("roots")) == giving.uri


async def test_a_client_that_is_slow_to_speak_still_sets_its_limits(post):
    post.env["ROOTS"] = "once"
    hello = {"protocolVersion": "2025-11-25", "capabilities": {"roots": {}, "elicitation": {}}}
    hello["clientInfo"] = {"name": "by hand", "version": "1"}
    with start(post, *post.server) as guard:

        def say(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=guard.stdin, flush=True)

        # A guard joins its store once it has started the server.
        await until(lambda: post.redis.command("KEYS", f"*{post.namespace}*guard*"))
        say(id=1, method="initialize", params=hello)
        guard.stdout.readline()
        say(method="notifications/initialized")
        say(id=2, method="tools/call", params={"name": "read", "arguments": {"then": "limits"}})
        question = json.loads(guard.stdout.readline())
        say(id=question["id"], result={"roots": [{"uri": "file:///a"}]})
        seen = json.loads(guard.stdout.readline())["result"]["structuredContent"]
        guard.communicate()
    assert seen["roots"] == ["file:///a"] and "elicitation" in seen["able"]
