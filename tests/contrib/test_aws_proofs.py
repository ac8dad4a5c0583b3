import multiprocessing
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sagas import Ctx, Unavailable
from sagas.contrib.aws import S3Steps, SnsSteps, SqsSteps
from sagas.testing import Proxy, prove
from tests.contrib.aws_server import AwsServer, client_at


@pytest.fixture(scope="module")
def server():
    with AwsServer() as running:
        yield running


@pytest.fixture
def proxy(server):
    with Proxy(server.url) as running:
        yield running


def client(proxy, service, patience):
    return client_at(proxy.url, service, read_timeout=3 if patience is None else 60)


def untested(proof, patience):
    assert proof.ok, proof
    claims = {claim for claim, found in proof.findings.items() if found.verdict != "held"}
    return claims - ({"timeouts", "undo.timeouts"} if patience == 0 else set())


@pytest.mark.parametrize(
    ("name", "kind"),
    [("put", "new"), ("put", "versioned"), ("delete", "plain")],
)
def test_the_s3_steps_are_proved(server, proxy, patience, name, kind):
    bucket = server.bucket("Enabled" if kind == "versioned" else None)
    steps = S3Steps(client(proxy, "s3", patience))

    def args():
        key = secrets.token_hex(4)
        if kind != "new":
            server.s3.put_object(Bucket=bucket, Key=key, Body=b"old", Metadata={"by": "ada"})
        return {"bucket": bucket, "key": key} | ({"body": "new"} if name == "put" else {})

    def observe(key):
        try:
            found = server.s3.get_object(Bucket=bucket, Key=key)
        except server.s3.exceptions.NoSuchKey:
            return None
        return found["Body"].read(), found["Metadata"]

    proof = prove(
        getattr(steps, name),
        args=args,
        observe=observe,
        rejected=lambda: args() | {"bucket": "no-such-bucket"},
        proxy=proxy,
        patience=patience,
    )
    assert untested(proof, patience) <= {"key_ttl", "settle"}


@pytest.mark.parametrize("name", ["send", "send_fifo", "publish", "publish_fifo"])
def test_the_message_steps_are_proved(server, proxy, patience, name):
    fifo, to_queue = name.endswith("fifo"), name.startswith("send")
    steps, service, field = (SqsSteps, "sqs", "url") if to_queue else (SnsSteps, "sns", "topic")
    target, url = [server.queue(fifo)] * 2 if to_queue else server.topic(fifo)
    args = {field: target, "body": "hello"} | ({"group": "g"} if fifo else {})
    proof = prove(
        getattr(steps(client(proxy, service, patience), approval="never"), name),
        args=lambda: args,
        observe=lambda: server.waiting(url),
        rejected=lambda: args | {field: target.replace(".fifo", "") + "x" + ".fifo" * fifo},
        proxy=proxy,
        patience=patience,
    )
    assert untested(proof, patience) <= {"key_ttl", "settle"}
    assert ("idempotent" in proof.findings) == fifo


def test_a_refused_connection_leaves_no_doubt(server, proxy):
    steps = SqsSteps(client_at(proxy.url, "sqs"), approval="never")
    with proxy.refuse(), pytest.raises(Unavailable):
        steps.send(Ctx(), server.queue(), "hello")


def test_a_forked_process_does_not_use_its_parents_connection():
    peers = []

    # moto closes each connection after one request.
    class KeepsAlive(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            peers.append(self.client_address)
            self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 17\r\n\r\n{"MessageId":"1"}')

    with ThreadingHTTPServer(("127.0.0.1", 0), KeepsAlive) as http:
        threading.Thread(target=http.serve_forever, args=[0.02]).start()
        try:
            steps = SqsSteps(client_at(f"http://127.0.0.1:{http.server_port}", "sqs"))
            steps.send(Ctx(), "q", "before")
            fork = multiprocessing.get_context("fork")
            child = fork.Process(target=steps.send, args=[Ctx(), "q", "in the child"])
            child.start()
            child.join()
            steps.send(Ctx(), "q", "after")
        finally:
            http.shutdown()
    assert peers[0] == peers[2] != peers[1]
