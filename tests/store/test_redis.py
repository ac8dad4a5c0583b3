"""What only a real Redis can show."""

import ssl
import traceback
from tempfile import TemporaryDirectory
from typing import Any

import pytest
import redis

from sagas import InvalidInput, StoreUnavailable
from sagas.engine.ports import CommitResult, NotReplicated, Renewal
from sagas.store.redis.connection import connect, masked
from sagas.store.redis.local import LocalRedis
from sagas.store.redis.store import RedisStore
from tests.store.commits import DURABLE, Start, draft, load, put
from tests.support.ports import free_port


def test_scripts_are_loaded_again_after_a_flush(on_redis: RedisStore) -> None:
    put(on_redis)
    on_redis.command("SCRIPT FLUSH")
    put(on_redis)
    assert load(on_redis).entries == 2


def test_an_acknowledged_commit_survives_a_kill(server: LocalRedis, on_redis: RedisStore) -> None:
    commit = put(on_redis, key="k")
    server.kill()
    with pytest.raises(StoreUnavailable):
        on_redis.now()
    server.start()
    assert (load(on_redis).head, on_redis.commit(commit)) == (commit.head, CommitResult.COMMITTED)


def test_a_full_redis_refuses_before_any_write_and_is_still_read(on_redis: RedisStore) -> None:
    put(on_redis, wake_at=1)
    # Their first writes are removals, which a full Redis would allow.
    commits = [draft(on_redis, status="completed"), draft(on_redis, "new", key="k")]
    client = on_redis.client
    before = {key: client.dump(key) for key in client.keys()}  # noqa: SIM118
    client.config_set("maxmemory", 1)
    try:
        for commit in commits:
            with pytest.raises(StoreUnavailable, match="maxmemory"):
                on_redis.commit(commit)
        assert load(on_redis).entries == 1
    finally:
        client.config_set("maxmemory", 0)
    assert {key: client.dump(key) for key in client.keys()} == before  # noqa: SIM118
    assert [on_redis.commit(commit) for commit in commits] == [CommitResult.COMMITTED] * 2


def test_every_key_is_in_its_namespace_and_none_expires(server: LocalRedis) -> None:
    store = RedisStore(server.url[:-1] + "1", "mine")
    put(store, key="k", wake_at=1, leases={"l": 1}, messages={b"m": "q"}, claimed=("q", 1))
    store.renew([Renewal("r", "l", 10)])[0]
    store.take_due(10, runs=1, messages=1)
    store.take_lost("q", store.now() + 1, 10, 1)
    keys = store.client.keys()
    assert len(keys) == 15
    assert {(key[:13], store.client.ttl(key)) for key in keys} == {(b"sagas:{mine}:", -1)}
    assert RedisStore(server.url[:-1] + "1", "theirs").find("k") is None


def test_a_commit_that_too_few_replicas_confirm_says_so(start: Start) -> None:
    store = RedisStore(f"redis://127.0.0.1:{start(*DURABLE)}", "n", min_replicas=1)
    put(store)
    with pytest.raises(NotReplicated, match="only 0 of 1 replicas"):
        put(store, replicate=True)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2@{at}/0",
        "redis://ada:hunter2@{at}/0",
        "redis://{at}/0?password=hunter2&db=1",
        "redis://:hunter2@127.0.0.1:port/0",
        "redis://:hunter2/x@{at}/0",
        "redis://:hunter2#x@{at}/0",
        "redis://:hunter2@{at}/0?colour=red",
        "amqp://ada:hunter2@{at}",
        "ada:hunter2@{at}",
        "sentinel://:hunter2@{at};sentinel://:hunter2@{at}",
        "sentinel://:hunter2@{at}?master_name=m",
        "sentinel://{at}?master_name=m&sentinel_password=hunter2",
        "redis://:hunter2@{at};redis://:hunter2@{at}",
        "redis://:[hunter2]@{at}/0",
        "redis://{at}/0?password=x@hunter2",
        "rediss://{at}/0?ssl_password=hunter2",
    ],
)
def test_no_error_shows_a_password(url: str) -> None:
    with pytest.raises((StoreUnavailable, InvalidInput)) as caught:
        RedisStore(url.format(at=f"127.0.0.1:{free_port()}"), "n").now()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert "***" in str(caught.value)


def test_each_form_of_url_reaches_the_same_database(start: Start) -> None:
    # The path of a socket is limited to about 100 bytes, so it is kept out of tmp_path.
    with TemporaryDirectory() as folder:
        path = f"{folder}/s"
        port = start(*DURABLE, "requirepass p@ss", f"unixsocket {path}")
        watcher = start(
            f"sentinel monitor m 127.0.0.1 {port} 1", "sentinel auth-pass m p@ss", sentinel=True
        )
        put(RedisStore(f"redis://:p%40ss@127.0.0.1:{port}/3", "n"))
        nodes = ";".join(f"sentinel://:p%40ss@127.0.0.1:{p}/3" for p in (free_port(), watcher))
        forms: list[tuple[str, dict[str, Any]]] = [
            (f"redis://127.0.0.1:{port}?db=3&password=p%40ss", {}),
            (f"unix://:p%40ss@{path}?db=3", {}),
            (f"redis+socket://:p%40ss@{path}?virtual_host=3", {}),
            (f"{nodes}?master_name=m", {}),
            (nodes, {"master_name": "m"}),
        ]
        for url, options in forms:
            assert RedisStore(url, "n", options=options).status("r") == "running", masked(url)


def test_celerys_ways_of_asking_for_tls_are_understood() -> None:
    for client in (
        connect("rediss://127.0.0.1/0?ssl_cert_reqs=CERT_REQUIRED"),
        connect("redis://127.0.0.1/0", {"ssl_cert_reqs": "required"}),
    ):
        connection: Any = client.connection_pool.make_connection()
        assert isinstance(connection, redis.SSLConnection)
        assert connection.cert_reqs == ssl.CERT_REQUIRED
