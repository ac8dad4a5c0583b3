"""Requests to Stripe: how each is sent, what its errors prove, and how an earlier one is found."""

import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import stripe

from sagas.authoring.provide import Provider
from sagas.contrib.inherited import once_after_fork
from sagas.core.context import Ctx, Rejected, Unavailable
from sagas.core.errors import InvalidInput

T = TypeVar("T", stripe.PaymentIntent, stripe.Refund)

KEY = "saga_key"
"""The metadata field with the key of the call that made an object."""
CAPTURE_KEY = "saga_capture_key"
"""The metadata field with the key of the call that captured a payment."""

_PAGE, _MOST_PAGES = 100, 10


class CheckedClient(Provider):
    """Supplies the user's client, once it is fit to send a request."""

    def supply(self, ctx: Ctx) -> Any:
        client = super().supply(ctx)
        if isinstance(client, stripe.StripeClient):
            key = client._requestor.api_key or ""
            # The HTTP library would refuse the header, and quote it in an error that the run keeps.
            if not (key.isascii() and key.isprintable()):
                raise InvalidInput(
                    "the Stripe client's API key has a line break or another character that no "
                    "key has. If it comes from a file, strip it."
                )
            # The default. Another kind keeps no connection, or can't be used once it is closed.
            if isinstance(http := client._requestor._get_http_client(), stripe.RequestsClient):
                once_after_fork(http, http.close)
        return client


def once(key: str | None = None) -> stripe.RequestOptions:
    """The options of one request.

    The client's retries are off for it, since they would raise only the last try's error. A 429, a
    401 or a refused connection says nothing of a try before it.
    """
    return {"idempotency_key": key, "max_network_retries": 0}


@contextmanager
def writing() -> Iterator[None]:
    """Around a request that has an effect. An error that passes through leaves it in doubt."""
    with _sorting_errors(harmless=False):
        yield


@contextmanager
def preparing() -> Iterator[None]:
    """Around requests that move no money and destroy nothing, so that none leaves a doubt."""
    with _sorting_errors(harmless=True):
        yield


@contextmanager
def _sorting_errors(*, harmless: bool) -> Iterator[None]:
    unrelated = sys.exception()
    try:
        yield
    except (stripe.RateLimitError, stripe.AuthenticationError, stripe.PermissionError) as error:
        # These come before Stripe looks at the idempotency key, so a later try can still work.
        raise Unavailable(_describe(error)) from error
    except (stripe.CardError, stripe.InvalidRequestError) as error:
        raise Rejected(_describe(error)) from error
    except stripe.StripeError as error:
        # Stripe calls a 500 indeterminate. A 409, or a key that was used with other parameters,
        # shows that another request with this key has begun.
        if harmless or _never_connected(error, unrelated):
            raise Unavailable(_describe(error)) from error
        raise


def _describe(error: stripe.StripeError) -> str:
    codes = (error.code, getattr(error.error, "decline_code", None))
    said = ", ".join(dict.fromkeys(filter(None, codes)))
    return f"{error} ({said})" if said else str(error)


def _never_connected(error: BaseException | None, unrelated: BaseException | None) -> bool:
    while error is not None and error is not unrelated:
        if isinstance(error, ConnectionRefusedError | socket.gaierror):
            return True
        error = error.__cause__ or error.__context__
    return False


def marked(found: stripe.PaymentIntent | stripe.Refund, field: str) -> str | None:
    """That field of its metadata. Newer clients' objects are not dicts, and have no `get`."""
    return getattr(found.metadata, field, None)


def newest_first(
    list_page: Callable[[Any, stripe.RequestOptions], stripe.ListObject[T]],
    filters: Mapping[str, str | None],
) -> Iterator[T]:
    """Read a list, which is fresh. Stripe's search can be an hour behind, so nothing uses it."""
    params: dict[str, object] = {name: value for name, value in filters.items() if value}
    for _ in range(_MOST_PAGES):
        page = list_page(params | {"limit": _PAGE}, once())
        yield from page.data
        if not page.has_more:
            return
        params["starting_after"] = page.data[-1].id
    raise LookupError(
        f"Stripe's newest {_PAGE * _MOST_PAGES:,} records don't settle this, and it has more. "
        f"Look in its Dashboard for the call's key, in the metadata field {KEY}."
    )


def find_payment(
    client: stripe.StripeClient, key: str | None, customer: str | None
) -> stripe.PaymentIntent | None:
    payments = newest_first(client.v1.payment_intents.list, {"customer": customer})
    return next((each for each in payments if marked(each, KEY) == key), None)


def find_refund(client: stripe.StripeClient, key: str, payment: str | None) -> stripe.Refund | None:
    refunds = newest_first(client.v1.refunds.list, {"payment_intent": payment})
    return next((each for each in refunds if marked(each, KEY) == key), None)


def is_refunded(client: stripe.StripeClient, payment: stripe.PaymentIntent) -> bool:
    """Whether all that the payment took has been given back, by anyone."""
    refunds = newest_first(client.v1.refunds.list, {"payment_intent": payment.id})
    given_back = sum(each.amount for each in refunds if each.status == "succeeded")
    return payment.status == "succeeded" and given_back >= payment.amount_received
