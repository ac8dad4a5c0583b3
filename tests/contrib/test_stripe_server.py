"""The stand-in keeps Stripe's documented key rules. The other tests rest on that."""

import pytest
import stripe

from tests.contrib.stripe_server import DAY, StripeServer, client_at

CREATE = "POST /v1/customers"


@pytest.fixture
def server():
    with StripeServer() as server:
        yield server


def create(client, key="k", retries=0, **params):
    options = {"idempotency_key": key, "max_network_retries": retries}
    return client.v1.customers.create(params, options)


def test_a_key_is_replayed_for_a_day_and_then_forgotten(server):
    first = create(server.client())
    server.now += DAY - 1
    again = create(server.client())
    assert (again.id, again.last_response.headers["Idempotent-Replayed"]) == (first.id, "true")
    server.now += 1
    assert create(server.client()).id != first.id
    create(server.client(), "another")
    assert server.ledger == ["customer"] * 3


def test_a_key_with_other_parameters_is_refused(server):
    create(server.client(), name="Ada")
    with pytest.raises(stripe.IdempotencyError):
        create(server.client(), name="Bob")
    assert server.ledger == ["customer"]


@pytest.mark.parametrize(("fault", "ledger"), [("500 before", []), ("500 after", ["customer"])])
def test_a_500_is_stored_and_says_nothing_of_the_effect(server, fault, ledger):
    server.fault(CREATE, fault)
    for _ in range(2):
        with pytest.raises(stripe.APIError):
            create(server.client())
    assert server.ledger == ledger


def test_a_key_in_use_gets_a_409_that_is_not_stored(server):
    seen = []

    def overtake():
        with pytest.raises(stripe.StripeError) as caught:
            create(server.client())
        seen.append(caught.value.http_status)

    server.fault(CREATE, overtake)
    assert create(server.client()).id == create(server.client()).id
    assert (seen, server.ledger) == ([409], ["customer"])


def test_a_401_a_429_and_bad_parameters_come_before_the_key(server):
    def refuse_each():
        server.fault(CREATE, 429)
        with pytest.raises(stripe.RateLimitError):
            create(server.client())
        with pytest.raises(stripe.AuthenticationError):
            create(client_at(server.url, "sk_test_wrong"))
        with pytest.raises(stripe.InvalidRequestError):
            create(server.client(), colour="red")

    refuse_each()
    first = create(server.client())
    refuse_each()
    assert (create(server.client()).id, server.ledger) == (first.id, ["customer"])


def test_the_clients_own_retry_can_raise_a_429_after_an_effect(server):
    server.fault(CREATE, "drop")
    server.fault(CREATE, 429)
    with pytest.raises(stripe.RateLimitError):
        create(server.client(), retries=None)
    assert server.ledger == ["customer"]
