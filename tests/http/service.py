"""A real HTTP server on loopback. It follows a script, and keeps a ledger of what it applied."""

import json
import threading
from collections import defaultdict
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from typing import NamedTuple


class Request(NamedTuple):
    path: str
    headers: Message
    body: object
    at: float

    @property
    def key(self):
        return self.headers["Idempotency-Key"]


def answer(status, body=b"", headers=None, *, lands=False, length=None):
    """A `length` beyond the body's makes a cut reply."""
    content = body if isinstance(body, bytes) else json.dumps(body).encode()

    def act(handler):
        if lands:
            handler.land()
        handler.send_response_only(status)
        for name, value in {"Content-Length": length or len(content), **(headers or {})}.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(content)

    return act


def hang_up(*, lands):
    return lambda handler: lands and handler.land()


def endless(start, piece=b" ", pause=0.05):
    """Writes until the client goes away."""

    def act(handler):
        handler.wfile.write(start)
        while not handler.server.closing.wait(pause):
            handler.wfile.write(piece)

    return act


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        service = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        self.seen = Request(self.path, self.headers, body, service.clock())
        service.requests.append(self.seen)
        script = service.scripts[self.path.partition("?")[0]]
        with suppress(OSError):
            (script.pop(0) if script else Handler.behave)(self)
        self.close_connection = True

    do_GET = do_POST

    def behave(self):
        if self.path != "/probe":
            answer(200, {"id": "u1"}, lands=True)(self)
        elif self.seen.body["key"] in self.server.applied:
            answer(200, {"landed": True, "output": {"id": "u1"}})(self)
        else:
            answer(200, {"landed": False})(self)

    def land(self):
        self.server.applied.setdefault(self.seen.key, self.path)

    def log_message(self, *_):
        pass


class Service(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.applied, self.scripts = [], {}, defaultdict(list)
        self.clock, self.closing, self.connections = lambda: 0, threading.Event(), 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def verify_request(self, *_):
        self.connections += 1
        return True

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()

    @property
    def ledger(self):
        return list(self.applied.values())

    @property
    def paths(self):
        return [request.path for request in self.requests]

    def script(self, path, *acts):
        self.scripts[path] = list(acts)

    def to(self, path):
        return [request for request in self.requests if request.path == path]

    def waits(self, path):
        times = [request.at for request in self.to(path)]
        return [later - earlier for earlier, later in pairwise(times)]
