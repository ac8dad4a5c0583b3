"""Sessions that are cancelled, left or idle."""

import pytest

from sagas import (
    Conflict,
    Pending,
    Refused,
)
from tests.support.rig import WEEK


def test_an_exception_unwinds_before_it_leaves_the_block(rig, add):
    other = rig.step("compensable", "other")
    with pytest.raises(KeyError), rig.shop.session("job") as s:
        s.do(add), s.do(other)
        raise KeyError("secret")
    assert rig.effects == ["add", "other", "other.undo", "add.undo"]
    report = s.run.report()
    assert report.status == "compensated"
    assert report.reason.text == "the run was cancelled (its block raised KeyError)"


@pytest.mark.parametrize(
    ("terms", "status", "effects"),
    [
        ({"idle": 100}, "compensated", ["add", "add", "add.undo", "add.undo"]),
        ({"idle": 100, "on_idle": "close"}, "completed", ["add", "add"]),
        ({"idle": None}, "open", ["add", "add"]),
    ],
)
def test_the_idle_deadline_runs_from_the_last_step(rig, add, terms, status, effects):
    rig.script("add", "take:25 land")
    s = rig.shop.session("chat", **terms)
    for _ in range(2):
        s.do(add)
        rig.advance(99)
    assert s.run.report().status == "open"
    rig.advance(2)
    assert (s.run.report().status, rig.effects) == (status, effects)


def test_by_default_a_session_unwinds_after_a_day(rig):
    s = rig.shop.session("chat")
    assert "If none comes by 2026-01-02 00:00:00 UTC, the session unwinds." in s.run.why()[1]
    rig.advance(86_399)
    assert s.run.report().status == "open"
    rig.advance(2)
    assert (s.run.report().status, s.run.report().reason.code) == ("compensated", "idle")


@pytest.mark.parametrize("how", ["cancelled", "idle"])
@pytest.mark.parametrize(
    ("way_out", "status"),
    [("close", "completed"), ("undo", "partly_compensated"), ("abandon", "abandoned")],
)
def test_a_session_left_with_a_wall_standing_parks(rig, add, pay, how, way_out, status):
    s = rig.shop.session("chat")
    s.do(add), s.do(pay), s.do(add)
    if how == "cancelled":
        s.run.cancel()
    rig.advance(WEEK)
    report = s.run.report()
    assert (report.status, report.reason.code) == ("needs_human", how)
    assert (rig.effects, len(rig.alerts)) == (["add", "pay", "add"], 1)
    assert "sagas undo chat --all" in "\n".join(s.run.why())
    with pytest.raises(Refused):
        s.do(add)
    {"close": s.close, "undo": lambda: s.undo(last=2), "abandon": s.run.abandon}[way_out]()
    rig.advance(WEEK)
    assert s.run.report().status == status
    assert rig.effects[3:] == (["add.undo", "pay.remedy"] if way_out == "undo" else [])


def test_the_wall_is_the_newest_pivot_that_was_not_undone(rig, add, pay):
    for key, undone, status in [("one", 1, "needs_human"), ("two", 2, "partly_compensated")]:
        s = rig.shop.session(key)
        s.do(add), s.do(pay), s.do(pay)
        s.undo(last=undone)
        s.run.cancel()
        assert s.run.wait().status == status
    assert rig.effects.count("add.undo") == 1


@pytest.mark.parametrize(
    ("act", "status"), [("take:9 land", "needs_human"), ("take:9 reject", "compensated")]
)
def test_a_cancel_during_a_pivot_waits_to_see_whether_it_lands(rig, add, pay, act, status):
    rig.script("pay", act)
    s = rig.shop.session("chat", timeout=1)
    s.do(add)
    with pytest.raises(Pending):
        s.do(pay)
    s.run.cancel()
    rig.advance(5)
    assert rig.effects == ["add"]
    assert s.run.wait().status == status


def test_a_cancel_does_not_stop_an_undo_and_then_unwinds_the_rest(rig, add, pay):
    s = rig.shop.session("chat")
    s.do(add), s.do(pay)
    rig.script("pay.remedy", "take:9 land")
    s.run.undo(last=1)
    s.run.cancel()
    assert s.run.wait().status == "partly_compensated"
    assert rig.effects == ["add", "pay", "pay.remedy", "add.undo"]


@pytest.mark.parametrize("error", [Refused, Conflict])
def test_a_repeated_block_that_is_turned_away_does_not_unwind_the_first(rig, add, error):
    with rig.shop.session("job") as first:
        first.do(add.named("m1"), 1)
        with pytest.raises(error), rig.shop.session("job") as again:
            again.do(add if error is Refused else add.named("m1"), 2)
    assert (first.run.report().status, rig.effects) == ("completed", ["add"])


@pytest.mark.parametrize("wall", [False, True])
def test_a_block_does_not_end_quietly_if_its_session_was_left_meanwhile(rig, add, pay, wall):
    with pytest.raises(Refused, match="idle for too long"), rig.shop.session("job", idle=5) as s:
        s.do(pay if wall else add)
        rig.advance(10)
    assert s.run.report().status == ("needs_human" if wall else "compensated")
    with rig.shop.session("own") as s:
        s.do(add)
        s.run.cancel()
    assert s.run.wait().status == "compensated"


def test_a_slow_undo_is_pending_and_unwinds_no_more(rig, add):
    rig.script("add.undo", "take:9 land")
    with pytest.raises(Pending, match="the undo"), rig.shop.session("job", timeout=2) as s:
        s.do(add), s.do(add)
        s.undo(last=1)
    assert s.run.wait().standing == ["add"]
