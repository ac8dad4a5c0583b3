import pytest

from sagas.store.redis.local import LocalRedis


@pytest.fixture(scope="package")
def url(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("redis")) as server:
        yield server.url
