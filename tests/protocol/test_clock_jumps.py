"""The server's clock is set forward or back, for a moment or for good."""

import pytest

from sagas import Refused
from tests.support.rig import WEEK, Rig

DAY = 86_400_000


def jump(rig, at, by):
    def move():
        rig.world.memory.ahead += by

    rig.world.clock.at(rig.world.clock.now + at, move)


@pytest.mark.parametrize("lasts", [2_000, None], ids=["blip", "for good"])
@pytest.mark.parametrize("by", [DAY, -DAY, 20_000, -20_000])
@pytest.mark.parametrize("at", [500, 12_000])
def test_a_crash_is_found_and_settled_neither_sooner_nor_later(rig, at, by, lasts):
    def play(rig):
        rig.step("compensable", "add", probe=True, timeout=30, settle=20)
        rig.script("add", "land_in:45 die")
        assert (rig.run()[1].status, rig.effects) == ("completed", ["add"])
        return [(call.name, call.at) for call in rig.calls]

    jump(rig, at, by)
    if lasts:
        jump(rig, at + lasts, -by)
    assert play(rig) == play(Rig())


@pytest.mark.parametrize("by", [DAY, -DAY])
def test_a_live_workers_lease_outlasts_a_jump(rig, pay, by):
    rig.script("pay", "take:25 land")
    jump(rig, 5_000, by)
    run, report = rig.run()
    assert (report.status, rig.effects) == ("completed", ["pay"])
    assert "lease_lost" not in [event.type for event in run.journal()]


def test_time_that_may_really_have_passed_counts_against_a_key(rig):
    """To a machine that was suspended, a day's sleep looks just like a jump."""
    rig.step("pivot", "pay", idempotent=True, key_ttl=3_600)
    rig.script("pay", "land die")
    jump(rig, 1_000, DAY)
    run, report = rig.run()
    assert (report.status, report.unknown, len(rig.calls)) == ("needs_human", ["pay"], 1)
    with pytest.raises(Refused, match="may forget its idempotency key"):
        run.retry("pay")


def test_a_jump_back_makes_no_key_younger(rig):
    rig.step("pivot", "pay", idempotent=True, key_ttl=3_600)
    rig.script("pay", "land error")
    run = rig.start()
    rig.advance(0.1)
    run.pause()
    jump(rig, 1_000, -DAY)
    rig.advance(7_200)
    run.resume()
    assert (run.wait(WEEK).status, len(rig.calls)) == ("needs_human", 1)


@pytest.mark.parametrize("by", [DAY, -DAY])
def test_a_later_run_is_dated_by_the_new_clock_and_repeats_its_calls(rig, by):
    rig.step("pivot", "pay", idempotent=True, key_ttl=3_600)
    first, _ = rig.run()
    jump(rig, 0, by)
    rig.advance(1)
    rig.script("pay", "land die")
    second, report = rig.run()
    assert (report.status, len(rig.calls), rig.effects) == ("completed", 3, ["pay", "pay"])
    apart = second.journal()[0].at - first.journal()[0].at
    assert apart.total_seconds() == pytest.approx(by / 1000, abs=5)
