"""The application whose runs the fixtures hold. Add to it, but change nothing that it declares."""

import json
import os
import threading
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

from celery import Celery
from pydantic import BaseModel, SecretStr

from sagas import (
    Accepted,
    Before,
    Ctx,
    Flow,
    Landed,
    Menu,
    NotLanded,
    Plan,
    Rejected,
    Sagas,
    StepFailed,
)

# No deadline, key or request of a fixture may run out as the date moves.
AGES = timedelta(days=99 * 365)
# Published on purpose: they guard only the made-up card below.
OLD_KEY, NEW_KEY = "b2xk" * 10 + "b2w=", "bmV3" * 10 + "bmU="
CARD = "4000-0566-5566-5556"


class Order(BaseModel):
    ref: str
    total: Decimal = Decimal("19.90")
    skus: list[str] = ["tea ☕", "mug"]


class CardOrder(BaseModel):
    ref: str
    card: SecretStr


class BoxedSet(BaseModel):
    ref: str
    part: str


class Receipt(BaseModel):
    id: str


class Depot:
    """Its provider is a file, with a line for each call that landed."""

    def __init__(self, store, ledger, faults=None, **options):
        self.settings = {"store": store, "ledger": str(ledger), "faults": faults, **options}
        self.ledger, self.faults = Path(ledger), faults or {}
        self.app = Celery("depot", broker=store, set_as_current=False)
        self.shop = Sagas(self.app, **options)
        self._declare_steps()
        self._declare_plans()
        self._declare_workflow()
        self._declare_long_running()
        self._declare_reading()
        if options.get("secret_keys"):
            self._declare_secrets()

    def calls(self, ref=None):
        calls = map(json.loads, self.ledger.read_text().splitlines())
        return [call for call in calls if ref in (None, call["ref"])]

    def _call(self, key, action, ref):
        fault = self.faults.get(ref, {}).get(action)
        if fault == "reject":
            raise Rejected(f"{action} was declined")
        with self.ledger.open("a") as ledger:
            ledger.write(json.dumps({"ref": ref, "action": action, "key": key}) + "\n")
        if fault == "lose the reply":
            raise TimeoutError("no reply")
        if fault == "hang":
            threading.Event().wait()
        return Receipt(id=f"{action} for {ref}")

    def _declare_steps(self):
        shop, keyed = self.shop, {"idempotent": True, "key_ttl": AGES}

        @shop.compensable("stock.reserve", settle=0, **keyed)
        def reserve(ctx: Ctx, ref: str, sku: str = "kettle") -> Receipt:
            return self._call(ctx.key, f"reserve {sku}", ref)

        @reserve.undo(**keyed)
        def release(ctx: Ctx, ref: str, sku: str, result: Receipt) -> None:
            assert result.id == f"reserve {sku} for {ref}"
            self._call(ctx.key, f"release {sku}", ref)

        @shop.pivot("card.charge", queue="payments", settle=0)
        def charge(ctx: Ctx, ref: str, amount: Decimal) -> Receipt:
            return self._call(ctx.key, f"charge {amount}", ref)

        @charge.approval(role="finance", expires=AGES)
        def is_large(amount: Decimal) -> bool:
            return amount > 100

        @charge.remedy(**keyed)
        def refund(ctx: Ctx, ref: str, amount: Decimal) -> None:
            self._call(ctx.key, f"refund {amount}", ref)

        @shop.retriable("parcel.ship", settle=0)
        def ship(ctx: Ctx, ref: str) -> Receipt:
            return self._call(ctx.key, "ship", ref)

        @ship.probe()
        def find_parcel(ctx: Ctx, ref: str) -> Landed[Receipt] | NotLanded:
            landed = any(call["key"] == ctx.key for call in self.calls(ref))
            return Landed(Receipt(id=f"ship for {ref}")) if landed else NotLanded()

        @shop.on("needs_human")
        def page(alert) -> None:
            self._call(f"{alert.run_id} {alert.id}", "page", f"pager of {alert.key}")

        self.reserve, self.charge, self.ship = reserve, charge, ship

    def _declare_plans(self):
        shop, reserve, charge, ship = self.shop, self.reserve, self.charge, self.ship

        @shop.saga("order", deadline=AGES)
        def order(plan: Plan, o: Order) -> Receipt:
            plan.do(reserve, ref=o.ref)
            plan.do(charge, ref=o.ref, amount=o.total)
            return plan.do(ship, ref=o.ref)

        @shop.saga("basket")
        def basket(plan: Plan, o: Order) -> list[Receipt]:
            held, _ = plan.parallel(
                lambda: plan.map(o.skus, lambda sku: plan.do(reserve, ref=o.ref, sku=sku)),
                lambda: plan.sleep(0),
            )
            plan.do(charge, ref=o.ref, amount=o.total)
            return held

        @shop.saga("preorder")
        def preorder(plan: Plan, o: Order) -> None:
            printed = plan.wait_for("printed", Receipt, timeout=AGES)
            plan.require(plan.present(printed.id), "it was not printed")
            plan.choose(plan.present(o.total), lambda: plan.do(reserve, ref=o.ref, sku=printed.id))

        @preorder.locks(timeout=AGES)
        def shelves(o: Order) -> list[str]:
            return [f"shelf:{sku}" for sku in o.skus]

        @shop.saga("reminder")
        def reminder(plan: Plan, o: Order) -> None:
            plan.sleep(timedelta(days=1))
            plan.do(ship, ref=o.ref)

        @shop.planner("errand", unknown_steps="drop")
        def errand(menu: Menu, o: Order) -> None:
            menu.offer(reserve, ref=o.ref, sku=menu.ask(max_length=20))
            menu.offer(charge, ref=o.ref, amount=o.total)

        self.order, self.basket, self.preorder = order, basket, preorder
        self.reminder, self.errand = reminder, errand

    def _declare_workflow(self):
        reserve, charge = self.reserve, self.charge

        @self.shop.workflow("club", signals={"printed": Receipt})
        def club(flow: Flow, o: Order) -> str:
            flow.do(charge, ref=o.ref, amount=o.total)
            flow.keep()
            try:
                with flow.attempt():
                    flow.do(reserve, ref=o.ref)
                    flow.do(reserve, ref=o.ref, sku="gift")
            except StepFailed:
                flow.sleep(0)
            printed, _ = flow.parallel(
                lambda: flow.wait_for("printed", Receipt, timeout=AGES, about="volume 1"),
                lambda: flow.map(o.skus[:1], lambda sku: flow.do(reserve, ref=o.ref, sku=sku)),
            )
            return flow.do(reserve, ref=o.ref, sku=printed.id).id

        self.club = club

    def _declare_long_running(self):
        shop, reserve = self.shop, self.reserve

        @shop.irreversible("book.print", approval="never", accepts=AGES)
        def print_book(ctx: Ctx, ref: str) -> Accepted[Receipt]:
            self._call(ctx.key, f"print for {ctx.meta.get('tenant')}", ref)
            return Accepted()

        @shop.saga("edition")
        def edition(plan: Plan, o: Order) -> None:
            plan.do(reserve, ref=o.ref, sku=plan.do(print_book, ref=o.ref).id)

        @edition.limit(1)
        def press(o: Order) -> str | None:
            return "press" if o.ref.endswith("place") else None

        @shop.saga("part")
        def part(plan: Plan, ref: str) -> Receipt:
            held = plan.do(reserve, ref=ref)
            plan.wait_for("printed", Receipt, timeout=AGES)
            return held

        @shop.saga("set")
        def boxed_set(plan: Plan, o: BoxedSet) -> None:
            plan.child(part, o.part)
            plan.do(reserve, ref=o.ref, sku="box")

        # The fixtures are made in this hour. While its first run waits, later ticks are skipped.
        self.preorder.schedule(
            "new-year",
            cron="*/2 * 0 1 1 *",
            input=lambda at: Order(ref=f"schedule:new-year:{at:%Y-%m-%dT%H:%M:%SZ}", skus=["year"]),
            meta={"tenant": "acme"},
        )
        self.edition, self.boxed_set = edition, boxed_set

    def _declare_reading(self):
        @self.shop.compensable("price.set", approval="always")
        def set_price(ctx: Ctx, ref: str) -> None:
            self._call(ctx.key, "set the price", ref)

        @set_price.before()
        def old_price(ctx: Ctx, ref: str) -> Before[Decimal]:
            return Before(Decimal("19.90") - len(self.calls(ref)), diff="it falls")

        @set_price.undo()
        def restore(ctx: Ctx, ref: str, before: Decimal) -> None:
            self._call(ctx.key, f"restore {before}", ref)

        @self.shop.saga("sale")
        def sale(plan: Plan, ref: str) -> None:
            plan.do(set_price, ref=ref)

        self.sale = sale

    def _declare_secrets(self):
        @self.shop.pivot("card.verify", approval="never")
        def verify(ctx: Ctx, ref: str, card: SecretStr) -> None:
            self._call(ctx.key, f"verify the card: {card.get_secret_value() == CARD}", ref)

        @self.shop.saga("card")
        def card(plan: Plan, o: CardOrder) -> None:
            plan.do(verify, ref=o.ref, card=o.card)

        self.card = card


if settings := os.environ.get("DEPOT"):
    app = Depot(**json.loads(settings)).app
