"""Redis reaches maxmemory."""

from pathlib import Path
from typing import Any

import pytest

from sagas import StoreUnavailable
from sagas.store.redis.local import LocalRedis
from tests.matrix.servers import client
from tests.matrix.site import open_site, size

pytestmark = pytest.mark.timeout(size(180, 900))


@pytest.mark.parametrize(
    "options",
    [{"dedicated": True}, {"conf": {"broker_channel_error_retry": True}}],
    ids=["dedicated", "shared"],
)
def test_workers_wait_out_a_full_redis(
    server: LocalRedis, tmp_path: Path, options: dict[str, Any]
) -> None:
    admin = client(server.port)
    with open_site(tmp_path, server.url, **options) as site:
        site.start_worker()
        for _ in range(3):
            site.catch_mid_call()
        # More than it prefetches, so that it takes messages from a Redis that is full.
        site.sell(size(20, 300))
        admin.config_set("maxmemory", 1)
        filled_at = site.till.shop._store.now()
        site.ledger.open_gate()
        with pytest.raises(StoreUnavailable, match="maxmemory"):
            site.till.sale.start(None, key="refused")
        assert site.acknowledged[0].report().status == "running"
        site.until("every lease to pass", lambda: site.till.shop._store.now() > filled_at + 3000)
        site.until("a refusal", lambda: "Trying again until" in site.processes.log("w"))
        assert len(site.ledger.lines()) == 6, "a call was made with no claim"

        admin.config_set("maxmemory", 0)
        site.sell(3)
        site.audit()
        assert site.till.shop.find(key="refused") is None


def test_runs_that_fill_redis_themselves_all_end_once_there_is_room(
    server: LocalRedis, tmp_path: Path
) -> None:
    admin = client(server.port)
    with open_site(tmp_path, server.url, dedicated=True) as site:
        site.start_worker()
        site.sell(3)
        site.audit()
        admin.config_set("maxmemory", admin.info()["used_memory"] + size(150_000, 1_000_000))
        with pytest.raises(StoreUnavailable, match="maxmemory"):
            while True:
                site.acknowledged.append(site.till.sale.start(None))
        admin.config_set("maxmemory", 0)
        site.audit()
