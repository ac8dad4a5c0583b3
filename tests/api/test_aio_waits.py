"""While an `.aio` call waits, it holds no thread and its loop goes on."""

import asyncio
import os
import signal
import socket
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

import pytest
from celery import Celery
from celery.signals import before_task_publish
from pydantic import AfterValidator, BaseModel, Field, PlainSerializer

from sagas import Ctx, Plan, Sagas, StoreUnavailable
from sagas.engine import background_work
from sagas.engine.timeouts import call_within
from sagas.store.redis.local import LocalRedis
from tests.api.bank import Bank, Payment
from tests.api.processes import PATIENCE, eventually

ONE = Payment(amount=Decimal(1))


@contextmanager
def never_blocking() -> Iterator[None]:
    """Fails if this thread waits on a socket, a database or a sleep."""
    mine, blocked = threading.get_ident(), list[str]()

    def watched(name: str, real: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **named: Any) -> Any:
            # The loop's own sockets have a timeout of 0.
            waits = not isinstance(args[0], socket.socket) or args[0].gettimeout() != 0
            if waits and threading.get_ident() == mine:
                blocked.append(name)
            return real(*args, **named)

        return call

    waiters = [(socket.socket, name) for name in ("connect", "recv", "recv_into")]
    with pytest.MonkeyPatch.context() as patch:
        for owner, name in (*waiters, (time, "sleep"), (sqlite3.dbapi2, "connect")):
            patch.setattr(owner, name, watched(name, getattr(owner, name)))
        yield
    assert blocked == []


@contextmanager
def frozen(bank: Bank) -> Iterator[Callable[[], None]]:
    """Redis answers nothing, until the block ends or calls what it is given."""
    pid = bank.redis.info()["process_id"]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield lambda: os.kill(pid, signal.SIGCONT)
    finally:
        os.kill(pid, signal.SIGCONT)


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.002)


def waiting_for_redis(bank: Bank) -> int:
    return len(bank.shop._store._plain._line.get().under_way)


@pytest.mark.parametrize("publishes", [False, True])
def test_no_call_blocks_the_loop_from_the_first_one_on(bank: Bank, publishes: bool) -> None:
    async def main(fresh: Bank) -> None:
        run = await fresh.transfer.aio.start(Payment(amount=Decimal(180)), key=f"free-{publishes}")
        [request] = (await run.aio.wait(PATIENCE)).approvals
        await run.aio.approve(request.id)
        assert (await run.aio.wait(PATIENCE, until="ended")).status == "completed"
        assert await fresh.shop.aio.get(run.id) == await fresh.shop.aio.find(key=run.key)
        assert await fresh.shop.aio.find(key="none") is None
        assert (await run.aio.summary()).status == (await run.aio.report()).status
        assert await run.aio.verify() == []
        assert len(await run.aio.journal()) == len((await run.aio.export())["journal"])
        assert "completed" in (await run.aio.why())[0]
        assert (await run.aio.preview_undo()) and (await run.aio.actions())
        assert (await run.aio.redact()).status == "completed"
        async with fresh.shop.aio.session(f"free-session-{publishes}") as session:
            await session.keep()

    def receiver(**_: object) -> None:
        """With one of these, a message goes through Celery."""

    if publishes:
        before_task_publish.connect(receiver)
    try:
        with never_blocking():
            asyncio.run(main(Bank(bank.url)))
    finally:
        before_task_publish.disconnect(receiver)


def test_the_archive_is_read_off_the_loop(server: LocalRedis, tmp_path: Any) -> None:
    def build() -> tuple[Sagas, Any]:
        app = Celery("old", broker=server.url, set_as_current=False)
        shop = Sagas(app, namespace="old", archive=f"sqlite:///{tmp_path}/a.db", retention=0)

        @shop.readonly("look")
        def look(ctx: Ctx) -> None: ...

        @shop.saga("glance")
        def glance(plan: Plan, payment: Payment) -> None:
            plan.do(look)

        return shop, glance

    shop, glance = build()
    archive = shop._wired.archive
    archive.database.migrate()
    run = glance.start(ONE)
    run.cancel()
    eventually(lambda: [archive.tick(shop._wired.engine)] and shop._store.tombstones.at(run.id))

    async def main() -> str:
        found = await build()[0].aio.get(run.id)
        assert (await found.aio.report()).status == "compensated"
        return (await found.aio.redact()).status

    with never_blocking():
        assert asyncio.run(main()) == "compensated"


def slowly(value: Any = None) -> Any:
    time.sleep(0)
    return value


class Validated(BaseModel):
    metadata: Annotated[int, AfterValidator(slowly)] = 1


class Serialized(BaseModel):
    number: Annotated[int, PlainSerializer(slowly)] = 1


class Defaulted(BaseModel):
    number: int = Field(default_factory=lambda: slowly(1))


@dataclass
class Initialised:
    def __post_init__(self) -> None:
        slowly()


@pytest.mark.parametrize("cls", [Validated, Serialized, Defaulted, Initialised])
def test_the_users_own_code_may_block(server: LocalRedis, cls: Any) -> None:
    shop = Sagas(Celery("own", broker=server.url, set_as_current=False))

    def look(ctx, given): ...

    def glance(plan, given):
        plan.wait_for("word", cls, timeout=600)

    look.__annotations__ = glance.__annotations__ = {"given": cls}
    step, saga = shop.readonly("look")(look), shop.saga("glance")(glance)
    saga.locks(lambda given: slowly(["one"]))
    saga.limit(1)(lambda given: slowly("all"))
    given, kit = {"metadata": 2} if cls is Validated else {}, shop.toolkit([step], timeout=0)

    async def main() -> None:
        run = await saga.aio.start(given, key="k")
        await run.aio.signal("word", given)
        assert "signalled" in [event.type for event in await run.aio.journal()]
        assert (await shop.aio.session("s").submit(step, given)).id == "look"
        assert (await kit.aio.call("chat", "1", "look", {"given": given})).outcome == "unknown"

    with never_blocking():
        asyncio.run(main())


def test_a_start_that_runs_none_of_the_users_code_takes_no_thread(server: LocalRedis) -> None:
    bank = Bank(server.url)

    async def main() -> None:
        (threads := ThreadPoolExecutor()).shutdown()
        asyncio.get_running_loop().set_default_executor(threads)
        assert (await bank.transfer.aio.start(ONE, key="k")).key == "k"

    asyncio.run(main())


@pytest.mark.parametrize(
    "call", ["summary", "why", "actions", "journal", "verify", "export", "preview_undo"]
)
def test_hundreds_of_calls_wait_for_redis_with_no_thread_each(
    server: LocalRedis, call: str
) -> None:
    bank = Bank(server.url)
    run = bank.transfer.start(ONE)

    async def main() -> None:
        before = set(threading.enumerate())
        with frozen(bank):
            calls = asyncio.gather(*(getattr(run.aio, call)() for _ in range(300)))
            await until(lambda: waiting_for_redis(bank) == 300)
            assert [each.name for each in set(threading.enumerate()) - before] == ["sagas-redis"]
        assert await calls == [getattr(run, call)()] * 300

    asyncio.run(main())


def test_calls_that_find_redis_away_fail_without_blocking_the_loop(server: LocalRedis) -> None:
    bank = Bank(server.url)
    run = bank.transfer.start(ONE)
    server.kill()

    async def main() -> list[Any]:
        calls = (bank.transfer.aio.start(ONE), Bank(server.url).transfer.aio.start(ONE))
        return await asyncio.gather(*calls, run.aio.cancel(), return_exceptions=True)

    with never_blocking():
        assert {type(error) for error in asyncio.run(main())} == {StoreUnavailable}


def test_a_cancelled_start_is_finished_before_its_loop_closes(server: LocalRedis) -> None:
    bank = Bank(server.url)

    async def main() -> None:
        start = asyncio.create_task(bank.transfer.aio.start(ONE, key="k"))
        await until(lambda: waiting_for_redis(bank))
        start.cancel()
        with pytest.raises(asyncio.CancelledError):
            await start
        threading.Timer(0.05, thaw).start()

    with frozen(bank) as thaw:
        asyncio.run(main())
    assert bank.shop.find(key="k")
    assert bank.redis.llen("celery") == 1


def test_a_loop_that_is_closed_under_a_call_fails_no_other(server: LocalRedis) -> None:
    bank, loop = Bank(server.url), asyncio.new_event_loop()
    run = bank.transfer.start(ONE)
    with frozen(bank):
        left = loop.create_task(run.aio.summary())
        loop.run_until_complete(until(lambda: waiting_for_redis(bank)))
        left.cancel()
        loop.run_until_complete(asyncio.wait([left]))
        loop.close()
    assert asyncio.run(run.aio.summary()).status == run.summary().status == "running"


def test_a_sessions_run_can_be_read_on_the_loop_while_its_lock_is_held(server: LocalRedis) -> None:
    bank = Bank(server.url)

    async def main() -> None:
        session = bank.shop.aio.session("held")
        for call in (session.__aenter__(), session.keep()):
            with frozen(bank):
                task = asyncio.create_task(call)
                await until(session._driver._lock._lock.locked)
            assert session.run.key == "held"
            await task

    asyncio.run(main())


def test_a_step_that_gives_up_on_a_call_is_at_work_until_that_ends(server: LocalRedis) -> None:
    bank, work = Bank(server.url), background_work.BackgroundWork()

    async def step() -> None:
        start = asyncio.create_task(bank.transfer.aio.start(ONE, key="inner"))
        await until(lambda: waiting_for_redis(bank))
        start.cancel()

    with frozen(bank):
        with background_work.collecting(work):
            call_within(step, PATIENCE, True)
        assert work.at_work
    eventually(lambda: not work.at_work)
    assert bank.shop.find(key="inner")
