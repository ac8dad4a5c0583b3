"""Workers whose clocks are hours apart."""

import re
from datetime import datetime

from tests.faults.premises import FULL, LEASE, Worker

HOURS = 5 * 3600
AHEAD, BEHIND = Worker(skew=HOURS), Worker(skew=-HOURS)


def logged_time(site, name):
    stamp = re.search(r"\[([\d-]+ [\d:]+),\d+: INFO", site.processes.log(name))[1]
    return datetime.fromisoformat(stamp).timestamp()


def test_leases_backoffs_and_the_journal_follow_the_stores_clock(site):
    began = site.now()
    site.employ(behind=BEHIND)
    lease = 10 if FULL else 3
    slow = site.start("unkeyed", fault="hold", lease=lease).until_called()
    site.employ(behind=BEHIND, ahead=AHEAD)
    assert logged_time(site, "ahead") - logged_time(site, "behind") > 1.9 * HOURS

    # A keeper that is ahead must neither expire a live lease nor cut a backoff short.
    retried = site.start("slow-retry", fault="unavailable")
    plain = [site.start("keyed") for _ in range(100 if FULL else 6)]
    retried.assert_done_once()
    first, second = retried.calls()
    assert second.at - first.at >= 3
    slow.release()
    for case in [slow, *plain]:
        case.assert_done_once()
        assert (case.outcomes(), case.doubts()) == (["applied"], [])

    # Nor may one that is behind wait hours for the lease of a dead worker.
    site.employ(ahead=AHEAD)
    orphan = site.start("keyed", fault="hold", lease=LEASE).until_called()
    site.employ(behind=BEHIND)
    orphan.assert_done_once()
    assert orphan.outcomes() == ["applied", "replayed"]
    times = [event.at.timestamp() for case in site.cases for event in case.run.journal()]
    assert began - 1 <= min(times) <= max(times) <= site.now()
