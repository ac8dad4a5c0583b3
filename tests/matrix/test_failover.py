"""Redis under Sentinel, as both the store and the broker, with `min_replicas=1`."""

from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import pytest

from sagas import StoreUnavailable
from sagas.store.redis.store import RedisStore
from tests.matrix.servers import Group, Servers, client, url
from tests.matrix.site import open_site, size
from tests.store.commits import draft, put
from tests.support.ports import free_port

OPTIONS = {
    "conf": {"broker_transport_options": {"master_name": "main"}},
    "dedicated": True,
    "min_replicas": 1,
}


@pytest.mark.timeout(size(240, 900))
@pytest.mark.parametrize("old_master", ["killed", "demoted"])
def test_a_failover_loses_nothing_that_was_acknowledged(
    servers: Servers, tmp_path: Path, old_master: str
) -> None:
    group = Group(servers, replicas=2)
    with open_site(tmp_path, group.url, **OPTIONS) as site:
        site.start_worker()
        site.catch_mid_call()
        site.sell(size(20, 300))
        old = group.master()
        if old_master == "killed":
            servers.kill(old)
        else:
            site.until("Sentinel to begin", group.fail_over)
        site.sell(size(5, 100))
        site.until("a new master", lambda: group.master() != old)
        if old_master == "demoted":
            site.until("the demotion", lambda: client(old).info()["role"] == "slave")
        site.sell(5)
        site.audit()


def test_a_master_that_is_being_replaced_acknowledges_nothing(servers: Servers) -> None:
    group = Group(servers, replicas=2)
    old = group.master()
    store = RedisStore(f"{group.url}?master_name=main", "n", min_replicas=1)
    acknowledged = []

    def write() -> None:
        name = uuid4().hex
        with suppress(StoreUnavailable):
            store.commit(draft(store, name, replicate=True))
            acknowledged.append(name)

    servers.processes.until("a write", lambda: write() or acknowledged)
    servers.processes.until("Sentinel to begin", group.fail_over)
    servers.processes.until("a new master", lambda: write() or group.master() != old)
    before = len(acknowledged)
    servers.processes.until("writes to resume", lambda: write() or len(acknowledged) > before)
    promoted = RedisStore(url(group.master()), "n")
    assert [name for name in acknowledged if promoted.status(name) is None] == []


def test_a_write_needs_the_word_of_half_the_sentinels(servers: Servers) -> None:
    group = Group(servers, replicas=1)

    def through(absent: int) -> RedisStore:
        nodes = [group.url, *(f"sentinel://127.0.0.1:{free_port()}/0" for _ in range(absent))]
        return RedisStore(";".join(nodes) + "?master_name=main", f"n{absent}", min_replicas=1)

    put(through(absent=1), replicate=True)
    with pytest.raises(StoreUnavailable, match="only 1 of 3 Sentinels"):
        put(through(absent=2), replicate=True)
