"""`prove` on every Stripe and SMTP step, through a proxy."""

import itertools

import pytest

from sagas.contrib.smtp import SmtpSteps
from sagas.contrib.stripe import StripeSteps
from sagas.testing import Proxy, prove
from tests.contrib.smtp_server import SmtpServer, connect_to
from tests.contrib.stripe_server import CARD, DECLINED, StripeServer, client_at

NUMBERS = itertools.count()


def wait(patience):
    return 3 if patience is None else 80


def assert_proved(step, **given):
    proof = prove(step, **given)
    assert proof.ok, proof
    untested = {name for name, each in proof.findings.items() if each.verdict != "held"}
    if given["patience"] == 0:
        untested -= {"timeouts", "undo.timeouts", "remedy.timeouts"}
    assert untested <= {"key_ttl", "settle"}, proof


@pytest.fixture
def stripe(patience):
    with StripeServer() as server, Proxy(server.url) as proxy:
        yield (
            server,
            proxy,
            StripeSteps(client_at(proxy.url, timeout=wait(patience)), approval="never"),
        )


def test_create_customer(stripe, patience):
    server, proxy, steps = stripe
    assert_proved(
        steps.create_customer,
        args=lambda: {"email": f"{next(NUMBERS)}@example.com"},
        observe=lambda: [each["id"] for each in server.all("customer")],
        rejected=lambda: {"metadata": {"note": "x" * 501}},
        proxy=proxy,
        patience=patience,
    )
    assert server.all("customer") == []


@pytest.mark.parametrize("has_customer", [True, False])
@pytest.mark.parametrize("name", ["authorize", "charge"])
def test_a_payment(stripe, patience, name, has_customer):
    server, proxy, steps = stripe

    def args(card=CARD):
        customer = server.create_customer()["id"] if has_customer else None
        return {"amount": 900, "currency": "usd", "payment_method": card, "customer": customer}

    def holds():
        return [each["id"] for each in server.all("payment_intent", status="requires_capture")]

    observe = holds if name == "authorize" else lambda: server.ledger
    step = getattr(steps, name)
    assert_proved(
        step,
        args=args,
        observe=observe,
        rejected=lambda: args(DECLINED),
        proxy=proxy,
        patience=patience,
    )
    assert holds() == []


@pytest.mark.parametrize(("name", "method"), [("capture", "manual"), ("refund", "automatic")])
def test_a_step_on_an_earlier_payment(stripe, patience, name, method):
    server, proxy, steps = stripe

    def args(amount=200):
        made = server.create_intent(900, currency="usd", payment_method=CARD, capture_method=method)
        return {"payment": server.confirm(made["id"])["id"], "amount": amount}

    assert_proved(
        getattr(steps, name),
        args=args,
        observe=lambda: server.ledger,
        rejected=lambda: args(901),
        proxy=proxy,
        patience=patience,
    )


def test_send(patience):
    with SmtpServer() as server, Proxy(f"{server.host}:{server.port}") as proxy:
        steps = SmtpSteps(
            lambda: connect_to(proxy.host, proxy.port),
            sender="shop@example.com",
            approval="never",
            timeout=2 * wait(patience),
        )
        hello = {"subject": "Hello", "text": "Welcome."}
        assert_proved(
            steps.send,
            args=lambda: hello | {"to": f"{next(NUMBERS)}@example.com"},
            observe=lambda: [each.recipients for each in server.inbox],
            rejected=lambda: hello | {"to": "nobody@example.com"},
            proxy=proxy,
            patience=patience,
        )
