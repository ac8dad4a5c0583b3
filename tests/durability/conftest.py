import pytest

from tests.matrix.servers import open_servers


@pytest.fixture
def servers(tmp_path):
    with open_servers(tmp_path / "servers") as running:
        yield running


@pytest.fixture(autouse=True)
def _no_variable(monkeypatch):
    monkeypatch.delenv("SAGAS_DURABILITY", raising=False)
