from collections.abc import Iterator
from pathlib import Path

import pytest

from sagas.store.redis.local import LocalRedis
from tests.matrix.servers import Servers, open_servers


@pytest.fixture
def server(tmp_path: Path) -> Iterator[LocalRedis]:
    with LocalRedis(tmp_path / "redis") as running:
        yield running


@pytest.fixture
def servers(tmp_path: Path) -> Iterator[Servers]:
    with open_servers(tmp_path / "servers") as running:
        yield running
