"""A filling Redis refuses new runs while there is still room for everything else."""

import pytest

from sagas import StoreUnavailable
from tests.matrix.servers import SAFE, client, url
from tests.matrix.site import open_site
from tests.matrix.till import Till

ROOM = 1_500_000


def fill(start):
    started = []
    with pytest.raises(StoreUnavailable, match="nearly full"):
        for _ in range(10_000):
            started.append(start())
    return started


def limit(port):
    admin = client(port)
    admin.config_set("maxmemory", admin.info()["used_memory"] + ROOM)
    return admin


def test_a_whole_backlog_finishes_with_no_more_memory(servers, tmp_path):
    port = servers.start(*SAFE)
    with open_site(tmp_path, url(port)) as site:
        site.start_worker()
        for _ in range(3):
            site.catch_mid_call()
        session = site.till.shop.session("chat")
        admin = limit(port)
        site.acknowledged += fill(lambda: site.till.sale.start(None))
        assert len(site.acknowledged) > 30
        site.till.app.send_task("own", queue="own")
        assert admin.llen("own") == 1
        assert site.till.shop.session("chat").run == session.run
        site.audit()
        assert "OOM" not in str(admin.info("errorstats"))


def test_a_batch_that_does_not_fit_is_refused(servers, tmp_path):
    port = servers.start(*SAFE)
    till, admin = Till(tmp_path, url(port)), limit(port)
    with pytest.raises(StoreUnavailable, match="nearly full"):
        till.sale.start_many({str(number): None for number in range(5_000)})
    assert admin.info()["used_memory"] < 0.9 * admin.info()["maxmemory"]


def test_redact_works_in_a_redis_that_is_quite_full(servers, tmp_path):
    port = servers.start(*SAFE)
    run = Till(tmp_path, url(port)).sale.start(None, reason="personal")
    run.cancel()
    client(port).config_set("maxmemory", 1)
    assert run.redact().redacted
    assert "personal" not in str(run.export())


def test_a_cache_that_keeps_redis_full_does_not_stop_new_runs(servers, tmp_path):
    port = servers.start(*SAFE, "maxmemory-policy volatile-lru", "maxmemory 16mb")
    admin = client(port)
    while not admin.info()["evicted_keys"]:
        with admin.pipeline(transaction=False) as batch:
            for _ in range(100):
                batch.set(f"cache:{admin.incr('n')}", "x" * 20_000, ex=3600)
            batch.execute()
    till = Till(tmp_path, url(port))
    runs = [till.sale.start(None) for _ in range(20)]
    assert [run.verify() for run in runs] == [[]] * 20
