"""The shop's steps. They need no Celery app, only the providers and a policy."""

import asyncio
from collections.abc import Callable
from decimal import Decimal
from functools import wraps
from typing import Any, TypeVar, cast

from saga_catalogue.policy import FULFILMENT, PAYMENTS, Policy
from saga_catalogue.providers.client import Declined, Down, Providers
from saga_catalogue.providers.wire import Payment, Receipt, Reservation
from sagas import Catalogue, Ctx, Landed, NotLanded

F = TypeVar("F", bound=Callable[..., Any])


def _as_async(function: F) -> F:
    @wraps(function)
    async def call(*args: Any, **named: Any) -> Any:
        return await asyncio.to_thread(function, *args, **named)

    return cast(F, call)


class Steps:
    """Declares the steps per instance, so that one process can run shops with other policies."""

    def __init__(self, providers: Providers, policy: Policy) -> None:
        self.catalogue = catalogue = Catalogue()

        def calls(function: F) -> F:
            return _as_async(function) if policy.async_steps else function

        errors: dict[str, Any] = {"rejects": Declined, "unavailable": Down}
        keyed: dict[str, Any] = {"idempotent": True, **errors}
        timing = {"timeout": policy.timeout, "settle": policy.settle}
        payments: dict[str, Any] = {"queue": PAYMENTS, "scope": ["payments"], **timing}
        fulfilment: dict[str, Any] = {"queue": FULFILMENT, **timing}
        inventory: dict[str, Any] = {"scope": ["inventory"], **fulfilment}
        charging: dict[str, Any] = {"title": "the payment of {amount}", **errors, **payments}

        # When a whole order is undone, the provider refuses the next two undos: the shipment has
        # used the reservation up, and the capture the hold. Nothing is left of either once the
        # provider shows the return or the refund. Without that, the refusal goes to a person.

        @catalogue.compensable(
            "stock.reserve", title="the reservation of {qty} x {sku}", **keyed, **inventory
        )
        @calls
        def reserve(ctx: Ctx, order: str, sku: str, qty: int) -> Reservation:
            return providers.reserve(order, sku, qty, key=ctx.key)

        @reserve.undo(title="the release of {qty} x {sku}", **keyed)
        @calls
        def release(ctx: Ctx, order: str, result: Reservation) -> None:
            try:
                providers.release(order, result.id, key=ctx.key)
            except Declined:
                if not providers.search("return.open", Receipt, order=order, reference=result.id):
                    raise

        @catalogue.compensable(
            "payment.authorise", title="the hold of {amount} on your card", **keyed, **payments
        )
        @calls
        def authorise(ctx: Ctx, order: str, amount: Decimal) -> Payment:
            return providers.authorise(order, amount, key=ctx.key)

        @authorise.undo(
            title="the release of the hold of {amount}", on_failure=policy.void_failure, **keyed
        )
        @calls
        def void(ctx: Ctx, order: str, result: Payment) -> None:
            try:
                providers.void(order, result.id, key=ctx.key)
            except Declined:
                paid = providers.search("payment.refund", Payment, order=order, reference=result.id)
                if not (paid and paid.amount == result.amount):
                    raise

        # Not declared idempotent: a capture in doubt is looked up, never sent again on trust.
        @catalogue.pivot("payment.capture", **charging)
        @calls
        def capture(ctx: Ctx, order: str, authorisation: str, amount: Decimal) -> Payment:
            return providers.capture(order, authorisation, amount, key=ctx.key)

        # A rule sees only its step's arguments, so an order's own threshold has to be one.
        @catalogue.pivot("payment.capture_limited", **charging)
        @calls
        def capture_limited(
            ctx: Ctx, order: str, authorisation: str, amount: Decimal, threshold: Decimal | None
        ) -> Payment:
            return providers.capture(order, authorisation, amount, key=ctx.key)

        @capture_limited.approval(role="finance", expires=policy.approval_expires)
        def is_over(amount: Decimal, threshold: Decimal | None) -> bool:
            return amount > (policy.threshold if threshold is None else threshold)

        @calls
        def find_charge(ctx: Ctx, order: str) -> Landed[Payment] | NotLanded:
            charge = providers.look_up("payment.capture", Payment, order=order, key=ctx.key)
            return Landed(charge) if charge else NotLanded()

        def refund(ctx: Ctx, order: str, authorisation: str, result: Payment) -> Payment:
            return providers.refund(
                order, result.id, result.amount, key=ctx.key, reference=authorisation
            )

        for probed in (capture, capture_limited):
            probed.probe()(find_charge)
            probed.remedy(title="a refund of {amount}", **keyed)(refund)

        # For a provider that takes no key and can't be asked: only a person can settle a doubt.
        @catalogue.pivot("payment.capture_unkeyed", **charging)
        @calls
        def capture_unkeyed(ctx: Ctx, order: str, authorisation: str, amount: Decimal) -> Payment:
            return providers.capture(order, authorisation, amount, key=None)

        # It takes no `result`, so whoever settles a doubt about the capture need not supply one.
        @capture_unkeyed.remedy(title="a refund of {amount}", **errors)
        def refund_unkeyed(ctx: Ctx, order: str, authorisation: str, amount: Decimal) -> Payment:
            return providers.refund(order, None, amount, key=None, reference=authorisation)

        def is_large(amount: Decimal) -> bool:
            return amount > policy.threshold

        for pivot in (capture, capture_unkeyed):
            pivot.approval(role="finance", expires=policy.approval_expires)(is_large)

        @catalogue.retriable(
            "shipment.create",
            title="the shipment of {item}",
            scope=["shipping"],
            **keyed,
            **fulfilment,
        )
        @calls
        def ship(ctx: Ctx, order: str, reservation: str, item: str = "your order") -> Receipt:
            return providers.ship(order, reservation, key=ctx.key)

        @ship.remedy(title="a return of {item}", **keyed)
        def open_return(ctx: Ctx, order: str, reservation: str) -> Receipt:
            return providers.open_return(order, reservation, key=ctx.key)

        @catalogue.retriable(
            "email.confirm",
            title="the confirmation email to {to}",
            scope=["email"],
            **keyed,
            **fulfilment,
        )
        @calls
        def confirm(ctx: Ctx, order: str, to: str) -> Receipt:
            return providers.confirm(order, to, key=ctx.key)

        @confirm.remedy(title="a correction to {to}", **keyed)
        def correct(ctx: Ctx, order: str, result: Receipt) -> Receipt:
            return providers.correct(order, result.id, key=ctx.key)

        self.reserve = reserve
        self.authorise = authorise
        self.capture = capture
        self.capture_limited = capture_limited
        self.capture_unkeyed = capture_unkeyed
        self.ship = ship
        self.confirm = confirm
