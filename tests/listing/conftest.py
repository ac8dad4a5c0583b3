import pytest

from sagas.store.redis.local import LocalRedis


@pytest.fixture(scope="session")
def store_url(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("listing")) as redis:
        yield redis.url


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in ("SAGAS_APP", "SAGAS_STORE", "SAGAS_NAMESPACE", "SAGAS_ARCHIVE"):
        monkeypatch.delenv(name, raising=False)
