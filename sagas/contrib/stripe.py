"""Ready steps for Stripe: customers, holds, payments and refunds."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Unpack, cast

from pydantic import BaseModel, Field

from sagas.authoring.options import CallOptions, StepOptions, choice
from sagas.contrib.options import ClientSource, ProviderOptions, ProviderSteps, needs_extra
from sagas.core.context import (
    Accepted,
    Ctx,
    Duration,
    Landed,
    NotLanded,
    Rejected,
    RetryPolicy,
)

with needs_extra("stripe"):
    from stripe import PaymentIntent, StripeClient
    from stripe import Refund as StripeRefund

    from sagas.contrib.stripe_requests import (
        CAPTURE_KEY,
        KEY,
        CheckedClient,
        find_payment,
        find_refund,
        is_refunded,
        marked,
        once,
        preparing,
        writing,
    )

__all__ = ["Customer", "Payment", "Refund", "StripeSteps"]

# Strict, since 19.0 or Decimal("19") is far more likely to mean dollars than cents.
Amount = Annotated[int, Field(strict=True, gt=0)]
# An empty id would be left out of a request, or turn its path into that of a list.
Id = Annotated[str, Field(min_length=1)]
Metadata = dict[str, str] | None

# The client waits 80 s for a reply, and Stripe may be at work on a request for that long.
_SETTLE, _TIMEOUT = 80, 90
_KEYED = CallOptions(
    idempotent=True, key_ttl=timedelta(hours=24), retry=RetryPolicy(times=10, jitter=True)
)


class Customer(BaseModel, frozen=True):
    """A customer at Stripe."""

    id: str


class Payment(BaseModel, frozen=True):
    """A PaymentIntent. `amount` is what it holds or has taken, in minor units such as cents."""

    id: str
    amount: int
    currency: str


class Refund(BaseModel, frozen=True):
    """A refund that has succeeded. `amount` is in minor units such as cents."""

    id: str
    amount: int
    currency: str


class StripeSteps(ProviderSteps):
    """Steps that call Stripe: `create_customer`, `authorize`, `capture`, `charge` and `refund`.

    Args:
        client: A `stripe.StripeClient`, or a function of `ctx` or of nothing that returns one.
        pivot: Declare `capture` and `charge` as pivots. By default they are irreversible, so a
            later failure refunds them.
        accepts: How long a payment or a refund may stay pending before a person is asked.
        **options: `prefix` ("stripe"), `queue`, `timeout` (90 s) and `approval`. That is for
            `capture`, `charge` and `refund`, and a step's own approval rule replaces it.
    """

    def __init__(
        self,
        client: ClientSource[StripeClient],
        *,
        pivot: bool = False,
        accepts: Duration = timedelta(days=7),
        **options: Unpack[ProviderOptions],
    ) -> None:
        super().__init__(options, prefix="stripe", timeout=_TIMEOUT)
        source = self._provide(
            client, lambda given: isinstance(given, StripeClient), "a stripe.StripeClient"
        )
        provided: Any = CheckedClient(source.factory)
        taking = self.pivot if choice({"pivot": pivot}, "pivot", False, True) else self.irreversible

        def declared(title: str, *, moves_money: bool = False) -> StepOptions:
            own = StepOptions(title=title, settle=_SETTLE, scope=["stripe"])
            own.update(cast(StepOptions, _KEYED))
            if moves_money:
                # Besides what is pending, this covers a 500, which Stripe may complete later.
                own["accepts"] = accepts
            return own | self._options(approval=moves_money)

        # It has no probe: a list can't show that a request which ended in a 500 will never land.
        @self.compensable(self._name("create_customer"), **declared("the customer record"))
        def create_customer(
            ctx: Ctx,
            email: str | None = None,
            name: str | None = None,
            metadata: Metadata = None,
            client: StripeClient = provided,
        ) -> Customer:
            params = _params(ctx, metadata, email=email, name=name)
            with writing():
                return Customer(id=client.v1.customers.create(params, once(ctx.key)).id)

        @create_customer.undo(**_KEYED)
        def delete_customer(ctx: Ctx, result: Customer, client: StripeClient = provided) -> None:
            _delete_customer(client, result.id)

        @self.compensable(self._name("authorize"), **declared("the hold on the card"))
        def authorize(
            ctx: Ctx,
            amount: Amount,
            currency: str,
            payment_method: Id,
            customer: Id | None = None,
            description: str | None = None,
            metadata: Metadata = None,
            off_session: bool = False,
            client: StripeClient = provided,
        ) -> Payment:
            params = _params(
                ctx,
                metadata,
                amount=amount,
                currency=currency,
                payment_method=payment_method,
                customer=customer,
                description=description,
            )
            intent = _pay(client, ctx.key, params, "manual", off_session)
            if intent.status == "processing":
                # A repeat is given the first reply again.
                intent = client.v1.payment_intents.retrieve(intent.id, None, once())
            _require_alive(intent)
            if intent.status != "requires_capture":
                raise _undecided(intent)
            return Payment(id=intent.id, amount=intent.amount, currency=intent.currency)

        # Safe either way: only a PaymentIntent that exists is confirmed, and none once cancelled.
        @authorize.undo(**_KEYED, when_unknown=True)
        def cancel(
            ctx: Ctx, result: Payment | None, customer: Id | None, client: StripeClient = provided
        ) -> None:
            with preparing():
                hold = result or find_payment(client, ctx.do_key, customer)
            if hold is not None:
                _cancel(client, hold.id, ctx.key)

        @taking(self._name("capture"), **declared("the payment", moves_money=True))
        def capture(
            ctx: Ctx, payment: Id, amount: Amount | None = None, client: StripeClient = provided
        ) -> Payment | Accepted:
            params = _given(amount_to_capture=amount, metadata={CAPTURE_KEY: ctx.key})
            with writing():
                return _taken(client.v1.payment_intents.capture(payment, params, once(ctx.key)))

        @capture.probe()
        def find_capture(
            ctx: Ctx, payment: Id, client: StripeClient = provided
        ) -> Landed[Payment] | Accepted | NotLanded:
            intent = client.v1.payment_intents.retrieve(payment, None, once())
            if intent.status == "requires_capture":
                return NotLanded()
            if intent.status == "succeeded" and marked(intent, CAPTURE_KEY) != ctx.key:
                raise LookupError(f"{payment} is captured, but nothing shows that this call did it")
            return _as_answer(_taken(intent))

        @taking(self._name("charge"), **declared("the payment", moves_money=True))
        def charge(
            ctx: Ctx,
            amount: Amount,
            currency: str,
            payment_method: Id,
            customer: Id | None = None,
            description: str | None = None,
            metadata: Metadata = None,
            off_session: bool = False,
            client: StripeClient = provided,
        ) -> Payment | Accepted:
            params = _params(
                ctx,
                metadata,
                amount=amount,
                currency=currency,
                payment_method=payment_method,
                customer=customer,
                description=description,
            )
            return _taken(_pay(client, ctx.key, params, "automatic", off_session))

        @charge.probe()
        def find_charge(
            ctx: Ctx, customer: Id | None, client: StripeClient = provided
        ) -> Landed[Payment] | Accepted | NotLanded:
            intent = find_payment(client, ctx.key, customer)
            if intent is None or intent.status in ("requires_confirmation", "requires_action"):
                return NotLanded()
            return _as_answer(_taken(intent))

        def refund_all(
            ctx: Ctx, result: Payment, client: StripeClient = provided
        ) -> Accepted | None:
            return _refund_all(client, ctx, result.id)

        refunding = _KEYED | CallOptions(accepts=accepts, title="a refund")

        @capture.remedy(**refunding)(refund_all).probe()
        def find_capture_refund(
            ctx: Ctx, payment: Id, client: StripeClient = provided
        ) -> Landed[None] | Accepted | NotLanded:
            return _remedy_answer(find_refund(client, ctx.key, payment))

        @charge.remedy(**refunding)(refund_all).probe()
        def find_charge_refund(
            ctx: Ctx, customer: Id | None, client: StripeClient = provided
        ) -> Landed[None] | Accepted | NotLanded:
            # A probe is not given the payment. Without a customer, the shorter list is the refunds.
            intent = find_payment(client, ctx.do_key, customer) if customer else None
            return _remedy_answer(
                find_refund(client, ctx.key, None if intent is None else intent.id)
            )

        @self.irreversible(self._name("refund"), **declared("the refund", moves_money=True))
        def refund(
            ctx: Ctx,
            payment: Id,
            amount: Amount | None = None,
            metadata: Metadata = None,
            client: StripeClient = provided,
        ) -> Refund | Accepted:
            params = _params(ctx, metadata, payment_intent=payment, amount=amount)
            with writing():
                return _given_back(client.v1.refunds.create(params, once(ctx.key)))

        @refund.probe()
        def find_own_refund(
            ctx: Ctx, payment: Id, client: StripeClient = provided
        ) -> Landed[Refund] | Accepted | NotLanded:
            found = find_refund(client, ctx.key, payment)
            if found is None:
                return NotLanded()
            outcome = _given_back(found)
            return Landed(outcome) if isinstance(outcome, Refund) else outcome

        for step in (capture, charge, refund):
            step._definition.approval_is_shared = True
        self.create_customer = create_customer
        """Create a customer. The undo deletes it, unless it has since been put to use."""
        self.authorize = authorize
        """Hold an amount on a payment method. The undo cancels the hold."""
        self.capture = capture
        """Take all or part of a hold. The remedy refunds it."""
        self.charge = charge
        """Take an amount at once. The remedy refunds it."""
        self.refund = refund
        """Give back part of a payment, or by default all that is left of it."""


def _given(**params: object) -> Any:
    return {name: value for name, value in params.items() if value is not None}


def _params(ctx: Ctx, metadata: Metadata, **params: object) -> Any:
    return _given(**params, metadata={**(metadata or {}), KEY: ctx.key})


def _pay(
    client: StripeClient,
    key: str,
    params: Any,
    capture_method: Literal["automatic", "manual"],
    off_session: bool,
) -> PaymentIntent:
    """Create a PaymentIntent, and then confirm it.

    One request could do both. But with two, no money moves until there is a PaymentIntent to find
    and to cancel, and an outage that stops the first leaves no doubt.
    """
    intents = client.v1.payment_intents
    # No customer is there to be redirected.
    methods = {"enabled": True, "allow_redirects": "never"}
    params = params | {"capture_method": capture_method, "automatic_payment_methods": methods}
    with preparing():
        intent = intents.create(params, once(key))
    with writing():
        confirming = _given(off_session=off_session or None)
        intent = intents.confirm(intent.id, confirming, once(f"{key}-confirm"))
    if intent.status != "requires_action":
        return intent
    try:
        intents.cancel(intent.id, None, once(f"{key}-cancel"))
    except Exception:
        # The payment could still go through, unless an earlier attempt has cancelled it.
        if intents.retrieve(intent.id, None, once()).status != "canceled":
            raise
    raise Rejected(
        f"{intent.id} needed the customer to act, as for 3D Secure, so it was cancelled "
        "(authentication_required)"
    )


def _require_alive(intent: PaymentIntent) -> None:
    if intent.status == "canceled":
        raise Rejected(f"{intent.id} has expired or been cancelled")
    if intent.status == "requires_payment_method":
        why = getattr(getattr(intent, "last_payment_error", None), "message", "no reason is given")
        raise Rejected(f"{intent.id} failed: {why}")


def _undecided(found: PaymentIntent | StripeRefund) -> Exception:
    return RuntimeError(f"{found.id} has the status {found.status}, so its outcome is not known")


def _taken(intent: PaymentIntent) -> Payment | Accepted:
    _require_alive(intent)
    if intent.status == "processing":
        return Accepted()
    if intent.status != "succeeded":
        raise _undecided(intent)
    return Payment(id=intent.id, amount=intent.amount_received, currency=intent.currency)


def _given_back(refund: StripeRefund) -> Refund | Accepted:
    if refund.status in ("failed", "canceled"):
        why = getattr(refund, "failure_reason", None) or refund.status
        raise Rejected(f"the refund {refund.id} did not go through ({why})")
    if refund.status != "succeeded":
        return Accepted()
    return Refund(id=refund.id, amount=refund.amount, currency=refund.currency)


def _as_answer(outcome: Payment | Accepted) -> Landed[Payment] | Accepted:
    return Landed(outcome) if isinstance(outcome, Payment) else outcome


def _remedy_answer(refund: StripeRefund | None) -> Landed[None] | Accepted | NotLanded:
    if refund is None:
        return NotLanded()
    return Landed(None) if isinstance(_given_back(refund), Refund) else Accepted()


def _refund_all(client: StripeClient, ctx: Ctx, payment: str) -> Accepted | None:
    try:
        with writing():
            refund = client.v1.refunds.create(
                _params(ctx, None, payment_intent=payment), once(ctx.key)
            )
    except Rejected:
        with preparing():
            if is_refunded(client, client.v1.payment_intents.retrieve(payment, None, once())):
                return None
        raise
    return None if isinstance(_given_back(refund), Refund) else Accepted()


def _cancel(client: StripeClient, payment: str, key: str) -> None:
    """Release a hold. One that has expired, or been captured and then refunded, is gone too."""
    intents = client.v1.payment_intents
    with preparing():
        intent = intents.retrieve(payment, None, once())
        if intent.status == "succeeded":
            if is_refunded(client, intent):
                return
            raise Rejected(f"{payment} has been captured, and is not wholly refunded")
    if intent.status == "canceled":
        return
    try:
        with writing():
            intents.cancel(payment, None, once(key))
    except Rejected:
        with preparing():
            if intents.retrieve(payment, None, once()).status != "canceled":
                raise


def _delete_customer(client: StripeClient, customer: str) -> None:
    def is_deleted() -> bool:
        with preparing():
            return bool(getattr(customers.retrieve(customer, None, once()), "deleted", False))

    customers = client.v1.customers
    try:
        with preparing():
            found = customers.retrieve(customer, None, once())
            if getattr(found, "deleted", False):
                return
            # Stripe would cancel the subscriptions, and drop the cards and the balance.
            uses = {
                "a subscription": client.v1.subscriptions.list({"customer": customer}, once()).data,
                "a saved payment method": customers.payment_methods.list(customer, {}, once()).data,
                "a balance": found.balance,
            }
        if gained := [what for what, has in uses.items() if has]:
            raise Rejected(f"{customer} is not deleted, since it now has {' and '.join(gained)}")
        with writing():
            customers.delete(customer, None, once())
    except Rejected:
        # An earlier attempt's request may have overtaken this one.
        if not is_deleted():
            raise
