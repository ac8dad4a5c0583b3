"""Every message reaches two workers at the same moment."""

import json
import re
import threading

import pytest
from redis import Redis

from saga_workers.cluster import Pool
from tests.shop.actions import FULFILLED, PAID, UNWOUND

TWINS = ("left", "right")


@pytest.fixture(scope="module")
def pools():
    return {name: Pool((name,)) for name in TWINS}


@pytest.fixture
def doubled(cluster):
    """Copies each message from the shop's queues to both workers, and lists their task ids."""
    task_ids, done = [], threading.Event()

    def relay():
        with Redis.from_url(cluster.redis.url) as broker:
            while not done.is_set():
                if popped := broker.brpop(["payments", "fulfilment"], timeout=0.1):
                    task_ids.append(json.loads(popped[1])["headers"]["id"])
                    with broker.pipeline() as both:
                        for queue in TWINS:
                            both.lpush(queue, popped[1])
                        both.execute()

    thread = threading.Thread(target=relay)
    thread.start()
    yield task_ids
    done.set()
    thread.join()


def test_each_call_is_made_once_though_every_message_comes_twice(cluster, new_case, doubled):
    # The unkeyed capture has nothing but the engine to stop a second charge.
    completing, unwinding = ([new_case() for _ in range(10)] for _ in range(2))
    for case in unwinding:
        case.fault("payment.capture", "reject")
    for case in completing + unwinding:
        case.start(90, saga="order_unkeyed")
    for case in completing + unwinding:
        case.wait()

    def both_ran_every_message():
        logs = [cluster.processes.log(name) for name in TWINS]
        ended = [set(re.findall(r"\[(\w+)\] (?:succeeded|raised)", log)) for log in logs]
        return set(doubled) <= set.intersection(*ended)

    cluster.until("both workers to run every message", both_ran_every_message)
    assert len(doubled) >= 5 * 20
    for case in completing:
        assert case.wait().status == "completed"
        assert [call.action for call in case.calls()] == case.applied() == FULFILLED
    for case in unwinding:
        assert case.wait().status == "compensated"
        assert [call.action for call in case.calls()] == [*PAID, "payment.void", "stock.release"]
        assert case.applied() == UNWOUND
