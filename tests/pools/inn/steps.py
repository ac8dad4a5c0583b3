import asyncio
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Annotated

from asgiref.sync import async_to_sync, sync_to_async
from celery import current_task
from django.db import connection
from django.utils import timezone
from pydantic import AfterValidator

from inn.app import app, greet, note, provider, shop
from inn.mail import confirm, mail
from sagas import Ctx, RetryPolicy

shop.include(mail)
ONCE = {"retry": RetryPolicy(times=0), "settle": 0.1}
sagas = {}


def saga(name, *steps):
    def plan(plan, _: None):
        return [plan.do(step) for step in steps][-1]

    sagas[name] = shop.saga(name)(plan)


def alone(kind="readonly", **options):
    """A step, and a saga of the same name that greets and then calls it."""

    def define(function):
        step = getattr(shop, kind)(function.__name__, **ONCE, **options)(function)
        saga(function.__name__, greet, step)
        return step

    return define


@app.task(name="start")
def start(name, key):
    sagas[name].start(None, key=key)


@app.task(name="bill")
def bill() -> bool:
    return bill.request.id is not None


saga("stay", greet, shop.from_task(bill, name="billing", kind="readonly"), confirm)
saga("billed", shop.from_task(bill, name="billed", kind="readonly"))


def task_seen():
    return f"{current_task.name} {current_task.request.id}"


@alone()
async def task_context(ctx: Ctx) -> list[str]:
    async def child():
        return task_seen()

    first = task_seen()
    # On a pool that runs several at once, another step takes the loop meanwhile.
    await asyncio.sleep(0.1)
    [in_child] = await asyncio.gather(child())
    parent = app.current_worker_task.request.id
    return [first, in_child, await asyncio.to_thread(task_seen), f"{current_task.name} {parent}"]


def query():
    """Whether it had to connect."""
    fresh = connection.connection is None
    connection.cursor().execute("select 1")
    return fresh


@alone()
async def django_context(ctx: Ctx) -> list:
    tenant = await sync_to_async(lambda: getattr(connection, "tenant", None))()
    fresh = [await sync_to_async(query)(), await asyncio.to_thread(query)]
    return [timezone.get_current_timezone_name(), tenant, *fresh]


together = []


@alone()
async def own_connection(ctx: Ctx) -> bool:
    together.append(ctx.run_id)
    while len(together) < 3:
        await asyncio.sleep(0.01)
    await sync_to_async(query)()
    return await sync_to_async(lambda: connection.chosen_for)() == current_task.request.id


def is_anothers_connection() -> bool:
    query()
    return getattr(connection, "chosen_for", None) != current_task.request.id


def is_own_connection(_: bool) -> bool:
    return not is_anothers_connection()


@shop.pivot("ruled", **ONCE)
async def ruled(ctx: Ctx) -> Annotated[bool, AfterValidator(is_own_connection)]:
    await sync_to_async(query)()
    return False


ruled.approval()(is_anothers_connection)
saga("ruled", ruled)
loops = set()


@alone()
async def unruly(ctx: Ctx) -> int:
    async def leave(error):
        raise error

    loops.add(loop := asyncio.get_running_loop())
    for error in (SystemExit(3), KeyboardInterrupt()):
        await asyncio.gather(leave(error), return_exceptions=True)
    loop.call_soon(sys.exit, 3)
    await asyncio.sleep(0.01)
    return len(loops)


@alone()
def bridged(ctx: Ctx) -> bool:
    async def is_shared():
        return asyncio.get_running_loop() in loops

    return async_to_sync(is_shared)()


@alone()
def process(ctx: Ctx) -> int:
    return os.getpid()


def stall(ctx):
    note(ctx.run_id, f"{os.getpid()} {current_task.request.id}")
    # Any thread but the main one is interrupted only between lines of Python.
    naps = 6_000 if threading.current_thread().name.startswith("sagas-") else 1
    for _ in range(naps):
        time.sleep(600 / naps)


@alone("pivot", approval="never", timeout=1, unavailable=ConnectionRefusedError)
def slow(ctx: Ctx) -> None:
    try:
        stall(ctx)
    finally:
        raise ConnectionRefusedError("while logging out")


@alone("pivot", approval="never", timeout=1)
async def slow_query(ctx: Ctx) -> None:
    await sync_to_async(stall)(ctx)


@alone("pivot", approval="never", timeout=0.3)
async def abandoned(ctx: Ctx) -> None:
    def charge():
        time.sleep(0.8)
        note(ctx.run_id, "charge")

    await asyncio.to_thread(charge)


@alone("pivot", approval="never", timeout=600, unavailable=ConnectionRefusedError)
def masked(ctx: Ctx) -> None:
    try:
        stall(ctx)
    finally:
        raise ConnectionRefusedError("while logging out")


@alone("pivot", approval="never", timeout=600)
async def threaded(ctx: Ctx) -> None:
    await asyncio.to_thread(stall, ctx)


@shop.pivot("endless", approval="never", timeout=600, **ONCE)
def endless(ctx: Ctx) -> None:
    stall(ctx)


@shop.readonly("stubborn", timeout=0.3)
def stubborn(ctx: Ctx) -> None:
    with suppress(BaseException):
        stall(ctx)


saga("endless", greet, endless)
saga("stubborn", stubborn, process)


@app.task(name="errand")
def errand(key):
    provider.rpush(f"ledger:{key}", "errand")
