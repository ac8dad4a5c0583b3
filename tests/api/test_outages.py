import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from celery import Celery

from sagas import Client, InvalidPlan, Sagas, StoreUnavailable
from sagas.admin.namespace import run_keeper
from sagas.store.redis.local import LocalRedis
from tests.api.bank import Bank, Payment
from tests.api.processes import PATIENCE
from tests.support.ports import free_port

SMALL = Payment(amount=Decimal(1))


def test_start_gives_up_on_a_store_that_refuses_or_never_answers() -> None:
    with socket.create_server(("127.0.0.1", 0)) as mute, ThreadPoolExecutor() as pool:
        urls = [f"redis://127.0.0.1:{port}/0" for port in (free_port(), mute.getsockname()[1])]
        calls = [pool.submit(Bank(url).transfer.start, SMALL) for url in urls]
        calls += [pool.submit(Client(url).find, key="k") for url in urls]
        for call, url in zip(calls, urls * 2, strict=True):
            with pytest.raises(StoreUnavailable, match=url):
                call.result(PATIENCE)


@pytest.mark.parametrize("silent", [False, True])
def test_a_run_started_with_the_broker_away_is_finished_by_a_keeper(
    bank: Bank, silent: bool
) -> None:
    with ThreadPoolExecutor() as pool, socket.create_server(("127.0.0.1", 0)) as mute:
        broker = f"redis://127.0.0.1:{mute.getsockname()[1] if silent else free_port()}/0"
        cut_off = Bank(bank.url, app=Celery(broker=broker, set_as_current=False))
        run = pool.submit(cut_off.transfer.start, SMALL).result(PATIENCE / 3)
        assert run.wait(PATIENCE).status == "completed"
    assert bank.calls(run.id) == ["hold", "pay", "notify"]


def test_a_keeper_whose_broker_hangs_still_keeps_its_timers(server: LocalRedis) -> None:
    stop = threading.Event()
    with ThreadPoolExecutor() as pool, socket.create_server(("127.0.0.1", 0)) as mute:
        # A timeout of the app's own wins over the library's, so this send hangs to the end.
        options = {"broker_transport_options": {"socket_timeout": 2 * PATIENCE}}
        broker = f"redis://127.0.0.1:{mute.getsockname()[1]}/0"
        keeping = Bank(server.url, app=Celery(broker=broker, set_as_current=False, **options))
        bank = Bank(server.url)
        step = bank.shop.readonly("never-served")(lambda ctx: None)
        hurried = bank.shop.saga("hurried", deadline=2)(lambda plan, _: plan.do(step))
        pool.submit(run_keeper, keeping.shop, stop)
        try:
            bank.transfer.start(SMALL)
            with mute.accept()[0]:
                assert hurried.start(None).wait(PATIENCE).status == "compensated"
        finally:
            stop.set()


def test_a_caller_rides_out_a_restart_of_redis(server: LocalRedis) -> None:
    bank = Bank(server.url)
    first = bank.transfer.start(SMALL, key="k")
    server.kill()
    server.start()
    assert bank.transfer.start(SMALL, key="k") == first
    bank.transfer.start(SMALL)
    assert bank.redis.llen("celery") == 2


def test_the_store_is_the_broker_unless_that_is_no_redis(server: LocalRedis) -> None:
    app = Celery(broker="memory://", set_as_current=False)
    with pytest.raises(InvalidPlan, match="store="):
        Sagas(app).find(key="k")
    shop = Sagas(app, namespace="bank")
    app.conf.broker_url = server.url
    run = Bank(server.url).transfer.start(SMALL, key="k")
    assert shop.find(key="k") == run
