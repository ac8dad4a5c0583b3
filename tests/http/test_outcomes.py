import gzip
import socket
import tracemalloc
import zlib
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from pydantic import BaseModel

from sagas import RetryPolicy
from tests.http.service import answer, endless, hang_up

MIB = 1024 * 1024
GZIP = {"Content-Encoding": "gzip"}
NOON = "Sun, 06 Nov 1994 12:00:00 GMT"


class User(BaseModel):
    id: str


@pytest.mark.parametrize("status", [200, 201, 202, 204])
def test_a_2xx_has_landed(site, service, status):
    service.script("/do", answer(status))
    report = site.run(site.step())
    assert (report.status, report.effects[0].output) == ("completed", None)


@pytest.mark.parametrize("status", [400, 402, 403, 404, 405, 410, 412, 417, 422, 428, 451])
def test_a_4xx_that_refuses_the_request_is_a_rejection(site, service, status):
    service.script("/do", answer(status, b"card\x1b[2J\ndeclined" + b"!" * 5000))
    report = site.run(site.step(idempotent=True))
    assert (report.status, service.paths) == ("compensated", ["/do"])
    assert f"answered {status}: card [2J declined!" in report.reason.text
    assert len(report.reason.text) < 500


@pytest.mark.parametrize(
    "act",
    [
        *(answer(status) for status in (406, 408, 409, 418, 424, 460, 499, 500, 502, 503, 504)),
        *(answer(status, headers={"Location": "/moved"}) for status in (301, 302, 303, 307, 308)),
        hang_up(lands=True),
        answer(200, b'{"id"', length=99),
        lambda handler: handler.wfile.write(b"not HTTP\r\n\r\n"),
    ],
)
def test_what_proves_nothing_is_unknown_and_not_repeated(site, service, act):
    service.script("/do", act)
    report = site.run(site.step())
    assert (report.status, report.unknown, service.paths) == ("needs_human", ["user"], ["/do"])


def test_an_idempotent_step_is_repeated_with_its_key(site, service):
    service.script("/do", hang_up(lands=True))
    assert site.run(site.step(idempotent=True)).status == "completed"
    assert (service.paths, service.ledger) == (["/do", "/do"], ["/do"])


@pytest.mark.parametrize(
    "act",
    [
        *(answer(status) for status in (401, 407, 421, 423, 425, 429)),
        *(answer(status, headers={"Retry-After": 0}) for status in (403, 413)),
    ],
)
def test_a_refusal_for_now_did_nothing_so_any_step_is_retried(site, service, act):
    service.script("/do", act)
    assert site.run(site.step()).status == "completed"
    assert service.paths == ["/do", "/do"]


def test_a_refused_connection_did_nothing(site):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        report = site.run(site.step(url=f"http://127.0.0.1:{deaf.getsockname()[1]}/do"))
    assert (report.status, report.steps[0].attempts) == ("compensated", 4)
    assert "could not connect" in report.reason.text


def test_a_handshake_that_stalls_gives_up_before_it_would_be_unknown(site):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"https://127.0.0.1:{mute.getsockname()[1]}/do"
        report = site.run(site.step(url=url, timeout=6, retry=RetryPolicy(times=0)))
    assert report.status == "compensated"
    assert "ConnectTimeout" in report.reason.text


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX: y", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_reply_that_drips_is_unknown_at_the_deadline(site, service, start):
    service.script("/do", endless(start))
    report = site.run(site.step(timeout=1.5, retry=RetryPolicy(times=20)))
    assert report.unknown == ["user"]
    assert "passed its timeout" in site.told(report)


@pytest.mark.parametrize("act", [endless(b"HTTP/1.1 400 No\r\n\r\n"), answer(400, length=9)])
def test_a_rejection_holds_though_its_body_never_ends(site, service, act):
    service.script("/do", act)
    assert site.run(site.step()).status == "compensated"


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("value", "wait"),
    [
        ("120", 120),
        ("Sun, 06 Nov 1994 12:05:00 GMT", 300),
        ("Sunday, 06-Nov-94 12:05:00 GMT", 300),
        ("Sun Nov  6 12:05:00 1994", 300),
        ("Sun, 06 Nov 1994 11:00:00 GMT", 1),
        ("9" * 400, 86_400),
        *((nonsense, 1) for nonsense in ("0", "-5", "soon", "nan", "")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after_lengthens_the_wait(site, service, status, value, wait):
    service.script("/do", answer(status, headers={"Retry-After": value, "Date": NOON}))
    assert site.run(site.step(idempotent=True, key_ttl=timedelta(days=2))).status == "completed"
    assert service.waits("/do") == pytest.approx([wait], abs=0.9)


def test_a_date_with_no_date_header_is_read_on_the_workers_clock(site, service):
    later = format_datetime(datetime.now(UTC) + timedelta(hours=2), usegmt=True)
    service.script("/do", answer(429, headers={"Retry-After": later}))
    site.run(site.step())
    assert service.waits("/do") == pytest.approx([7200], abs=180)


@pytest.mark.parametrize(
    ("act", "why"),
    [
        (answer(200, b"<html>"), "Invalid JSON"),
        (answer(200, b"\xff\xfe"), "Invalid JSON"),
        (answer(200, b"[" * 100_000), "Invalid JSON"),
        (answer(200, {"ID": 1}), "id: Field required"),
        (answer(204), "is not valid"),
        (answer(200, {"id": "x" * MIB}), "over the limit"),
        (endless(b"HTTP/1.1 200 OK\r\n\r\n", b" " * 65_536, 0), "over the limit"),
        (answer(200, b"{}", GZIP), "decompressed"),
        (answer(200, gzip.compress(b'{"id":"u1"}')[:-4], GZIP), "decompressed"),
        (answer(200, b"{}", {"Content-Encoding": "br"}), "Content-Encoding"),
    ],
)
def test_a_2xx_that_cannot_be_read_has_landed_and_calls_a_person(site, service, act, why):
    service.script("/do", act)
    report = site.run(site.step(output=User, idempotent=True))
    assert (report.status, report.standing, report.unknown) == ("needs_human", ["user"], [])
    assert why in report.reason.text
    assert service.paths == ["/do"]


def test_a_small_reply_is_not_inflated_past_the_limit(site, service):
    service.script("/do", answer(200), answer(200, gzip.compress(b" " * 64 * MIB), GZIP))
    step = site.step()
    site.run(step)
    tracemalloc.start()
    try:
        report = site.run(step)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "over the limit" in report.reason.text
    assert peak < 16 * MIB


@pytest.mark.parametrize(
    "act",
    [
        answer(200, gzip.compress(b'{"id":"u2"}'), GZIP),
        answer(200, zlib.compress(b'{"id":"u2"}'), {"Content-Encoding": "deflate"}),
        answer(200, b'\xef\xbb\xbf{"id":"u2","more":1}\r\n'),
    ],
)
def test_a_reply_is_read_however_it_is_wrapped(site, service, act):
    service.script("/do", act)
    assert site.run(site.step(output=User)).effects[0].output == {"id": "u2"}


def test_a_step_with_no_output_ignores_the_body(site, service):
    service.script("/do", answer(200, b"OK"))
    assert site.run(site.step(output=None)).status == "completed"


def test_a_probe_finds_a_call_whose_reply_was_lost(site, service):
    service.script("/do", hang_up(lands=True))
    report = site.run(site.step(probe_url="/probe", output=User))
    assert (report.status, report.effects[0].output) == ("completed", {"id": "u1"})
    do, probe = service.requests
    assert (probe.body, probe.key) == ({"key": do.key}, None)


def test_a_call_that_did_not_land_is_made_again_no_sooner_than_asked(site, service):
    service.script("/do", answer(503, headers={"Retry-After": 90}))
    assert site.run(site.step(probe_url="/probe")).status == "completed"
    assert service.ledger == ["/do"]
    assert service.waits("/do") == pytest.approx([90], abs=0.9)


@pytest.mark.parametrize(
    "act",
    [
        *(answer(status, {"landed": False}) for status in (202, 404, 500)),
        *(answer(200, body) for body in ({}, [], False, b"<html>", b"\xff", b"")),
        *(answer(200, {"landed": word}) for word in (None, 0, "false")),
        answer(404),
        answer(200, b'{"landed": true, "landed": false}'),
    ],
)
def test_only_a_plain_no_from_a_probe_is_not_landed(site, service, act):
    service.script("/do", hang_up(lands=True))
    service.script("/probe", *[act] * 9)
    report = site.run(site.step(probe_url="/probe"))
    assert (report.unknown, service.paths) == (["user"], ["/do", *["/probe"] * 4])


def test_a_probe_that_says_landed_is_believed_without_an_output(site, service):
    service.script("/do", hang_up(lands=True))
    service.script("/probe", answer(200, {"landed": True}))
    report = site.run(site.step(probe_url="/probe", output=User))
    assert (report.status, report.standing, report.unknown) == ("needs_human", ["user"], [])


def test_the_start_of_a_long_complaint_is_quoted_with_its_words_whole(site, service):
    service.script("/do", answer(422, b"seats must be between 10 and 100 " + b"x" * 20_000))
    report = site.run(site.step(url="/do?v=1&lang=e"))
    assert "422: seats must be between 10 and 100 x" in report.reason.text
