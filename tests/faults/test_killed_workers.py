"""A whole worker dies, on every pool."""

from tests.faults.desk import AUTHORISE, RETRIES
from tests.faults.premises import LEASE, Worker


def test_a_kill_after_the_effect_is_settled_by_a_key_a_probe_or_a_person(site, pool):
    # A solo worker makes one call at a time, so it takes three of them.
    names = ("one", "two", "three") if pool == "solo" else ("one",)
    conf = {"worker_prefetch_multiplier": 1}
    site.employ(**dict.fromkeys(names, Worker(pool, 3, conf=conf)))
    keyed, probed, unkeyed = (
        site.start(saga, fault="hold", lease=2 * LEASE).until_called()
        for saga in ("keyed", "probed", "unkeyed")
    )
    site.employ(heir=Worker(pool))
    keyed.assert_done_once()
    assert keyed.outcomes() == ["applied", "replayed"]
    probed.assert_done_once()
    assert (probed.outcomes(), probed.outcomes(f"{AUTHORISE}.lookup")) == (["applied"], ["found"])
    report = unkeyed.wait("settled")
    assert (report.status, report.unknown) == ("needs_human", ["unkeyed"])
    assert (unkeyed.outcomes(), unkeyed.applied()) == (["applied"], [AUTHORISE])


def test_a_step_that_kills_its_whole_worker_parks_after_its_attempts(site):
    site.employ()
    poison = site.start("keyed", "kill-worker", lease=2 * LEASE)
    others = []
    for _ in range(RETRIES + 1):
        others.append(site.start("keyed"))
        site.employ(wait=False, one=Worker("solo"))
        assert site.until_exit("one") < 0
    site.employ(one=Worker("solo"))
    report = poison.wait("settled")
    assert (report.status, report.unknown) == ("needs_human", ["keyed"])
    assert poison.outcomes() == ["applied"] + ["replayed"] * RETRIES
    for case in others:
        case.assert_done_once()
