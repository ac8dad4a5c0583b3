import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from sagas.engine.ports import Store
from sagas.store.memory import MemoryStore
from sagas.store.redis.local import LocalRedis, find_server
from sagas.store.redis.store import RedisStore
from tests.store.commits import Start, eventually
from tests.support.ports import free_port


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[LocalRedis]:
    with LocalRedis(tmp_path_factory.mktemp("redis")) as running:
        yield running


@pytest.fixture
def on_redis(server: LocalRedis) -> Iterator[RedisStore]:
    store = RedisStore(server.url, secrets.token_hex(4))
    yield store
    store.close()


@pytest.fixture(params=["redis", "memory"])
def store(request: pytest.FixtureRequest) -> Store:
    if request.param == "memory":
        return MemoryStore(lambda: time.time_ns() // 1_000_000)
    found: Store = request.getfixturevalue("on_redis")
    return found


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Start]:
    """A server with Redis's own defaults but for these lines. Gives its port."""

    def started(*lines: str, sentinel: bool = False) -> int:
        port = free_port()
        config, log = tmp_path / f"{port}.conf", tmp_path / f"{port}.log"
        config.write_text("\n".join((f"port {port}", "bind 127.0.0.1", 'save ""', *lines, "")))
        command = [find_server(), config, *["--sentinel"] * sentinel]
        with log.open("wb") as output:
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stdout=output))
        stack.callback(process.kill)
        eventually(lambda: ("+monitor" if sentinel else "to accept connections") in log.read_text())
        return port

    with ExitStack() as stack:
        yield started
