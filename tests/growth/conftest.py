from contextlib import closing

import pytest

from sagas.store.redis.local import LocalRedis
from tests.archive.site import Site


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its own, since the tests read the server's counters."""
    with LocalRedis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def site(server, tmp_path):
    with closing(Site(server.url, f"sqlite:///{tmp_path}/sagas.db")) as site:
        yield site
