"""The SMTP step, on smtplib, a real server and the engine in memory."""

import smtplib
from collections import Counter
from typing import Any

import pytest
from celery import Celery

from sagas import Ctx, InvalidPlan, Plan, Rejected, Sagas
from sagas.contrib.smtp import Attachment, Sent, SmtpSteps
from sagas.testing import Harness
from tests.contrib.smtp_server import SmtpServer, connect_to

SHOP, ADA = "shop@example.com", "ada@example.com"
HELLO = {"to": ADA, "subject": "Hello", "text": "Welcome."}


@pytest.fixture(scope="module")
def _server():
    with SmtpServer() as server:
        yield server


@pytest.fixture
def server(_server):
    _server.reset()
    return _server


class Shop:
    def __init__(self, connect, **options):
        self.sagas = Sagas(Celery(set_as_current=False))
        self.steps = SmtpSteps(connect, sender=SHOP, **{"approval": "never"} | options)
        self.sagas.include(self.steps)
        self.h = Harness(self.sagas)

    def saga(self, **given):
        @self.sagas.saga("welcome")
        def welcome(plan: Plan, _: Any) -> Sent:
            return plan.do(self.steps.send, **HELLO | given)

        return welcome

    def run(self, **given):
        return self.h.run(self.saga(**given), None)


@pytest.fixture
def shop(server):
    return Shop(server.connect)


@pytest.fixture
def send(server, shop):
    def send(**given):
        shop.steps.send(Ctx(), **HELLO | given)
        [received] = server.inbox
        return received

    return send


def test_whatever_happens_the_email_is_sent_at_most_once(server, shop):
    statuses = Counter()
    for case in shop.h.explore(shop.saga(), None, reset=server.reset):
        statuses[case.report.status] += 1
        allowed = {"completed": [1], "compensated": [0], "needs_human": [0, 1]}
        assert len(server.inbox) in allowed[case.report.status], case
    assert len(statuses) == 3


def test_the_message_id_is_made_from_the_key(server, shop):
    sent = shop.steps.send(Ctx(key="k-1"), **HELLO, sender="Help <help@example.org>")
    [received] = server.inbox
    assert sent.message_id == received.message["Message-ID"] == "<k-1@example.org>"
    assert (received.sender, received.recipients) == ("help@example.org", [ADA])
    assert received.message["Date"].datetime and not received.message.defects


@pytest.mark.parametrize(
    ("stage", "fault"),
    [
        *((stage, "451 Later") for stage in ("MAIL", "RCPT", "DATA", "DOT")),
        *((stage, "drop") for stage in ("MAIL", "RCPT", "DATA")),
        ("RCPT", "421 Closing"),
    ],
)
def test_a_passing_failure_that_sent_nothing_is_retried(server, shop, stage, fault):
    server.fault(stage, fault, times=2)
    assert (shop.run().status, len(server.inbox)) == ("completed", 1)


@pytest.mark.parametrize("stage", ["MAIL", "RCPT", "DATA", "DOT"])
def test_a_5xx_fails_the_step_with_no_retry(server, shop, stage):
    server.fault(stage, "554 Never")
    report = shop.run()
    assert (report.status, server.inbox) == ("compensated", [])
    assert "554 'Never'" in report.reason.text


@pytest.mark.parametrize(
    ("stage", "fault", "kept"), [("DOT", "drop", 0), ("KEPT", "drop", 1), ("KEPT", "what?", 1)]
)
def test_with_no_answer_to_the_final_dot_a_person_is_asked(server, shop, stage, fault, kept):
    server.fault(stage, fault)
    assert (shop.run().reason.code, len(server.inbox)) == ("unknown_outcome", kept)


@pytest.mark.parametrize("fault", ["drop", "hang", "500 No"])
def test_a_failed_quit_is_a_success(server, shop, fault):
    server.fault("QUIT", fault)
    assert (shop.run().status, len(server.inbox)) == ("completed", 1)


@pytest.mark.parametrize(("stage", "status"), [("RCPT", "completed"), ("KEPT", "needs_human")])
def test_a_socket_with_no_timeout_is_given_one(server, monkeypatch, stage, status):
    # The socket gives up with most of the attempt's time left, so a busy machine changes nothing.
    monkeypatch.setattr("sagas.contrib.smtp._LONGEST_WAIT", 1.5)
    server.fault(stage, "hang")
    shop = Shop(lambda: connect_to(server.host, server.port, timeout=None))
    assert (shop.run().status, len(server.inbox)) == (status, 1)


def test_a_socket_times_out_before_the_attempt_does(server):
    connection, seen = connect_to(server.host, server.port, timeout=None), []
    server.fault("RCPT", lambda: seen.append(connection.sock.gettimeout()))
    assert Shop(lambda: connection, timeout=100).run().status == "completed"
    assert 0 < seen[0] <= 80


def test_only_the_wait_for_the_final_answer_outlasts_the_connections_timeout(server):
    connections, seen = [], []

    def connect():
        connections.append(server.connect())
        return connections[0]

    for stage in ("RCPT", "DOT"):
        server.fault(stage, lambda: seen.append(connections[0].sock.gettimeout()))
    assert Shop(connect).run().status == "completed"
    assert seen[0] == 10 < seen[1] < 120
    assert connections[0].sock is None


def test_a_server_that_is_down_is_tried_again(server):
    with SmtpServer() as gone:
        servers = iter([gone, gone, server])
    assert (Shop(lambda: next(servers).connect()).run().status, len(server.inbox)) == (
        "completed",
        1,
    )


@pytest.mark.parametrize(
    "wrong",
    [
        lambda server: connect_to(server.host, server.port, "wrong"),
        lambda server: smtplib.SMTP(server.host, server.port, local_hostname="localhost"),
        lambda server: smtplib.SMTP(local_hostname="localhost"),
        lambda server: None,
    ],
    ids=["password", "no login", "not connected", "no return"],
)
def test_a_wrong_connect_function_parks_the_run_until_it_is_fixed(server, wrong):
    def connect():
        return wrong(server)

    shop = Shop(connect)
    report = shop.run()
    assert (report.reason.code, server.inbox) == ("step_error", [])
    shop.h.override(connect, server.connect)
    run = shop.h.get(report.run_id)
    run.retry("smtp.send")
    assert (run.wait().status, len(server.inbox)) == ("completed", 1)


def test_one_refused_recipient_stops_the_email_for_all(server, shop):
    report = shop.run(cc="nobody@example.com")
    assert (report.status, server.inbox) == ("compensated", [])
    assert "nobody@example.com" in report.reason.text


def test_a_recipient_that_is_put_off_gives_the_others_no_second_copy(server, shop):
    server.fault("RCPT", None)
    server.fault("RCPT", "450 Greylisted")
    assert shop.run(to=[ADA, "bob@example.com"]).status == "completed"
    assert [each.recipients for each in server.inbox] == [[ADA, "bob@example.com"]]


def test_bcc_is_only_in_the_envelope(send):
    got = send(cc=["bob@example.com", ADA], bcc="eve@example.com", reply_to="help@example.com")
    assert got.recipients == [ADA, "bob@example.com", "eve@example.com"]
    assert b"eve@" not in got.data
    assert got.message["Cc"] == f"bob@example.com, {ADA}"
    assert got.message["Reply-To"] == "help@example.com"


@pytest.mark.parametrize(
    "given",
    [
        {"subject": "Hello\r\nBcc: eve@example.com"},
        {"subject": "Hello\n"},
        {"subject": "Hello\u2028there"},
        {"to": f"{ADA}>\r\nRCPT TO:<eve@example.com"},
        {"to": f"{ADA}, eve@example.com"},
        {"to": f"Ada <{ADA}>, Eve <eve@example.com>"},
        {"to": f"{ADA} <eve@example.com>"},
        {"to": f"<{ADA}> NOTIFY=NEVER"},
        {"to": "all: eve@example.com;"},
        {"to": "=?utf-8?q?eve?=@example.com"},
        *({"to": each} for each in ("ada", "ada@", "@example.com", "a b@example.com", "", [])),
        {"sender": f"{SHOP}\nX: y"},
        {"reply_to": "x\ny@example.com"},
        {"attachments": [Attachment(filename="a\r\nX: y", content=b"")]},
        {"attachments": [Attachment(filename="=?utf-8?q?a=0AX:_y?=", content=b"")]},
        {"attachments": [Attachment(filename="a", content=b"", content_type="a/b\nX: y")]},
        {"attachments": [Attachment(filename="a", content=b"", content_type="multipart/mixed")]},
    ],
    ids=lambda given: ascii(given)[:60],
)
def test_a_value_that_could_add_a_header_or_a_recipient_is_rejected_before_connecting(given):
    steps = SmtpSteps(lambda: pytest.fail("it connected"), sender=SHOP)
    with pytest.raises(Rejected, match=r"takes|has |have "):
        steps.send(Ctx(), **HELLO | given)


@pytest.mark.parametrize(
    "subject",
    ["=?utf-8?q?a=0ABcc:_eve@example.com?=", "Grüße, 世界 🎉", "long " * 400 + "end", "é" * 900],
    ids=["encoded word", "unicode", "long", "long unicode"],
)
def test_a_subject_arrives_as_it_was_given(send, subject):
    got = send(subject=subject)
    assert (got.message["Subject"], got.message["Bcc"]) == (subject, None)
    assert got.data.isascii()


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("Lovelace, Ada", "Lovelace, Ada"),
        ("Zoë, O'Neil", "Zoë, O'Neil"),
        (r'"Ada \"A\" <eve@example.com>"', 'Ada "A" <eve@example.com>'),
        ("=?utf-8?q?a=0AX:_y?=", "=?utf-8?q?a=0AX:_y?="),
    ],
)
def test_a_name_stays_a_name(send, written, name):
    got = send(to=f"{written} <{ADA}>")
    [address] = got.message["To"].addresses
    assert (address.display_name, address.addr_spec, got.recipients) == (name, ADA, [ADA])


@pytest.mark.parametrize(
    "text", [".\n..\n.x\n", "a\n.\nQUIT\n", "Grüße 🎉\n", "x" * 5000 + "\n", "\0\n", "\n"], ids=len
)
def test_text_arrives_as_it_was_given(send, text):
    got = send(text=text)
    assert got.message.get_content().replace("\r\n", "\n") == text
    assert got.data.isascii()


def test_a_bare_line_end_cannot_end_the_email(send):
    data = send(text="a\r.\rb\n.\r\nc").data
    assert data.endswith(b"\r\n\r\na\r\n.\r\nb\r\n.\r\nc\r\n")


@pytest.mark.parametrize("address", ["zoë@example.com", "ada@straße.example"])
@pytest.mark.parametrize("field", ["to", "bcc"])
def test_an_address_that_is_not_ascii_needs_smtputf8(server, send, field, address):
    server.utf8 = False
    with pytest.raises(Rejected, match="SMTPUTF8"):
        send(**{field: address})
    server.utf8 = True
    assert send(**{field: address}).recipients[-1] == address


def test_a_domain_that_has_an_ascii_form_passes_any_server(server, send):
    server.utf8 = False
    assert send(to="ada@Bücher.example").recipients == ["ada@xn--bcher-kva.example"]


def test_html_and_attachments_pass_through_a_run(server, shop):
    files = [
        Attachment(filename="Rechnung für Zoë.pdf", content=bytes(range(256))),
        Attachment(filename='a "b".csv', content=b"a\nb", content_type="text/plain"),
        Attachment(filename="logs.tar.gz", content=b""),
    ]
    assert shop.run(html="<p>Grüße</p>", attachments=files).status == "completed"
    message = server.inbox[0].message
    assert message.get_body(["plain"]).get_content().strip() == "Welcome."
    assert message.get_body(["html"]).get_content().strip() == "<p>Grüße</p>"
    parts = list(message.iter_attachments())
    assert [(each.get_filename(), each.get_payload(decode=True)) for each in parts] == [
        (each.filename, each.content) for each in files
    ]
    types = ["application/pdf", "text/plain", "application/octet-stream"]
    assert [each.get_content_type() for each in parts] == types


def test_the_options_and_a_tenants_connection(server):
    shop = Shop(lambda ctx: connect_to(server.host, int(ctx.meta["port"])), prefix="mail")
    report = shop.h.run(shop.saga(), None, meta={"port": str(server.port)})
    assert (report.standing, len(server.inbox)) == (["mail.send"], 1)
    assert Shop(server.connect, approval="always").run().status == "awaiting_approval"
    assert len(server.inbox) == 1


def test_wrong_arguments_are_explained(server):
    async def later():
        pass

    with server.connect() as shared, pytest.raises(InvalidPlan, match="can't share a connection"):
        SmtpSteps(shared, sender=SHOP)
    with pytest.raises(InvalidPlan, match="plain function"):
        SmtpSteps(later, sender=SHOP)
    for sender in ("shop", None):
        with pytest.raises(InvalidPlan, match="sender of SmtpSteps takes an address"):
            SmtpSteps(server.connect, sender=sender)
