from collections.abc import Iterator
from pathlib import Path

import pytest

from sagas.store.local import LocalRedis


@pytest.fixture
def server(tmp_path: Path) -> Iterator[LocalRedis]:
    with LocalRedis(tmp_path / "redis") as running:
        yield running
