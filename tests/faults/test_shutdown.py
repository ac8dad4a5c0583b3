"""SIGTERM, on every pool."""

import pytest

from tests.faults.premises import FULL, KEEPER, Worker


def test_a_warm_shutdown_finishes_its_step_and_strands_nothing(site, pool):
    site.employ(one=Worker(pool, 1), keeper=KEEPER)
    # An event loop and its executor must not keep the worker from leaving.
    site.start("awaited").assert_done_once()
    lease = 10 if FULL else 2.5
    busy = site.start("unkeyed", fault="hold", lease=lease).until_called()
    waiting = [site.start("unkeyed") for _ in range(40 if FULL else 6)]
    if pool != "solo":
        site.until("a prefetch", lambda: site.redis.llen("celery") < len(waiting))
    site.begin_shutdown("one")
    # The lease must be renewed while the pool drains.
    site.let_pass(1.3 * lease)
    busy.release()
    assert site.until_exit("one") == 0
    assert busy.run.report().steps[0].state == "landed"
    site.employ(heir=Worker("solo"), keeper=KEEPER)
    for case in [busy, *waiting]:
        case.assert_done_once()
        assert (case.outcomes(), case.doubts()) == (["applied"], [])


@pytest.mark.parametrize("kind", ["prefork", "sagas"])
def test_what_a_draining_worker_prefetched_does_not_wait_for_it(site, kind):
    worker = Worker(kind, 1, conf={"worker_prefetch_multiplier": 4})
    site.employ(one=worker)
    busy = site.start("unkeyed", fault="hold").until_called()
    waiting = [site.start("unkeyed") for _ in range(2)]
    site.until("a prefetch", lambda: not site.redis.llen("celery"))
    site.begin_shutdown("one")
    site.employ(one=worker, heir=Worker("solo"))
    for case in waiting:
        case.assert_done_once()
    busy.release()
    assert site.until_exit("one") == 0
    busy.assert_done_once()
    assert busy.doubts() == []
