import json
import secrets
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa

from sagas.store.redis.local import LocalRedis
from tests.api.processes import ROOT, worker
from tests.outbox.counter import Counter


@pytest.fixture(scope="session")
def counter_store(tmp_path_factory):
    """A Redis with a worker that relays nothing."""
    folder = tmp_path_factory.mktemp("counter")
    with (
        LocalRedis(folder) as server,
        worker(folder / "log", "tests.outbox.counter:app", "-P", "solo", COUNTER_STORE=server.url),
    ):
        yield server.url


@pytest.fixture
def open_counter(counter_store):
    opened = []

    def open_one(url, store=counter_store, migrate=True, **options):
        opened.append(Counter(store, url, f"{secrets.token_hex(4)}-", **options))
        if migrate:
            opened[-1].outbox.database.migrate()
        return opened[-1]

    yield open_one
    for counter in opened:
        counter.close()


@pytest.fixture(scope="session")
def _shared_database(_postgres):
    """One is enough, and each new one is hundreds of files."""
    _postgres.start()
    return _postgres.database()


@pytest.fixture
def postgres_url(postgres, _shared_database, connect):
    with connect(_shared_database).begin() as tx:
        tx.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return _shared_database


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/sagas.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def counter(open_counter, database_url):
    return open_counter(database_url)


@pytest.fixture
def lite(open_counter, tmp_path):
    """For what does not depend on the database."""
    return open_counter(f"sqlite:///{tmp_path}/lite.db")


@pytest.fixture
def connect():
    """The application's own engine."""
    engines = []

    def make(url, **options):
        url = url.replace("postgresql:", "postgresql+psycopg:")
        engines.append(sa.create_engine(url, **options))
        return engines[-1]

    yield make
    for engine in engines:
        engine.dispose()


@pytest.fixture(scope="session")
def apart():
    """Runs a function of `scenes` in a process of its own, and gives its exit status."""
    command = [sys.executable, "-m", "tests.outbox.scenes"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as parent, closing(parent.stdin):

        def run(scene, counter, *args):
            call = [scene, counter.store, counter.url, counter.prefix, *args]
            print(json.dumps(call), file=parent.stdin, flush=True)
            return int(parent.stdout.readline())

        yield run
