import secrets
import time
from collections.abc import Iterator

import pytest

from sagas.engine.ports import Store
from sagas.store.memory import MemoryStore
from sagas.store.redis.local import LocalRedis
from sagas.store.redis.store import RedisStore


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[LocalRedis]:
    with LocalRedis(tmp_path_factory.mktemp("redis")) as running:
        yield running


@pytest.fixture
def on_redis(server: LocalRedis) -> Iterator[RedisStore]:
    store = RedisStore(server.url, secrets.token_hex(4))
    yield store
    store.close()


@pytest.fixture(params=["redis", "memory"])
def store(request: pytest.FixtureRequest) -> Store:
    if request.param == "memory":
        return MemoryStore(lambda: time.time_ns() // 1_000_000)
    found: Store = request.getfixturevalue("on_redis")
    return found
