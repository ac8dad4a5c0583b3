"""A call that keeps reaching a worker which lacks its step, on a real Redis."""

from contextlib import closing

import msgspec
import pytest

from sagas import Ctx
from sagas.core.messages import queued_calls
from sagas.engine.executor import Executor
from sagas.engine.keeper import Keeper
from sagas.store.redis.local import LocalRedis
from sagas.transport.presence import Presence
from tests.api.processes import eventually
from tests.archive.site import HOUR, Site
from tests.matrix.till import Till


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture
def site(url, tmp_path):
    with closing(Site(url, f"sqlite:///{tmp_path}/sagas.db")) as site:
        announce(site, "old")
        yield site


def announce(site, code, queue="celery", lasts=HOUR):
    note = Presence(code, [queue], HOUR, 0, {}, [], "", code=code)
    site.redis.announce(msgspec.json.encode(note), lasts)


def miss(site, code="old"):
    def sent():
        Keeper(site.engine).send_messages()
        return site.sent

    # The wait before the message is sent again is a part of the worker's lease.
    site.engine.lease = 10
    worker = Executor(site.engine, lambda name: None, code_digest=code)
    worker.handle(*eventually(sent).popleft(), code, "task")
    return sent


def misses(run):
    return sum(event.type == "step_missing" for event in run.journal())


def test_no_miss_counts_while_the_queue_has_a_worker_with_other_code(site):
    announce(site, "new")
    run = site.order.start("tea")
    for _ in range(30):
        sent = miss(site)
    assert (run.summary().status, misses(run)) == ("running", 0)
    eventually(sent)
    site.work()
    assert (run.report().status, site.ledger) == ("completed", ["reserve tea", "charge tea"])
    assert not site.redis.client.exists(site.redis.keys.resends)


def test_it_counts_once_every_kind_of_worker_has_missed(site):
    announce(site, "older")
    run = site.order.start("tea")
    miss(site)
    assert misses(run) == 0
    miss(site, "older")
    assert misses(run) == 1


@pytest.mark.parametrize("other", [{"queue": "elsewhere"}, {"lasts": 0}])
def test_a_worker_that_could_never_be_given_the_call_is_not_waited_for(site, other):
    announce(site, "new", **other)
    run = site.order.start("tea")
    miss(site)
    assert misses(run) == 1


def test_a_worker_that_imports_more_steps_later_does_not_wait_for_itself(url, tmp_path):
    till = Till(tmp_path, url, namespace="lazy")
    shop, worker, run = till.shop, till.shop._executor, till.sale.start(None)
    note = Presence("w", ["celery"], HOUR, 0, {}, [], "", code=shop._code_digest())
    shop._announce(msgspec.json.encode(note), HOUR)

    @shop.readonly("late")
    def late(ctx: Ctx) -> None: ...

    [mail] = queued_calls(worker.engine.load(run.id).state)
    worker.lacks(mail, "w")
    assert misses(run) == 1
