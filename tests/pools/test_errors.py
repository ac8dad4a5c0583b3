"""An error counts as "it did nothing" only where that is proved."""

import asyncio
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio.to_thread
import pytest
from asgiref.sync import sync_to_async
from celery import Celery
from cryptography.fernet import Fernet
from pydantic import SecretStr

from sagas import Ctx, Landed, NotLanded, Rejected, RetryPolicy, Sagas, Unavailable
from sagas.engine.background_work import BackgroundWork
from sagas.engine.timeouts import StepTimeout, call_within, wait_out
from sagas.testing import Harness

ONCE = RetryPolicy(times=0)


class ClientError(Exception):
    def __init__(self, code):
        super().__init__(code)
        self.code = code


@pytest.fixture
def shop():
    return Sagas(Celery(set_as_current=False), secret_keys=[Fernet.generate_key()])


def run(shop, *steps):
    @shop.saga("s")
    def saga(plan, _: None):
        for step in steps:
            plan.do(step)

    with Harness(shop) as harness:
        report = harness.run(saga, None)
        [made] = harness.runs()
        assert made.verify() == []
        return report, made


def outcomes(made):
    return [event.data["outcome"] for event in made.journal() if event.type == "reported"]


@pytest.mark.parametrize("idempotent", [True, False])
@pytest.mark.parametrize("option", ["rejects", "unavailable"])
@pytest.mark.parametrize("landed", [True, False])
def test_the_probe_has_the_last_word_on_a_clients_error(shop, idempotent, option, landed):
    ledger, calls = [], []

    @shop.pivot("charge", approval="never", idempotent=idempotent, **{option: ClientError})
    def charge(ctx: Ctx) -> None:
        calls.append(ctx.key)
        if landed and not (idempotent and ledger):
            ledger.append(ctx.key)
        raise ClientError("said to the second try")

    @charge.probe()
    def find(ctx: Ctx) -> Landed[None] | NotLanded:
        return Landed(None) if ctx.key in ledger else NotLanded()

    report, _ = run(shop, charge)
    assert (report.status, len(ledger)) == (("completed", 1) if landed else ("compensated", 0))
    assert len(calls) == (1 if option == "rejects" or (landed and not idempotent) else 4)
    assert landed or "said to the second try" in report.reason.text


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (ClientError(429), "needs_human"),
        (Unavailable(), "compensated"),
        (Rejected(), "compensated"),
    ],
)
def test_only_the_steps_own_word_stands_without_its_probe(shop, error, status):
    @shop.pivot("charge", approval="never", unavailable=Exception)
    def charge(ctx: Ctx) -> None:
        raise error

    @charge.probe()
    def find(ctx: Ctx) -> Landed[None] | NotLanded:
        raise ConnectionRefusedError

    assert run(shop, charge)[0].status == status


def test_an_undo_that_landed_before_it_was_rejected_is_not_remedied_too(shop):
    ledger = []

    @shop.compensable("hold")
    def hold(ctx: Ctx) -> None:
        ledger.append("hold")

    @hold.undo(rejects=ClientError)
    def void(ctx: Ctx) -> None:
        ledger.append("void")
        raise ClientError("already void")

    @void.probe()
    def find(ctx: Ctx) -> Landed[None] | NotLanded:
        return Landed(None) if "void" in ledger else NotLanded()

    @hold.remedy()
    def refund(ctx: Ctx) -> None:
        ledger.append("refund")

    @shop.readonly("check")
    def check(ctx: Ctx) -> None:
        raise Rejected

    assert (run(shop, hold, check)[0].status, ledger) == ("compensated", ["hold", "void"])


async def never_false(error):
    return False


@pytest.mark.parametrize(
    ("options", "error", "outcome"),
    [
        ({"rejects": lambda e: e.code == 402}, ClientError(402), "rejected"),
        ({"rejects": lambda e: e.code == 402}, ClientError(500), "unknown"),
        ({"rejects": lambda e: e.code == 402}, TimeoutError(), "unknown"),
        ({"rejects": lambda e: never_false(e)}, ClientError(500), "unknown"),
        ({"rejects": lambda e: True}, Unavailable(), "unavailable"),
        ({"unavailable": [lambda e: e.code == 429, OSError]}, OSError(), "unavailable"),
        ({"rejects": ClientError, "unavailable": lambda e: e.code}, ClientError(1), "unavailable"),
        ({"rejects": lambda e: e.code, "unavailable": ClientError}, ClientError(1), "rejected"),
        ({"rejects": lambda e: True, "unavailable": lambda e: True}, OSError(), "unavailable"),
        ({"rejects": ClientError}, ExceptionGroup("", [ClientError(402)]), "unknown"),
    ],
)
def test_a_predicate_decides_an_outcome(shop, options, error, outcome):
    @shop.pivot("charge", approval="never", retry=ONCE, **options)
    def charge(ctx: Ctx) -> None:
        raise error

    assert outcomes(run(shop, charge)[1]) == [outcome]


def test_a_predicate_that_raises_is_logged_without_its_text(shop, caplog):
    def is_declined(error):
        raise KeyError("4242")

    @shop.pivot("charge", approval="never", rejects=is_declined)
    def charge(ctx: Ctx) -> None:
        raise OSError

    assert run(shop, charge)[0].unknown == ["charge"]
    assert 'is_declined of step "charge" failed on OSError with KeyError' in caplog.text
    assert "4242" not in caplog.text


def test_a_group_shows_its_members_and_masks_their_secrets(shop):
    @shop.pivot("charge", approval="never")
    def charge(ctx: Ctx, card: SecretStr) -> None:
        inner = ExceptionGroup("inner", [ClientError(f"{card.get_secret_value()} is over")])
        raise ExceptionGroup("both", [inner, OSError("reset"), OSError("reset")])

    @shop.saga("pay")
    def pay(plan, card: SecretStr):
        plan.do(charge, card=card)

    text = Harness(shop).run(pay, SecretStr("4242424242424242")).reason.text
    assert "ExceptionGroup: both [ClientError: ********** is over; OSError: reset]" in text


async def give_up_on(work):
    try:
        await asyncio.wait_for(work, 0.02)
    except TimeoutError:
        raise Unavailable from None


async def decline():
    raise Rejected


async def later(send):
    await asyncio.sleep(0.05)
    await asyncio.to_thread(send)


def on_own_pool(send):
    pool = ThreadPoolExecutor(1)
    try:
        return asyncio.wrap_future(pool.submit(send))
    finally:
        pool.shutdown(wait=False)


LEAVES = {
    "to_thread": lambda send: asyncio.to_thread(send),
    "own pool": on_own_pool,
    "sync_to_async": lambda send: sync_to_async(send, thread_sensitive=False)(),
    "anyio": lambda send: anyio.to_thread.run_sync(send),
    "shield": lambda send: asyncio.shield(later(send)),
    "own timeout": lambda send: give_up_on(asyncio.to_thread(send)),
    "gather": lambda send: asyncio.gather(decline(), later(send)),
    "gathered task": lambda send: asyncio.gather(decline(), asyncio.create_task(later(send))),
}


@pytest.mark.parametrize("how", LEAVES)
def test_a_request_that_outlives_its_step_is_not_sent_again(shop, how):
    ledger = []

    def send():
        time.sleep(0.4)
        ledger.append("charge")

    raises_by_itself = how.startswith(("gather", "own timeout"))

    @shop.pivot("charge", approval="never", timeout=30 if raises_by_itself else 0.2)
    async def charge(ctx: Ctx) -> None:
        await LEAVES[how](send)

    @charge.probe()
    def find(ctx: Ctx) -> Landed[None] | NotLanded:
        return Landed(None) if ledger else NotLanded()

    report, made = run(shop, charge)
    assert (report.status, ledger, outcomes(made)[-1]) == ("completed", ["charge"], "unknown")


def test_a_gathered_task_that_is_left_is_cancelled_at_the_timeout(shop):
    @shop.pivot("charge", approval="never", timeout=0.2)
    async def charge(ctx: Ctx) -> None:
        await asyncio.gather(decline(), asyncio.Event().wait())

    report, _ = run(shop, charge)
    assert report.unknown == ["charge"]
    assert "Rejected (a thread or task of the call was still at work)" in report.reason.text


def test_an_interrupted_join_is_waited_out():
    ledger = []

    def charge():
        thread = threading.Thread(target=lambda: (time.sleep(0.4), ledger.append("charge")))
        thread.start()
        thread.join()

    with pytest.raises(StepTimeout) as raised:
        call_within(charge, 0.1, False)
    wait_out(BackgroundWork(), raised.value, 0)
    assert ledger == ["charge"]


def test_work_that_sends_no_request_is_not_waited_for(shop, monkeypatch):
    over, kept = threading.Event(), []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: over.wait(30))

    async def keep_alive():
        await asyncio.gather(asyncio.Event().wait(), asyncio.Event().wait())

    @shop.compensable("hold")
    def hold(ctx: Ctx) -> None: ...

    @hold.undo(retry=ONCE)
    async def void(ctx: Ctx) -> None:
        kept.append(asyncio.create_task(keep_alive()))
        await give_up_on(asyncio.get_running_loop().getaddrinfo("bank", 443))

    @shop.readonly("check")
    async def check(ctx: Ctx) -> None:
        await asyncio.gather(decline(), asyncio.to_thread(over.wait, 30))

    try:
        assert outcomes(run(shop, hold, check)[1]) == ["landed", "rejected", "unavailable"]
    finally:
        over.set()
        for task in kept:
            task.get_loop().call_soon_threadsafe(task.cancel)
