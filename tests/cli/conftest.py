import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress

import pytest

from sagas.store.redis.local import LocalRedis
from tests.cli.desk import HERE, Desk


@pytest.fixture(scope="session")
def bookshop_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """A Redis with a worker of the bookshop on it."""
    folder = tmp_path_factory.mktemp("bookshop")
    command = [sys.executable, "-m", "celery", "-A", "bookshop", "worker", "-c", "2"]
    command += ["-Q", "celery,stock", "--without-mingle", "--without-gossip"]
    with LocalRedis(folder) as redis, (folder / "worker.log").open("wb") as log:
        env = os.environ | {"BOOKSHOP_URL": redis.url}
        worker = subprocess.Popen(
            command, cwd=HERE, env=env, stdout=log, stderr=log, start_new_session=True
        )
        try:
            yield redis.url
        finally:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()


@pytest.fixture
def no_settings(monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory) -> None:
    # With no store named, a command would turn to the guards' own.
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
    for name in ("SAGAS_APP", "SAGAS_STORE", "SAGAS_NAMESPACE"):
        monkeypatch.delenv(name, raising=False)
    # The command adds its working directory.
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def desk(bookshop_url: str, no_settings: None, monkeypatch: pytest.MonkeyPatch) -> Iterator[Desk]:
    monkeypatch.setenv("BOOKSHOP_URL", bookshop_url)
    monkeypatch.setenv("SAGAS_APP", "bookshop")
    monkeypatch.chdir(HERE)
    desk = Desk(bookshop_url)
    earlier = set(desk.client.runs())
    yield desk
    for run in set(desk.client.runs()) - earlier:
        assert run.verify() == []
    desk.redis.close()
