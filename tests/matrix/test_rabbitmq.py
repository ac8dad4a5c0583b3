"""RabbitMQ as the broker, with Redis as the store, and no Celery setting."""

from collections.abc import Iterator
from pathlib import Path

import psutil
import pytest

from sagas.store.redis.local import LOOPBACK, LocalRedis
from tests.matrix.rabbit import Rabbit
from tests.matrix.site import Site, open_site, size

pytestmark = pytest.mark.timeout(size(400, 900))


def living_in(folder: Path) -> list[psutil.Process]:
    processes = psutil.process_iter(["environ"])
    return [each for each in processes if (each.info["environ"] or {}).get("HOME") == str(folder)]


@pytest.fixture(scope="module")
def rabbit(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Rabbit]:
    folder = tmp_path_factory.mktemp("rabbit")
    node = Rabbit(folder)
    try:
        node.start()
        sockets = [each for process in living_in(folder) for each in process.net_connections()]
        addresses = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
        assert addresses - {"::1"} == {LOOPBACK}
        yield node
    finally:
        node.kill()
    node.processes.until("every Erlang process to end", lambda: not living_in(folder))


@pytest.fixture
def site(rabbit: Rabbit, server: LocalRedis, tmp_path: Path) -> Iterator[Site]:
    conf = {"task_default_queue": tmp_path.name}
    with open_site(tmp_path, rabbit.url, store=server.url, conf=conf) as opened:
        yield opened


def depth(site: Site) -> int:
    return site.till.shop._wired.engine.transport.depth(site.till.app.conf.task_default_queue)


def test_runs_complete_and_a_worker_killed_after_its_effect_repeats_nothing(site: Site) -> None:
    site.start_worker()
    site.sell(size(10, 500))
    for run in site.acknowledged:
        site.until("a run to complete", lambda run=run: run.summary().status == "completed")
    assert site.till.shop._store.command("KEYS", "_kombu*") == []

    caught = site.catch_mid_call()
    site.processes.kill("w")
    site.start_worker()
    site.audit()
    assert "probe_claimed" in [event.type for event in caught.journal()]


def test_runs_end_though_their_queue_was_purged(site: Site) -> None:
    count = size(10, 500)
    site.sell(count)
    site.until("the messages to arrive", lambda: depth(site) == count)
    assert site.till.app.control.purge() == count
    site.start_worker()
    site.audit()


def test_workers_and_callers_outlive_the_broker(site: Site, rabbit: Rabbit) -> None:
    site.start_worker("async", "-P", "sagas", "-E")
    site.catch_mid_call()
    site.start_worker()
    site.catch_mid_call()
    site.sell(size(10, 200))
    rabbit.kill()
    site.sell(3)
    rabbit.start()
    site.sell(3)
    site.audit()
    site.processes.kill("w")
    site.sell(3)
    site.audit()
