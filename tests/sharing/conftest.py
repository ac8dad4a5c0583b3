import pytest
from redis import Redis

from sagas.store.redis.local import LocalRedis


@pytest.fixture(scope="module")
def _server(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("sharing")) as server:
        yield server


@pytest.fixture
def redis(_server):
    with Redis.from_url(_server.url, decode_responses=True) as client:
        client.flushall()
        yield client


@pytest.fixture
def url(_server, redis):
    """Of an empty Redis."""
    return _server.url
