"""A web handler drives a session, and every request reaches it twice."""

import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.shop.actions import BACK, SESSION

MESSAGES = [
    ("add", {"sku": "kettle", "qty": 1}),
    ("hold", {"sku": "kettle", "qty": 1}),
    ("add", {"sku": "filter", "qty": 1}),
    ("charge", {"amount": 120}),
    ("confirm", {"to": "ada@example.com"}),
    ("undo", {"last": 3}),
]


class Chat(BaseHTTPRequestHandler):
    """POST /CHAT/MESSAGE/VERB. It keeps nothing between requests."""

    def do_POST(self):
        shop = self.server.shop
        chat, message, verb = self.path.strip("/").split("/")
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.together.wait(timeout=60)
        session = shop.engine.session(chat, timeout=60)
        if verb == "undo":
            reply = session.undo(last=body["last"], key=message).statement
        else:
            step = shop.steps.confirm if verb == "confirm" else getattr(shop.checkout, verb)
            reply = session.do(step.named(message), order=chat, **body).id
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site(cluster):
    with ThreadingHTTPServer(("127.0.0.1", 0), Chat) as server:
        server.shop = cluster.shop
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.mark.parametrize("at_once", [1, 2], ids=["one after the other", "at the same moment"])
def test_each_request_sent_twice_gives_one_charge_and_one_undo(cluster, site, at_once):
    site.together = threading.Barrier(at_once)
    chat = uuid.uuid4().hex
    url = f"http://127.0.0.1:{site.server_port}/{chat}"
    with (
        httpx.Client(base_url=url, timeout=90, trust_env=False, verify=False) as client,
        ThreadPoolExecutor(at_once) as pool,
    ):
        for number, (verb, body) in enumerate(MESSAGES, 1):
            sent = [pool.submit(client.post, f"/msg-{number}/{verb}", json=body) for _ in range(2)]
            first, second = (each.result().raise_for_status().json() for each in sent)
            assert first == second

    records = cluster.shop.providers.ledger(chat)
    assert [effect.action for effect in records.effects] == [*SESSION, *BACK[:3]]
    assert len(records.calls) == len(records.effects)
    run = cluster.shop.engine.find(key=chat)
    assert [event.type for event in run.journal()].count("undo_requested") == 1
    assert (run.report().standing, run.verify()) == (["msg-1", "msg-2"], [])
