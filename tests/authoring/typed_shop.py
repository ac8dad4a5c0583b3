"""A user's module. Strict mypy must object to the marked lines, and to no others."""

from decimal import Decimal
from typing import assert_type

from celery import Celery
from pydantic import BaseModel

from sagas import Alert, Ctx, Landed, Menu, NotLanded, Plan, Report, RetryPolicy, Run, Sagas

shop = Sagas(Celery("typed", broker="memory://", set_as_current=False))


class Order(BaseModel):
    sku: str
    total: Decimal


class Receipt(BaseModel):
    id: str


@shop.compensable("reserve", idempotent=True, rejects=KeyError, retry=RetryPolicy(times=2))
def reserve(ctx: Ctx, sku: str, qty: int = 1) -> Receipt:
    return Receipt(id=ctx.key)


@reserve.undo(when_unknown=True)
def release(ctx: Ctx, result: Receipt | None) -> None: ...


@shop.pivot("capture", timeout=10)
async def capture(ctx: Ctx, hold: str, amount: Decimal) -> Receipt:
    return Receipt(id=hold)


@capture.probe()
def find(ctx: Ctx) -> Landed[Receipt] | NotLanded:
    return NotLanded()


@capture.approval(role="finance")
def is_large(amount: Decimal) -> bool:
    return amount > 150


@shop.saga("order")
def order(plan: Plan, o: Order) -> Receipt:
    held = assert_type(plan.do(reserve.named("first"), sku=o.sku), Receipt)
    return assert_type(plan.do(capture, held.id, amount=o.total), Receipt)


@shop.on("needs_human")
def page(alert: Alert) -> None: ...


@shop.saga("shapes")
def shapes(plan: Plan, orders: list[Order]) -> None:
    held = assert_type(plan.map(orders, lambda o: plan.do(reserve, o.sku)), list[Receipt])
    pair = plan.parallel(lambda: held[0].id, lambda: plan.wait_for("go", Receipt, timeout=5))
    assert_type(pair, tuple[str, Receipt])
    assert_type(plan.choose(plan.present(pair[0]), lambda: pair[1]), Receipt | None)
    assert_type(plan.choose(plan.present(pair[0]), lambda: pair[1], lambda: pair[0]), Receipt | str)


@shapes.locks
def skus(orders: list[Order]) -> list[str]:
    return [o.sku for o in orders]


@order.locks(timeout=60)
def sku(o: Order) -> list[str]:
    return [o.sku]


@shop.planner("fulfilment", unknown_steps="drop")
def fulfilment(menu: Menu, o: Order) -> Receipt:
    held = assert_type(menu.offer(reserve, o.sku, qty=menu.ask(le=3)), Receipt)
    return assert_type(menu.offer(capture, held.id, o.total), Receipt)


async def agents(o: Order) -> None:
    assert_type(await fulfilment.aio.start("[]", o), Run[Receipt])
    with shop.session("k", idle=None) as s:
        assert_type(s.do(capture, "h", o.total), Receipt)
        s.do(reserve, sku=3)  # wrong
        s.undo(lats=3)  # wrong
    async with shop.session("k") as later:
        assert_type(await later.do(reserve, o.sku), Receipt)
        assert_type((await later.undo(last=1, by="ada")).standing, list[str])


async def right(o: Order) -> None:
    run = assert_type(order.start(o, key="k"), Run[Receipt])
    assert_type(run.wait(timeout=3).result, Receipt | None)
    assert_type(await (await order.aio.start(o)).aio.cancel(by="ada"), Report[Receipt])
    assert_type(await capture(Ctx(), "h", o.total), Receipt)


def wrong(plan: Plan, o: Order, run: Run[Receipt]) -> None:
    plan.do(reserve, sku=o.total)  # wrong
    plan.do(reserve)  # wrong
    plan.do(reserve, sku=o.sku, colour="red")  # wrong
    plan.do(capture, plan.do(reserve, o.sku), o.total)  # wrong
    plan.do(release, None)  # wrong
    plan.map([o], lambda each: each.colour)  # wrong
    plan.require(o.sku, "why")  # wrong
    order.locks(skus)  # wrong
    order.start(o.sku)  # wrong
    order.start(o, key=1)  # wrong
    shop.pivot("p", idempotant=True)  # wrong
    run.wait(until="done")  # wrong
    run.cancel(who="ada")  # wrong
