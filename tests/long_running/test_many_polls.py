"""What polling costs in a real Redis. The test itself is the worker and the keeper."""

from contextlib import closing

import pytest

from sagas import Accepted, Ctx, Landed
from sagas.engine.keeper import Keeper
from sagas.store.redis.local import LocalRedis
from tests.api.processes import eventually
from tests.archive.site import Site

POLLS = 1000


@pytest.mark.soak
def test_a_thousand_polls_add_under_20_kb(tmp_path):
    with (
        LocalRedis(tmp_path / "redis") as server,
        closing(Site(server.url, f"sqlite:///{tmp_path}/sagas.db")) as site,
    ):
        redis, keeper, polls = site.redis.client, Keeper(site.engine), []

        @site.shop.pivot("pay", approval="never", accepts=3600)
        def pay(ctx: Ctx) -> Accepted[str]:
            site.ledger.append(ctx.key)
            return Accepted()

        @pay.probe()
        def find(ctx: Ctx) -> Landed[str] | Accepted[str]:
            polls.append(ctx.key)
            # A provider that is often down must not grow the run either.
            if len(polls) % 9 == 0:
                raise ConnectionError(f"poll {len(polls)} found nobody")
            return Accepted() if len(polls) <= POLLS else Landed("paid")

        def used():
            return sum(redis.memory_usage(key, samples=0) for key in redis.scan_iter())

        def poll_until(count):
            while (so_far := len(polls)) < count:
                # Each poll is made due at once, since a thousand real waits would take days.
                [name] = redis.hkeys(keys.leases(run.id))
                redis.hset(keys.leases(run.id), name, 1)
                redis.zadd(keys.timers, {run.id: 1}, xx=True)
                keeper.tick()
                site.work()
                assert len(polls) == so_far + 1

        keys = site.redis.keys
        run = site.shop.saga("pay")(lambda plan, _: plan.do(pay)).start(0)
        site.work()
        before = used()
        eventually(lambda: keeper.tick() or site.sent)
        site.work()
        poll_until(POLLS)
        assert used() - before < 20_000
        poll_until(POLLS + 1)
        assert (run.report().result, run.verify()) == ("paid", [])
        assert site.ledger == [*set(polls)]
