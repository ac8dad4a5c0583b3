from contextlib import closing

import pytest

from sagas.store.redis.local import LocalRedis
from tests.archive.site import TABLES, Site


@pytest.fixture(scope="session")
def archive_redis(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture(scope="session")
def archive_postgres(_postgres):
    """One database, emptied after each test, since making one takes longer than most tests."""
    _postgres.start()
    return _postgres.database()


@pytest.fixture
def small_site(archive_redis, tmp_path):
    """For what does not depend on the database."""
    with closing(Site(archive_redis, f"sqlite:///{tmp_path}/sagas.db")) as site:
        yield site


@pytest.fixture
def postgres_site(archive_redis, archive_postgres, postgres):
    with closing(Site(archive_redis, archive_postgres)) as site:
        yield site
        postgres.start()
        for table in TABLES:
            site.sql(f"DELETE FROM sagas_{table}")


@pytest.fixture(params=["small_site", "postgres_site"], ids=["sqlite", "postgresql"])
def site(request):
    return request.getfixturevalue(request.param)
