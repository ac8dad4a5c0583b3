import psutil
import pytest

from sagas.store.redis.local import LocalRedis
from tests.guard.post import Post


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def guard_store(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("guards")) as redis:
        yield redis.url


@pytest.fixture
def post(tmp_path_factory, guard_store):
    post = Post(tmp_path_factory.mktemp("post"), guard_store)
    yield post
    post.sagas("guard", "--stop-store")
    # Every guard and server of this test runs in its folder.
    left = [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(post.folder)]
    _, alive = psutil.wait_procs(left, timeout=30)
    for process in alive:
        process.kill()
    assert not alive
    assert [run.verify() for run in post.runs()] == [[] for _ in post.runs()]
    assert post.redis.command("ZCARD", post.redis.keys.messages) == 0
    assert "Traceback" not in post.said()
    post.log.close()
    post.redis.close()
