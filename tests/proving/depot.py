"""A provider that holds parcels, over HTTP. It honours a key only if it is sent one."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl

import requests
from urllib3 import Retry


class Depot(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.parcels, self.replies, self.ids, self.lock = {}, {}, count(1), threading.Lock()

    def handle_error(self, request, client_address):
        """A client that hangs up is what these tests are about."""

    def held(self):
        return {number: parcel["item"] for number, parcel in list(self.parcels.items())}

    def answer(self, method, path, query):
        if method == "GET":
            wanted = query.items()
            return 200, [number for number, p in self.parcels.items() if wanted <= p.items()]
        if method == "DELETE":
            found = self.parcels.pop(path.rpartition("/")[2], None)
            return (200 if found else 404), None
        if query["item"] == "gas":
            return 422, None
        self.parcels[number := f"p{next(self.ids)}"] = query
        return 200, number


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        depot, key = self.server, self.headers.get("Idempotency-Key")
        path, _, query = self.path.partition("?")
        with depot.lock:
            reply = depot.replies.get(key) or depot.answer(
                self.command, path, dict(parse_qsl(query))
            )
            if key:
                depot.replies[key] = reply
        body = json.dumps(reply[1]).encode()
        self.send_response(reply[0])
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


@contextmanager
def open_depot(tls=None):
    with Depot(tls) as depot:
        threading.Thread(target=depot.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield depot
        finally:
            depot.shutdown()


class Client:
    """Over real `requests`, whose urllib3 retries by itself if it is told to."""

    def __init__(self, url, retries=0, timeout=60):
        self.url, self.timeout, self.session = url, timeout, requests.Session()
        self.session.trust_env = False
        if retries:
            again = Retry(total=retries, allowed_methods=None)
            self.session.mount(url, requests.adapters.HTTPAdapter(max_retries=again))

    def send(self, method, path="", key=None, **query):
        headers = {"Idempotency-Key": key} if key else {}
        url = f"{self.url}/parcels{path}"
        reply = self.session.request(
            method, url, params=query, headers=headers, timeout=self.timeout
        )
        reply.raise_for_status()
        return reply.json()

    def store(self, item, key=None, **labels):
        return self.send("POST", key=key, item=item, **labels)

    def remove(self, number, key=None):
        self.send("DELETE", f"/{number}", key)

    def find(self, **labels):
        return self.send("GET", **labels)
