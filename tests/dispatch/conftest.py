import pytest

from sagas.store.redis.local import LocalRedis


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("line")) as running:
        yield running
