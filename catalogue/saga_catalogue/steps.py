"""The shop's steps. They need no Celery app, only the providers and a policy."""

from decimal import Decimal
from typing import Any

from saga_catalogue.policy import FULFILMENT, PAYMENTS, Policy
from saga_catalogue.providers.client import Declined, Down, Providers
from saga_catalogue.providers.wire import Payment, Receipt, Reservation
from sagas import Catalogue, Ctx, Landed, NotLanded


class Steps:
    """Declares the steps per instance, so that one process can run shops with other policies."""

    def __init__(self, providers: Providers, policy: Policy) -> None:
        self.catalogue = catalogue = Catalogue()
        errors: dict[str, Any] = {"rejects": Declined, "unavailable": Down}
        keyed: dict[str, Any] = {"idempotent": True, **errors}
        timing = {"timeout": policy.timeout, "settle": policy.settle}
        payments: dict[str, Any] = {"queue": PAYMENTS, "scope": ["payments"], **timing}
        fulfilment: dict[str, Any] = {"queue": FULFILMENT, **timing}
        inventory: dict[str, Any] = {"scope": ["inventory"], **fulfilment}
        charging: dict[str, Any] = {"title": "the payment", **errors, **payments}

        @catalogue.compensable("stock.reserve", title="the reservation", **keyed, **inventory)
        def reserve(ctx: Ctx, order: str, sku: str, qty: int) -> Reservation:
            return providers.reserve(order, sku, qty, key=ctx.key)

        @reserve.undo(title="its release", **keyed)
        def release(ctx: Ctx, order: str, result: Reservation) -> None:
            providers.release(order, result.id, key=ctx.key)

        @catalogue.compensable(
            "payment.authorise", title="the hold on your card", **keyed, **payments
        )
        def authorise(ctx: Ctx, order: str, amount: Decimal) -> Payment:
            return providers.authorise(order, amount, key=ctx.key)

        @authorise.undo(title="its cancellation", on_failure=policy.void_failure, **keyed)
        def void(ctx: Ctx, order: str, result: Payment) -> None:
            providers.void(order, result.id, key=ctx.key)

        # Not declared idempotent: a capture in doubt is looked up, never sent again on trust.
        @catalogue.pivot("payment.capture", **charging)
        def capture(ctx: Ctx, order: str, authorisation: str, amount: Decimal) -> Payment:
            return providers.capture(order, authorisation, amount, key=ctx.key)

        # A rule sees only its step's arguments, so an order's own threshold has to be one.
        @catalogue.pivot("payment.capture_limited", **charging)
        def capture_limited(
            ctx: Ctx, order: str, authorisation: str, amount: Decimal, threshold: Decimal | None
        ) -> Payment:
            return providers.capture(order, authorisation, amount, key=ctx.key)

        @capture_limited.approval(role="finance", expires=policy.approval_expires)
        def is_over(amount: Decimal, threshold: Decimal | None) -> bool:
            return amount > (policy.threshold if threshold is None else threshold)

        def find_charge(ctx: Ctx, order: str) -> Landed[Payment] | NotLanded:
            charge = providers.look_up("payment.capture", Payment, order=order, key=ctx.key)
            return Landed(charge) if charge else NotLanded()

        def refund(ctx: Ctx, order: str, result: Payment) -> Payment:
            return providers.refund(order, result.id, result.amount, key=ctx.key)

        for probed in (capture, capture_limited):
            probed.probe()(find_charge)
            probed.remedy(title="a refund", **keyed)(refund)

        # For a provider that takes no key and can't be asked: only a person can settle a doubt.
        @catalogue.pivot("payment.capture_unkeyed", **charging)
        def capture_unkeyed(ctx: Ctx, order: str, authorisation: str, amount: Decimal) -> Payment:
            return providers.capture(order, authorisation, amount, key=None)

        def is_large(amount: Decimal) -> bool:
            return amount > policy.threshold

        for pivot in (capture, capture_unkeyed):
            pivot.approval(role="finance", expires=policy.approval_expires)(is_large)

        @catalogue.retriable(
            "shipment.create", title="the shipment", scope=["shipping"], **keyed, **fulfilment
        )
        def ship(ctx: Ctx, order: str, reservation: str) -> Receipt:
            return providers.ship(order, reservation, key=ctx.key)

        @catalogue.retriable(
            "email.confirm", title="the confirmation email", scope=["email"], **keyed, **fulfilment
        )
        def confirm(ctx: Ctx, order: str, to: str) -> Receipt:
            return providers.confirm(order, to, key=ctx.key)

        @confirm.remedy(title="a correction", **keyed)
        def correct(ctx: Ctx, order: str, result: Receipt) -> Receipt:
            return providers.correct(order, result.id, key=ctx.key)

        self.reserve = reserve
        self.authorise = authorise
        self.capture = capture
        self.capture_limited = capture_limited
        self.capture_unkeyed = capture_unkeyed
        self.ship = ship
        self.confirm = confirm
