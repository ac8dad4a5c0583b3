"""What Celery and its operators do to messages."""

import json

import pytest

from tests.faults.desk import AUTHORISE, LONG
from tests.faults.premises import FULL, PATIENCE, Worker


def queued_ids(site):
    return [json.loads(text)["headers"]["id"] for text in site.redis.lrange("celery", 0, -1)]


def test_a_retry_that_waits_longer_than_the_visibility_timeout_runs_once(site):
    conf = {"broker_transport_options": {"visibility_timeout": 1}, "task_acks_late": True}
    site.employ(one=Worker(conf=conf))
    case = site.start("slow-retry", fault="unavailable")
    case.until_event("reported")
    # The broker's own sweep comes only every 100 s.
    with site.desk().app.connection(transport_options=conf["broker_transport_options"]) as broker:

        def swept_until_retried():
            site.redis.delete("unacked_mutex")
            broker.default_channel.qos.restore_visible(interval=1)
            return len(case.calls()) > 1

        site.until("the retry", swept_until_retried)
    case.assert_done_once()
    first, second = case.calls()
    assert (first.outcome, second.outcome) == ("unavailable", "applied")
    assert second.at - first.at >= 3
    log = site.processes.log("one").splitlines()
    assert len([line for line in log if "slow-retry[" in line and "received" in line]) == 2


def test_a_revoked_task_is_sent_again(site):
    worker = Worker("solo", queue="nothing")
    site.employ(one=worker)
    case = site.start("unkeyed")
    (task,) = queued_ids(site)
    assert site.control.revoke(task, reply=True, limit=1, timeout=PATIENCE)
    assert site.control.add_consumer("celery", reply=True, limit=1, timeout=PATIENCE)
    case.assert_done_once()
    assert f"Discarding revoked task: desk.unkeyed[{task}]" in site.processes.log("one")
    assert (case.outcomes(), case.doubts()) == (["applied"], [])
    site.kill("one")


@pytest.mark.parametrize(
    ("pool", "signal"), [("prefork", "SIGTERM"), ("prefork", "SIGKILL"), ("gevent", "SIGTERM")]
)
def test_a_terminated_task_is_unknown_and_is_settled_as_such(site, pool, signal):
    site.employ(one=Worker(pool, 3, conf={"worker_lost_wait": LONG}))
    keyed, probed, unkeyed = cases = [
        site.start(saga, fault="hold").until_called() for saga in ("keyed", "probed", "unkeyed")
    ]
    for case in cases:
        # The very call that Flower's button makes.
        site.control.revoke(case.events("claimed")[-1].data["task"], terminate=True, signal=signal)
    keyed.assert_done_once()
    probed.assert_done_once()
    report = unkeyed.wait("settled")
    assert (report.status, report.unknown) == ("needs_human", ["unkeyed"])
    assert [len(case.doubts()) for case in cases] == [1, 1, 1]
    assert [len(case.calls()) for case in cases] == [2, 1, 1]
    assert unkeyed.applied() == [AUTHORISE]


@pytest.mark.parametrize("pool", ["gevent", "threads", "sagas"])
def test_late_acknowledgement_with_prefetch_one_does_not_stall_steps(site, pool):
    conf = {"task_acks_late": True, "worker_prefetch_multiplier": 1}
    site.employ(one=Worker(pool, 1, lease=LONG, endless_polls=True, conf=conf))
    busy = site.start("keyed", fault="hold").until_called()
    waiting = [site.start("keyed") for _ in range(20 if FULL else 2)]
    # The stall comes of a fetch that must wait for the running task's acknowledgement.
    site.until("the next fetch", lambda: site.redis.llen("celery") < len(waiting))
    busy.release()
    for case in [busy, *waiting]:
        case.assert_done_once()
