from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

import pytest
import redis
from celery import Celery

from sagas import Client, NotFound
from sagas.store.redis.local import LocalRedis
from tests.api.processes import PATIENCE, eventually, worker
from tests.support.spawned import pool_flags


class Guest:
    """Has none of the inn's code, so that Django is never set up in this process."""

    def __init__(self, pool, url, log):
        self.pool, self.log, self.client = pool, log, Client(url)
        self.app = Celery(broker=url, set_as_current=False)
        self.redis = redis.Redis.from_url(url, decode_responses=True)

    def start(self, saga, times=1):
        keys = [uuid4().hex for _ in range(times)]
        for key in keys:
            self.app.send_task("start", (saga, key))
        return [self.find(key) for key in keys]

    def find(self, key):
        def look():
            with suppress(NotFound):
                return self.client.find(key=key)

        return eventually(look)

    def run(self, saga):
        return self.start(saga)[0].wait(PATIENCE)

    def result(self, saga):
        report = self.run(saga)
        assert report.status == "completed", report.reason
        return report.result

    def ledger(self, run_id):
        return self.redis.lrange(f"ledger:{run_id}", 0, -1)


@contextmanager
def open_inn(pool, folder):
    slots = "4" if pool in ("threads", "gevent", "sagas") else "1"
    flags = (*pool_flags(pool), "-c", slots, "-l", "INFO")
    with LocalRedis(folder / "redis") as server:
        env = {
            "DJANGO_SETTINGS_MODULE": "inn.settings",
            "INN_BROKER": server.url,
            "INN_DB": str(folder / "inn.db"),
            "PYTHONPATH": str(Path(__file__).parent),
        }
        with worker(folder / "log", "inn.app:app", *flags, **env):
            guest = Guest(pool, server.url, folder / "log")
            with guest.app, guest.redis:
                yield guest


@pytest.fixture(scope="module")
def inns(tmp_path_factory):
    """Each pool's worker starts when it is first wanted, and serves all the tests."""
    with ExitStack() as stack:
        yield cache(lambda pool: stack.enter_context(open_inn(pool, tmp_path_factory.mktemp(pool))))


@pytest.fixture
def inn(request, inns):
    return inns(request.param)
