"""All that is not a tool call, between a client and a server of either protocol; and HTTP."""

import subprocess
import sys
import threading
from contextlib import AsyncExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.guard.post import HERE, NEW, OLD, answering, text, until
from tests.support.dying_mcp import WAYS, dying_server

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning"),
]


@pytest.mark.parametrize("server", ["old", "new"])
@pytest.mark.parametrize("protocol", [OLD, NEW])
async def test_listings_resources_prompts_and_notifications_pass(post, protocol, server):
    heard, user = set(), answering({"colour": "red"})

    async def hear(message):
        heard.add(message.method.removeprefix("notifications/"))

    async def progress(done, total, message):
        heard.add(message)

    command = ["--", sys.executable, str(HERE / "rich_server.py"), server]
    options = {"message_handler": hear, "elicitation_callback": user, "log_level": "info"}
    async with AsyncExitStack() as stack:
        guard = post.guard("--mode=log", server=command, protocol=protocol, **options)
        client = await stack.enter_async_context(guard)
        assert (client.server_info.name, client.instructions) == ("rich", "Stir well.")
        first = await client.list_tools()
        tools = first.tools + (await client.list_tools(cursor=first.next_cursor)).tools
        assert {each.name: each.meta for each in tools} == {
            name: {"x/y": [1, None]} for name in ("stir", "ask")
        }
        assert (await client.list_resources()).resources[0].name == "a"
        assert (await client.read_resource("note://a")).contents[0].text == "hello"
        assert (await client.list_prompts()).prompts[0].name == "greet"
        assert (await client.get_prompt("greet")).messages[0].content.text == "hi"

        if protocol == OLD:
            await client.subscribe_resource("note://a")
        else:
            changes = client.listen(tools_list_changed=True, resource_subscriptions=["note://a"])
            await stack.enter_async_context(changes)
        stirred = await client.call_tool("stir", progress_callback=progress, meta={"x/trace": "7"})
        assert text(stirred) == "7"
        await until(lambda: heard >= {"half", "message", "tools/list_changed", "resources/updated"})

        assert text(await client.call_tool("ask")) == "red"
    assert user.shown == ['The server asks: "sagas guard: allow?"']


@pytest.fixture
def gateway(post):
    """A proxy before the directory's server. It wants a token, and loses replies on request."""
    command = [sys.executable, "-m", "saga_catalogue.mcp_server", "--http=0"]
    command.append(f"--ledger={post.ledger_file}")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["Authorization"] != "Bearer t0k3n":
                return self.send_error(401)
            if proxy.old and b"server/discover" in body:
                return self.send_error(400)
            if b"turn it away" in body:
                return self.send_error(proxy.refuses_with)
            headers = {k: v for k, v in self.headers.items() if k.lower() != "host"}
            reply = direct.post(url, content=body, headers=headers)
            if b"lose the reply" in body:
                self.send_response(proxy.loses_with)
                self.send_header("Location", "/done")
                return self.end_headers()
            self.send_response(reply.status_code)
            for name in {"content-type", "mcp-session-id"} & reply.headers.keys():
                self.send_header(name, reply.headers[name])
            self.end_headers()
            return self.wfile.write(reply.content)

    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        httpx.Client(trust_env=False, timeout=60) as direct,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy,
    ):
        url = server.stdout.readline().strip()
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        yield proxy
        proxy.shutdown()
        server.kill()


@pytest.mark.parametrize(("protocol", "status"), [(OLD, 502), (OLD, 303), (NEW, 404)])
async def test_a_server_over_http_is_unwound_and_a_gateways_error_is_unknown(
    post, gateway, protocol, status
):
    gateway.old, gateway.loses_with = protocol == OLD, status
    server = [f"--http=http://127.0.0.1:{gateway.server_port}/mcp?key=t0k3n"]
    server += ["--header=Authorization: Bearer t0k3n", "--fails-cleanly=create_user"]
    async with post.guard("--mode=log", "--saga", server=server, protocol=protocol) as client:
        await client.call_tool("create_user", {"name": "Ada"})
        failed = await client.call_tool("create_user", {"name": "Bob", "fail": "error"})
        lost = await client.call_tool("send_email", {"to": "ada", "body": "lose the reply"})
    assert "out of order" in text(failed) and "Nothing stands" in text(failed)
    assert "is unknown" in text(lost)
    assert post.called() == ["create_user", "delete_user", "send_email"]
    assert post.statuses() == ["compensated", "needs_human"]
    assert "t0k3n" not in post.sagas("history", post.runs()[0].id, "--json") + post.said()


@pytest.mark.parametrize("way", WAYS)
async def test_a_call_that_was_taken_is_unknown_whatever_is_turned_away_after_it(post, way):
    with dying_server(way) as (url, ledger):
        async with post.guard("--mode=log", "--saga", server=[f"--http={url}"]) as client:
            lost = await client.call_tool("send")
    assert (ledger, post.statuses()) == (["send"], ["needs_human"])
    assert "is unknown" in text(lost)


@pytest.mark.parametrize("status", [401, 429])
async def test_a_call_that_was_turned_away_has_failed_and_is_not_unknown(post, gateway, status):
    gateway.old, gateway.refuses_with = False, status
    server = [f"--http=http://127.0.0.1:{gateway.server_port}/mcp"]
    server.append("--header=Authorization: Bearer t0k3n")
    async with post.guard("--mode=log", "--saga", server=server) as client:
        await client.call_tool("create_user", {"name": "Ada"})
        refused = await client.call_tool("send_email", {"to": "ada", "body": "turn it away"})
    assert refused.is_error and f"HTTP {status}" in text(refused)
    assert (post.called(), post.statuses()) == (["create_user", "delete_user"], ["compensated"])
