"""The app that the command line is tested on. Its provider is a ledger in the same Redis."""

import json
import os
from decimal import Decimal
from typing import Annotated, Any

from celery import Celery
from pydantic import AfterValidator, BaseModel
from redis import Redis

from sagas import Ctx, Landed, Menu, NotLanded, Plan, Rejected, RetryPolicy, Sagas

URL = os.environ["BOOKSHOP_URL"]
ONCE = RetryPolicy(times=0)

app = Celery("bookshop", broker=URL, set_as_current=False)
shop = Sagas(app, lease=2)
provider: Any = Redis.from_url(URL, decode_responses=True)


class Order(BaseModel):
    ref: str
    total: Decimal
    note: str = ""
    longest_note: int = 40


class Charge(BaseModel):
    id: str
    amount: Decimal


def call(ref: str, action: str, detail: object = None) -> None:
    fault = provider.hget(f"faults:{ref}", action)
    if fault and fault.startswith("reject"):
        raise Rejected(fault)
    if fault != "drop":
        provider.rpush(f"ledger:{ref}", json.dumps([action, detail]))
    if fault:
        raise ConnectionResetError("the line went dead")


@shop.compensable("stock.reserve", idempotent=True, queue="stock", settle=0)
def reserve(ctx: Ctx, ref: str, note: str) -> str:
    call(ref, "reserve", note)
    return note


@reserve.undo(idempotent=True, when_unknown=True)
def release(ctx: Ctx, ref: str) -> None:
    call(ref, "release")


@shop.pivot("payment.capture", settle=0, retry=RetryPolicy(times=1, backoff=0.01), scope=["bank"])
def capture(ctx: Ctx, ref: str, amount: Decimal, note: str) -> Charge:
    call(ref, "capture", str(amount))
    return Charge(id="ch_1", amount=amount)


@capture.approval(role="finance")
def is_large(amount: Decimal) -> bool:
    return amount > 150


@capture.probe()
def find_charge(ctx: Ctx, ref: str, amount: Decimal) -> Landed[Charge] | NotLanded:
    if provider.hget(f"faults:{ref}", "look-up"):
        raise ConnectionResetError("the look-up is down")
    captured = any("capture" in entry for entry in provider.lrange(f"ledger:{ref}", 0, -1))
    return Landed(Charge(id="ch_found", amount=amount)) if captured else NotLanded()


@capture.remedy(idempotent=True)
def refund(ctx: Ctx, ref: str) -> None:
    call(ref, "refund")


@shop.retriable("email.confirm", settle=0, retry=ONCE)
def confirm(ctx: Ctx, ref: str, charge: str) -> None:
    call(ref, "confirm", charge)


@shop.readonly("stock.count", queue="unserved")
def count(ctx: Ctx, ref: str) -> int:
    return len(ref)


@shop.saga("order")
def order(plan: Plan, o: Order) -> Charge:
    plan.do(reserve, ref=o.ref, note=o.note)
    charge = plan.do(capture, ref=o.ref, amount=o.total, note=o.note)
    plan.do(confirm, ref=o.ref, charge=charge.id)
    return charge


@shop.saga("stocktake")
def stocktake(plan: Plan, o: Order) -> int:
    return plan.do(count, ref=o.ref)


class Edition(BaseModel):
    printer: str
    price: Decimal = Decimal(20)


class Signature(BaseModel):
    name: Annotated[str, AfterValidator(str.title)]


@shop.saga("preorder")
def preorder(plan: Plan, o: Order) -> None:
    edition = plan.wait_for("printed", Edition, timeout=3600)
    plan.do(reserve, ref=o.ref, note=edition.printer)
    plan.do(capture, ref=o.ref, amount=edition.price, note=o.note)


@shop.saga("signing")
def signing(plan: Plan, o: Order) -> None:
    plan.wait_for("arrived", timeout=3600)
    plan.do(reserve, ref=o.ref, note=plan.wait_for("signed", Signature, timeout=3600).name)


@shop.planner("fulfilment", unknown_steps="drop")
def fulfilment(menu: Menu, o: Order) -> None:
    menu.offer(reserve, ref=o.ref, note=menu.ask(max_length=o.longest_note))
    charge = menu.offer(capture, ref=o.ref, amount=o.total, note=o.note)
    with menu.optional():
        menu.offer(confirm, ref=o.ref, charge=charge.id)
