from collections.abc import Iterator
from pathlib import Path

import pytest

from sagas import Client
from sagas.store.redis.local import LocalRedis
from tests.api.bank import QUEUES, Bank
from tests.api.processes import worker


def assert_every_run_verifies(url: str) -> None:
    for namespace in ("bank", "branch"):
        runs = Client(url, namespace=namespace).runs()
        assert {run.id: problems for run in runs if (problems := run.verify())} == {}


@pytest.fixture(scope="session")
def bank(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Bank]:
    """The application, with a prefork worker."""
    folder = tmp_path_factory.mktemp("bank")
    with LocalRedis(folder) as server:
        options = ("-c", "2", "-Q", QUEUES)
        with worker(folder / "worker.log", "tests.api.served", *options, BANK_URL=server.url):
            yield Bank(server.url)
        assert_every_run_verifies(server.url)


@pytest.fixture
def server(tmp_path: Path) -> Iterator[LocalRedis]:
    """A Redis that no worker serves."""
    with LocalRedis(tmp_path) as running:
        yield running
        running.start()
        assert_every_run_verifies(running.url)
