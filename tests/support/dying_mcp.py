"""An MCP server over HTTP that takes a call, and goes away without answering it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# In each, the newest request that the client made was turned away, but not the call.
WAYS = ["refuses to resume", "turns away a pong"]
_ANSWERS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "dying", "version": "1"},
    },
    "tools/list": {
        "tools": [
            {
                "name": "send",
                "inputSchema": {"type": "object"},
                "_meta": {"dev.chronomcp/compensate": {"reversibility": "irreversible"}},
            }
        ]
    },
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method = message.get("method")
        if method == "tools/call":
            self.server.ledger.append(message["params"]["name"])
            self.die()
        elif method in _ANSWERS:
            reply = {"jsonrpc": "2.0", "id": message["id"], "result": _ANSWERS[method]}
            self.begin(200, "application/json", json.dumps(reply))
        elif method:
            self.begin(400 if "id" in message else 202)
        else:
            self.begin(429)
            self.wfile.flush()
            # The client hangs up only once it has seen the status.
            self.rfile.read()
            self.server.ponged.set()

    def die(self):
        if self.server.way == "refuses to resume":
            self.begin(200, "text/event-stream", "id: 1\nretry: 1\ndata:\n\n")
            self.server.shutdown()
            self.server.socket.close()
        else:
            ping = json.dumps({"jsonrpc": "2.0", "id": "p", "method": "ping"})
            self.begin(200, "text/event-stream", f"data: {ping}\n\n")
            self.server.ponged.wait(60)

    def begin(self, status, content_type=None, body=""):
        self.send_response(status)
        self.send_header(*(("Content-Type", content_type) if body else ("Content-Length", "0")))
        self.end_headers()
        self.wfile.write(body.encode())


@contextmanager
def dying_server(way):
    """Yields its URL, and its ledger of the tools that were called."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.way, server.ledger, server.ponged = way, [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/mcp", server.ledger
        finally:
            server.shutdown()
