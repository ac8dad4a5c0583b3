"""A reply that passes directly passes guarded."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sagas.guard.surrogates import hide, restore
from tests.guard.post import SAGAS, TOOLS, tool, undone_by

HALF = "cut \ud83d"
TEXTS = [HALF, "\ude00\ud83d", "😀", "\\ud83d", "\\\ud83d", "\ufdd0", "\ufdd0d83d", "\0\u2028"]
RESULTS = [
    {"content": [{"type": "text", "text": each} for each in TEXTS], "structuredContent": {HALF: 1}},
    {"content": [{"type": "text", "text": HALF}], "isError": True},
    {"structuredContent": {"big": 10**30, "none": None, "$secret": 1}},
    {"content": [{"type": "hologram", "size": 3}], "more": None, "_meta": {"a": None}},
    {"content": [{"type": "text", "text": "", "annotations": {"priority": 7}, "x": 1}]},
    {"content": [], "structuredContent": json.loads('{"a":' * 400 + "1" + "}" * 400)},
    {},
]


def test_odd_results_and_listings_arrive_as_they_were_sent(post):
    odd = tool(HALF) | {"description": HALF, "vendor": None}
    post.offer(offered := [*TOOLS, odd, {"name": "bare", "inputSchema": {}}])
    with post.by_hand(SAGAS, "guard", "--mode=log", *post.server) as request:
        assert request("tools/list")["result"] == {"tools": offered}
        for result in RESULTS:
            for name in ("read", HALF):
                arguments = {"then": "raw", "result": json.dumps(result)}
                assert request("tools/call", name=name, arguments=arguments)["result"] == result
    assert post.called() == ["read", HALF] * len(RESULTS)
    assert post.statuses() == ["completed"]
    assert len(post.runs()[0].report().standing) == len(RESULTS) - 1


def test_half_an_emoji_reaches_the_server_and_its_undo(post):
    mapping = {"given": "$.input.name", "made": "$.output.structuredContent.name"}
    post.offer([*TOOLS, tool("make", undone_by("delete", mapping))])
    with post.by_hand(SAGAS, "guard", "--mode=log", "--saga", *post.server) as request:
        request("tools/call", name="make", arguments={"then": "echo", "name": TEXTS})
        request("tools/call", name="send", arguments={"then": "error"})
    assert post.ledger()[-1]["arguments"] == {"given": TEXTS, "made": TEXTS}


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
def test_half_an_emoji_passes_over_http(post, kind):
    class Echo(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            about = {"capabilities": {}, "serverInfo": {"name": "echo", "version": "1"}}
            result = {
                "initialize": {"protocolVersion": "2025-11-25", **about},
                "tools/call": {"structuredContent": message.get("params", {}).get("arguments")},
            }.get(message["method"])
            self.send_response(200 if result else 400 if "id" in message else 202)
            self.send_header("Content-Type", kind)
            self.end_headers()
            if result:
                body = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
                self.wfile.write((body if "json" in kind else f"data: {body}\n\n").encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"--http=http://127.0.0.1:{server.server_port}/mcp"
        with post.by_hand(SAGAS, "guard", "--mode=log", url) as request:
            reply = request("tools/call", name="echo", arguments={"texts": TEXTS})
        server.shutdown()
    assert reply["result"] == {"structuredContent": {"texts": TEXTS}}


@pytest.mark.parametrize("text", TEXTS)
def test_hidden_text_is_valid_unicode_and_comes_back_the_same(text):
    forms = [
        json.dumps(text).encode(),
        json.dumps(text, ensure_ascii=False).encode("utf-8", "backslashreplace"),
    ]
    for form in forms:
        inside = json.dumps(json.loads(hide(form)), ensure_ascii=False).encode()
        assert json.loads(restore(inside)) == text
