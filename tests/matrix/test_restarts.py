"""Redis is killed and restarted, under workers that have no Celery setting at all."""

from pathlib import Path

import pytest

from sagas.store.redis.local import LocalRedis
from tests.matrix.site import open_site, size
from tests.support.spawned import pool_flags


@pytest.mark.timeout(size(180, 900))
@pytest.mark.parametrize("pool", ["prefork", "spawn", "threads", "gevent", "sagas"])
def test_workers_outlive_redis_and_finish_every_run(
    server: LocalRedis, tmp_path: Path, pool: str
) -> None:
    with open_site(tmp_path, server.url) as site:
        site.start_worker("w", *pool_flags(pool))
        site.catch_mid_call()
        for round_ in range(size(2, 10)):
            site.sell(size(15, 60))
            server.kill()
            # Every other time it is back before the worker has looked for it.
            if round_ % 2 == 0:
                seen = len(site.processes.log("w"))
                site.until("a refusal", lambda n=seen: "refused" in site.processes.log("w")[n:])
            server.start()
            [run] = site.sell()
            site.until("work to resume", lambda run=run: site.ledger.calls(run.id))
        site.audit()


def test_a_worker_outlives_redis_while_it_holds_unacknowledged_messages(
    server: LocalRedis, tmp_path: Path
) -> None:
    with open_site(tmp_path, server.url) as site:
        site.start_worker()
        site.prefetch_behind_full_slots()
        server.kill()
        site.until("the worker to retry", lambda: "Trying again in" in site.processes.log("w"))
        server.start()
        site.audit()
