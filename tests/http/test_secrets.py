import base64
import logging
import ssl
import subprocess
import threading
import traceback
from asyncio import run

import pytest

from sagas import Ctx, RetryPolicy, Unavailable
from tests.http.service import Service, answer

TOKEN = "s3cr3t/t0ken"


def test_headers_are_read_from_the_settings_at_each_call(site, service):
    def rotate(handler):
        site.app.conf.users_headers = {"Authorization": "Bearer new\n"}
        answer(200)(handler)

    step = site.step(headers="users_headers")
    site.app.conf.users_headers = {"Authorization": "Bearer old"}
    service.script("/do", rotate)
    site.run(step, then_fail=True)
    sent = [request.headers["Authorization"] for request in service.requests]
    assert sent == ["Bearer old", "Bearer new"]


async def fetched():
    return {"X-Token": TOKEN}


@pytest.mark.parametrize("source", [fetched, lambda: {"X-Token": TOKEN}])
def test_a_function_gives_the_headers_of_calls_and_probes(site, service, source):
    service.script("/do", answer(500, lands=True))
    site.run(site.step(headers=source, probe_url="/probe"))
    assert [request.headers["X-Token"] for request in service.requests] == [TOKEN, TOKEN]


def sealed():
    raise PermissionError(TOKEN)


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("absent", 'setting "absent" gave nothing'),
        (sealed, "raised PermissionError"),
        (lambda: TOKEN, "gave a str"),
        (lambda: {f"X: {TOKEN}": ""}, "name is not valid"),
        (lambda: {"X": f"{TOKEN}\r\nY: z"}, "value for X"),
        (lambda: {"X": f"{TOKEN}é"}, "value for X"),
        (lambda: {"X": None}, "value for X"),
        (lambda: {"Idempotency-Key": TOKEN}, "only the engine sets"),
    ],
)
def test_without_good_headers_nothing_is_sent_or_shown(site, service, source, why):
    step = site.step(headers=source)
    with pytest.raises(Unavailable, match=why) as caught:
        run(step(Ctx(), name="Ada"))
    assert TOKEN not in "".join(traceback.format_exception(caught.value))
    assert (caught.value.__context__, service.connections) == (None, 0)


def test_a_headers_function_that_hangs_leaves_no_doubt(site):
    over = threading.Event()
    try:
        report = site.run(site.step(headers=over.wait, timeout=4.5, retry=RetryPolicy(times=0)))
    finally:
        over.set()
    assert report.status == "compensated"
    assert "raised TimeoutError" in report.reason.text


@pytest.mark.parametrize("status", [401, 500])
def test_no_credential_is_recorded_or_logged_even_if_echoed(site, service, caplog, status):
    def echo(handler):
        said = [handler.path, *handler.headers.values(), TOKEN, TOKEN.replace("/", r"\/"), "p@ssw"]
        answer(status, f"denied: {' '.join(said[::-1])}".encode())(handler)

    caplog.set_level(logging.DEBUG)
    url = service.url.replace("//", "//r0b0t:p%40ssw@") + "/h00k?api_key=qu3ry"
    service.script("/h00k", echo)
    step = site.step(undo_url=url, undo={"idempotent": False}, headers="auth")
    site.app.conf.auth = {"X-Auth": f"Bearer {TOKEN}"}
    report = site.run(step, then_fail=True)
    basic = base64.b64encode(b"r0b0t:p@ssw").decode()
    assert service.requests[1].headers["Authorization"] == f"Basic {basic}"
    kept = site.told(report) + caplog.text + repr(step._definition.declaration)
    assert "denied" in kept
    secrets = ("s3cr3t", "t0ken", "r0b0t", "ssw", "h00k", "qu3ry", basic)
    assert [secret for secret in secrets if secret in kept] == []


def test_a_credential_that_the_service_quotes_in_part_is_masked(site, service):
    key = "mk_Zq81xLw0Rt55vNc2Hs7"
    service.script("/do", answer(403, f"the application has no key {key[:14]}***".encode()))
    headers = {"Authorization": f"Bearer {key}", "Accept": "application/json"}
    report = site.run(site.step(headers=lambda: headers))
    assert "the application has no key *" in report.reason.text
    assert "Zq81" not in site.told(report)


def test_proxies_netrc_and_cookies_play_no_part(site, service, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login ada password x")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    service.script("/do", answer(200, headers={"Set-Cookie": "a=b"}))
    with Service() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        site.run(site.step(), then_fail=True)
    assert (proxy.connections, service.paths) == (0, ["/do", "/undo"])
    assert not {"authorization", "cookie"} & {name.lower() for name in service.requests[1].headers}


def test_no_connection_is_kept_for_a_fork_to_inherit(site, service):
    leftovers, closed = [], threading.Event()

    def keep_alive(handler):
        answer(200, {}, {"Connection": "keep-alive"})(handler)
        leftovers.append(handler.rfile.read(1))
        closed.set()

    service.script("/do", keep_alive)
    site.run(site.step())
    assert closed.wait(60)
    assert leftovers == [b""]


def test_only_a_trusted_certificate_is_sent_a_request(site, tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    command += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with Service(tls) as secure:
        step = site.step(url=f"{secure.url}/do", retry=RetryPolicy(times=0))
        report = site.run(step)
        assert (report.status, secure.paths) == ("compensated", [])
        assert "CERTIFICATE_VERIFY_FAILED" in report.reason.text
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent"))
        assert "certificates can't be loaded" in site.run(step).reason.text
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert (site.run(step).status, secure.paths) == ("completed", ["/do"])
