"""Waiting in a queue is not being lost."""

from collections import Counter

import pytest

from sagas.store.redis.keys import Keys
from tests.faults.desk import NAMESPACE
from tests.faults.premises import FULL, Worker

RUNS, LEASES, LEASE = (10_000, 60, 1) if FULL else (200, 8, 0.5)
PATIENCE = 1500 if FULL else 150


@pytest.mark.timeout(2 * PATIENCE)
def test_a_keeper_with_no_worker_does_not_multiply_the_messages(site):
    keeper = Worker("solo", queue="nothing", lease=LEASE)
    site.employ(keeper=keeper)
    cases = [site.start("single", lease=LEASE) for _ in range(RUNS)]
    began = site.now()

    def kept_for():
        return int(site.redis.hget(Keys(NAMESPACE).pulse, "at") or 0) / 1000 - began

    site.until("the keeper's rounds", lambda: kept_for() > LEASES * LEASE, PATIENCE)
    assert RUNS <= site.redis.llen("celery") <= RUNS * 1.01
    assert site.providers.ledger().calls == []

    site.employ(keeper=keeper, one=Worker(lease=LEASE))
    site.until("the queue to drain", lambda: not site.redis.llen("celery"), PATIENCE)
    assert Counter(case.wait().status for case in cases) == {"completed": RUNS}
    applied = Counter(effect.order for effect in site.providers.ledger().effects)
    assert applied == dict.fromkeys((case.order for case in cases), 1)
    assert site.processes.log("one").count("] received") <= RUNS * 1.2
