"""The broker is only a hint."""

import pytest
from redis import Redis

from saga_workers.settings import Settings
from tests.shop.actions import FULFILLED


@pytest.fixture(scope="module")
def settings():
    return Settings(lease=2)


@pytest.mark.parametrize("queue", ["fulfilment", "payments"])
def test_every_run_ends_though_its_queue_was_emptied(cluster, new_case, queue):
    cluster.kill_worker(queue)
    cases = [new_case() for _ in range(10)]
    for case in cases:
        case.start(90)
    with Redis.from_url(cluster.redis.url) as broker:
        cluster.until("the messages", lambda: broker.llen(queue) >= len(cases))
        assert broker.delete(queue) == 1
    cluster.start_workers(queue)
    for case in cases:
        assert case.wait().status == "completed"
        assert case.applied() == FULFILLED
