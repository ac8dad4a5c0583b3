"""A planner over steps that write what they were called with."""

from decimal import Decimal

from celery import Celery
from pydantic import BaseModel

from sagas import Ctx, Menu, Sagas
from tests.testing.cafe import NOWHERE


class Order(BaseModel):
    sku: str = "kettle"
    total: Decimal = Decimal(90)


ORDER = Order()
SOUND = ["reserve", "authorise", "capture", "ship"]


class Store:
    def __init__(self, **options):
        self.calls = calls = []
        self.shop = shop = Sagas(Celery(broker=NOWHERE, set_as_current=False))

        @shop.compensable("reserve", scope=["inventory"])
        def reserve(ctx: Ctx, sku: str, qty: int = 1) -> str:
            """Hold stock."""
            calls.append(("reserve", sku, qty))
            return "r-1"

        @shop.compensable("authorise")
        def authorise(ctx: Ctx, amount: Decimal) -> str:
            calls.append(("authorise", amount))
            return "a-1"

        @shop.compensable("coupon")
        def coupon(ctx: Ctx, amount: Decimal, why: str) -> str:
            calls.append(("coupon", amount, why))
            return "c-1"

        for step in (reserve, authorise, coupon):
            step.undo()(lambda ctx: calls.append(("undo", ctx.step_id)))

        @shop.pivot("capture")
        def capture(ctx: Ctx, authorisation: str, amount: Decimal) -> None:
            calls.append(("capture", authorisation, amount))

        @capture.approval()
        def is_large(amount: Decimal) -> bool:
            return amount > 150

        @shop.retriable("ship")
        def ship(ctx: Ctx, reservation: str) -> str:
            calls.append(("ship", reservation))
            return "s-1"

        @shop.retriable("mail")
        def mail(ctx: Ctx, about: str, note: str = "Thanks") -> None:
            calls.append(("mail", about, note))

        @shop.irreversible("credit", approval="never")
        def credit(ctx: Ctx) -> None:
            calls.append(("credit",))

        @shop.planner("fulfilment", version=2, **options)
        def fulfilment(menu: Menu, o: Order) -> str:
            held = menu.offer(reserve, sku=o.sku)
            auth = menu.offer(authorise, amount=o.total)
            menu.offer(capture, authorisation=auth, amount=o.total)
            shipment = menu.offer(ship, reservation=held)
            with menu.optional():
                amount = menu.ask(ge=1, le=o.total)
                code = menu.offer(coupon, amount, why=menu.ask(choices=["late", "broken"]))
                menu.offer(mail, about=shipment, note=menu.ask(max_length=40))
                menu.offer(mail.named("mail-coupon"), about=code)
            return shipment

        self.planner, self.reserve, self.capture, self.ship = fulfilment, reserve, capture, ship
        self.mail, self.coupon = mail, coupon


def plan(*steps):
    return {
        "steps": [
            {"step": s} if isinstance(s, str) else {"step": s[0], "args": s[1]} for s in steps
        ]
    }


def codes(review):
    return [(finding.position, finding.code) for finding in review.findings]
