import socket
import ssl
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import httpx
import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sagas import InvalidInput
from sagas.testing import Proxy
from tests.api.processes import eventually
from tests.proving.depot import Client, open_depot
from tests.proving.steps import declare, fresh, is_refused, prove, verdicts
from tests.support.ports import free_port


def test_it_passes_traffic_and_keeps_the_requests(depot, proxy, client):
    assert client.store("kettle") == "p1"
    assert client.find() == ["p1"]
    lines = [request.split(b"\r\n")[0] for request in proxy.requests]
    assert lines == [b"POST /parcels?item=kettle HTTP/1.1", b"GET /parcels HTTP/1.1"]
    assert (proxy.host, proxy.url) == ("127.0.0.1", f"http://127.0.0.1:{proxy.port}")


@pytest.mark.parametrize("times", [1, 2])
def test_a_dropped_reply_follows_its_effect(depot, proxy, client, times):
    proxy.drop_reply(to="item=mug", times=times)
    client.store("kettle")
    for _ in range(times):
        with pytest.raises(requests.ConnectionError):
            client.store("mug")
    client.store("mug")
    assert list(depot.held().values()) == ["kettle", *["mug"] * (times + 1)]


def test_every_reply_can_be_dropped(depot, proxy):
    proxy.drop_reply(times=None)
    with pytest.raises(requests.ConnectionError):
        Client(proxy.url, retries=3).store("mug")
    assert len(depot.parcels) == len(proxy.requests) == 4


def test_a_condition_may_ask_through_the_proxy(depot, proxy, client):
    proxy.drop_reply(when=lambda: len(Client(proxy.url).find()) == 2)
    client.store("kettle")
    with pytest.raises(requests.ConnectionError):
        client.store("mug")
    assert client.find() == ["p1", "p2"]


def test_an_error_in_a_condition_fails_the_test(depot):
    with pytest.raises(ZeroDivisionError), Proxy(depot.url) as proxy:
        proxy.drop_reply(when=lambda: 1 / 0)
        with pytest.raises(requests.ConnectionError):
            Client(proxy.url).find()


def test_the_reply_that_is_dropped_is_the_one_after_100_continue(depot, proxy):
    proxy.drop_reply(to=b"POST")
    head = b"POST /parcels?item=mug HTTP/1.1\r\nContent-Length: 4\r\nExpect: 100-continue\r\n\r\n"
    with socket.create_connection((proxy.host, proxy.port)) as link:
        link.sendall(head)
        assert link.recv(100).startswith(b"HTTP/1.1 100")
        link.sendall(b"body")
        assert link.recv(100) == b""
    assert (depot.held(), proxy.requests) == ({"p1": "mug"}, [head + b"body"])


def test_a_delayed_request_lands_after_its_client_has_given_up(depot, proxy):
    proxy.delay_request(timedelta(seconds=1), to="item=mug")
    with pytest.raises(httpx.ReadTimeout):
        timeout = httpx.Timeout(30, read=0.01)
        httpx.post(f"{proxy.url}/parcels?item=mug", content="x", timeout=timeout, trust_env=False)
    eventually(lambda: depot.held() == {"p1": "mug"})


def test_a_delayed_request_holds_up_no_other(depot, proxy, client):
    proxy.delay_request(3600, to="item=mug")
    with socket.create_connection((proxy.host, proxy.port)) as link:
        link.sendall(b"POST /parcels?item=mug HTTP/1.1\r\n\r\n")
        eventually(lambda: proxy._orders.given[0].struck)
        assert client.store("kettle") == "p1"


def test_connections_are_really_refused_and_then_taken_again(depot, proxy, client):
    with socket.create_connection((proxy.host, proxy.port)) as open_already:
        client.find()
        with proxy.refuse():
            assert open_already.recv(1) == b""
            with proxy.refuse(), pytest.raises(ConnectionRefusedError):
                socket.create_connection((proxy.host, proxy.port))
            with pytest.raises(requests.ConnectionError) as caught:
                Client(proxy.url).store("mug")
    assert is_refused(caught.value)
    assert Client(proxy.url).store("kettle") == "p1"


def test_an_order_that_was_never_carried_out_fails_the_test(depot):
    said = r"drop_reply\(to='PUT'\) never happened. Requests that passed the proxy: 1"
    with pytest.raises(AssertionError, match=said), Proxy(depot.url) as proxy:
        proxy.drop_reply(to="PUT")
        Client(proxy.url).find()


def test_closing_ends_its_threads_and_frees_its_port(depot):
    before = set(threading.enumerate())
    proxy = Proxy(depot.url)
    client = Client(proxy.url)
    client.find()
    proxy.close()
    eventually(lambda: set(threading.enumerate()) <= before)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((proxy.host, proxy.port))


def test_a_server_may_speak_first():
    with socket.create_server(("127.0.0.1", 0)) as server:
        target = f"127.0.0.1:{server.getsockname()[1]}"
        with Proxy(target) as proxy, socket.create_connection((proxy.host, proxy.port)) as link:
            proxy.drop_reply()
            assert proxy.url == f"127.0.0.1:{proxy.port}"
            with server.accept()[0] as served:
                served.sendall(b"220 hello\r\n")
                assert link.recv(100) == b"220 hello\r\n"
                link.sendall(b"NOOP\r\n")
                assert served.recv(100) == b"NOOP\r\n"
                served.sendall(b"250 ok\r\n")
                assert link.recv(100) == b""


def test_a_url_keeps_all_but_its_address():
    with Proxy("postgresql+psycopg://ada:p%40ss@127.0.0.1/shop?sslmode=disable") as proxy:
        address = f"127.0.0.1:{proxy.port}"
        assert proxy.url == f"postgresql+psycopg://ada:p%40ss@{address}/shop?sslmode=disable"


@pytest.mark.parametrize(
    "target", ["127.0.0.1", "amqp://a:hunter2@127.0.0.1", "http://", "x:y", 25]
)
def test_a_target_needs_a_host_and_a_port(target):
    with pytest.raises(InvalidInput, match="Proxy takes a URL") as caught:
        Proxy(target)
    assert "hunter2" not in str(caught.value)


def test_a_wrong_order_is_refused(proxy):
    for wrong in (
        lambda: proxy.drop_reply(2),
        lambda: proxy.drop_reply(times=0),
        lambda: proxy.drop_reply(when=True),
        lambda: proxy.delay_request(-1),
        lambda: proxy.delay_request(None),
    ):
        with pytest.raises(InvalidInput):
            wrong()


@pytest.fixture
def secure(tmp_path):
    """A depot behind TLS, and the certificate that vouches for it."""
    key, now, day = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), timedelta(days=1)
    name, pem = x509.Name.from_rfc4514_string("CN=depot"), serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    signed = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (path := tmp_path / "depot.pem").write_bytes(signed.public_bytes(pem) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    with open_depot(context) as depot:
        yield depot, str(path)


def tunnelled(url, proxy, certificate, retries=0):
    client = Client(url, retries)
    client.session.proxies, client.session.verify = {"https": proxy.http_proxy}, certificate
    return client


def test_an_https_provider_is_proved_through_a_tunnel(secure):
    depot, certificate = secure
    with Proxy(depot.url) as proxy:
        given = {"args": fresh, "observe": depot.held, "proxy": proxy}
        step = declare(tunnelled(depot.url, proxy, certificate), idempotent=True, probe=True)
        proof = prove(step, **given)
        assert verdicts(proof, "held") >= {"idempotent", "probe", "retries", "errors"}
        assert proof.ok
        eager = tunnelled(depot.url, proxy, certificate, retries=2)
        step = declare(eager, do=lambda ctx, item: eager.store(item, ref=ctx.key))
        assert verdicts(prove(step, **given), "broken") == {"retries"}
        assert not any(b"kettle" in request for request in proxy.requests)


def test_it_tunnels_to_nothing_but_its_target(secure):
    depot, certificate = secure
    with Proxy(f"127.0.0.1:{free_port()}") as nowhere, open_depot() as other:
        for proxy in (nowhere, Proxy(other.url)):
            with closing(proxy), pytest.raises(requests.ConnectionError):
                tunnelled(depot.url, proxy, certificate).store("mug")
    assert depot.parcels == other.parcels == {}
