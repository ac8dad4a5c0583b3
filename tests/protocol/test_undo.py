"""Explicit undo, of sessions and of runs that have ended or parked."""

import pytest

from sagas import Conflict, InvalidInput, InvalidPlan, NotFound, Refused, UndoPreview
from tests.support.rig import WEEK, types


def order(rig, **mail):
    rig.step("compensable", "hold", title="your reservation", remedy={"title": "a return"})
    rig.step("readonly", "look")
    rig.step("pivot", "pay", title="the charge", remedy={"title": "a refund", "probe": True})
    rig.step("retriable", "mail", **mail)


def undo(run, **options):
    run.undo(**options)
    return run.wait(WEEK)


def test_a_completed_run_is_taken_back_newest_first_and_history_only_grows(rig):
    order(rig, remedy={})
    run, _ = rig.run()
    before = run.journal()
    report = undo(run, by="ada", reason="returned")
    assert rig.effects[4:] == ["mail.remedy", "pay.remedy", "hold.undo"]
    assert (report.status, report.reason.code) == ("partly_compensated", "undo_requested")
    assert (report.undone, report.remedied, report.standing) == (["hold"], ["pay", "mail"], [])
    assert report.statement == [
        "Your reservation was reversed.",
        "The charge could not be reversed, so it was put right with a refund.",
        '"mail" could not be reversed, so it was put right with a further action.',
    ]
    journal = run.journal()
    assert journal[: len(before)] == before
    assert journal[len(before)].data == {"by": "ada", "reason": "returned", "asked": "all"}


def test_last_counts_only_what_stands_and_to_includes_its_step(rig):
    order(rig, remedy={})
    run, _ = rig.run()
    assert undo(run, last=1).standing == ["hold", "pay"]
    assert undo(run, to="look").standing == ["hold"]
    assert run.report().statement[0] == "Your reservation still stands."
    with pytest.raises(Refused, match="only 1"):
        run.undo(last=2)
    with pytest.raises(Refused, match="nothing to undo from pay on: no step is still in effect"):
        run.undo(to="pay")
    assert undo(run, last=1).standing == []
    assert rig.effects[4:] == ["mail.remedy", "pay.remedy", "hold.undo"]


def test_a_run_whose_every_effect_is_inverted_is_compensated(rig):
    rig.step("compensable", "a")
    rig.step("compensable", "b")
    run, _ = rig.run()
    assert [undo(run, last=1).status for _ in range(2)] == ["partly_compensated", "compensated"]


def test_what_has_no_way_back_refuses_the_undo_before_any_effect_unless_forced(rig):
    order(rig)
    run, done = rig.run()
    preview = run.preview_undo(last=2)
    assert isinstance(preview, UndoPreview)
    assert [(step.id, step.reversal, step.args) for step in preview.steps] == [
        ("mail", "none", {"amount": 1}),
        ("pay", "remedy", {"amount": 1}),
    ]
    assert (preview.standing, preview.version) == (["hold", "mail"], done.version)
    with pytest.raises(Refused, match="no undo or remedy for mail") as refused:
        run.undo(last=2)
    assert str(refused.value) == preview.refusal
    assert run.preview_undo(last=2, force=True).refusal is None
    assert undo(run, last=2, force=True, if_version=preview.version).standing == preview.standing
    assert rig.effects[4:] == ["pay.remedy"]


def test_an_undo_repeated_with_its_key_does_nothing_more(rig):
    order(rig, remedy={})
    run, _ = rig.run()
    run.undo(last=1, key="m5")
    assert undo(run, last=1, key="m5").standing == ["hold", "pay"]
    undo(run, last=1, key="m6")
    assert undo(run, last=1, key="m5").standing == ["hold"]
    with pytest.raises(Conflict, match=r"used for a different undo \(last 1\)"):
        run.undo(last=2, key="m5")
    assert types(run).count("undo_requested") == 2


def test_a_rejected_undo_falls_to_its_remedy(rig):
    order(rig, remedy={})
    rig.script("hold.undo", "reject")
    report = undo(rig.run()[0])
    assert (rig.effects[-1], report.undone) == ("hold.remedy", [])
    assert "put right with a return" in report.statement[0]


def test_a_remedy_in_doubt_is_probed_and_not_repeated(rig):
    order(rig, remedy={})
    rig.script("pay.remedy", "land die")
    assert undo(rig.run()[0]).standing == []
    assert len(rig.calls_to("pay.remedy")) == 1


def test_a_remedy_that_nothing_can_settle_parks_the_undo(rig):
    order(rig, remedy={})
    rig.script("mail.remedy", "land die")
    run, _ = rig.run()
    report = undo(run)
    assert (report.status, report.unknown) == ("needs_human", ["mail"])
    assert report.statement[2] == '"mail" may or may not stand.'
    with pytest.raises(Refused, match="outcome of mail is unknown"):
        run.undo(force=True)
    run.resolve("mail", landed=True)
    assert run.wait(WEEK).standing == []


def test_a_run_parked_past_its_wall_can_be_taken_back_and_never_goes_on(rig):
    order(rig)
    rig.script("mail", "reject")
    run, _ = rig.run()
    assert f"sagas undo {run.id} --all" in "\n".join(run.why())
    assert undo(run, last=1).status == "partly_compensated"
    with pytest.raises(Conflict):
        run.retry("mail")
    rig.advance(WEEK)
    assert rig.effects == ["hold", "look", "pay", "pay.remedy"]


@pytest.mark.parametrize("then", ["nothing", "skip", "abandon"])
def test_an_undo_that_had_failed_is_tried_again_in_its_turn_with_a_new_key(rig, then):
    for name in "abc":
        rig.step("compensable", name, undo={"on_failure": "continue"})
    rig.script("b.undo", "reject")
    rig.script("a.undo", "reject")
    rig.script("c", "reject")
    run, _ = rig.run()
    if then == "skip":
        run.skip("a"), run.skip("b")
    elif then == "abandon":
        run.abandon()
    rig.script("b.undo", "take:5 land")
    assert undo(run).status == "compensated"
    assert rig.effects == ["a", "b", "b.undo", "a.undo"]
    assert len({call.key for call in rig.calls_to("a.undo")}) == 2


def test_an_abandoned_unwinding_is_taken_back_only_as_far_as_asked(rig):
    for name in "abc":
        rig.step("compensable", name)
    rig.script("c", "reject")
    rig.script("b.undo", "reject")
    run, _ = rig.run()
    run.abandon()
    assert (undo(run, last=1).standing, rig.effects) == (["a"], ["a", "b", "b.undo"])


def test_a_run_that_is_still_going_refuses(rig):
    rig.step("compensable", "a")
    rig.step("pivot", "pay", approval="always")
    run, _ = rig.run()
    with pytest.raises(Refused, match=r"awaiting_approval.*cancel it"):
        run.undo()


def test_a_session_stays_open_and_goes_on(rig):
    add, pay = rig.step("compensable", "add"), rig.step("pivot", "pay", remedy={})
    s = rig.shop.session("chat")
    s.do(add), s.do(add), s.do(pay)
    assert s.undo(last=2, key="m5").status == "open"
    s.do(add)
    assert rig.shop.session("chat").undo(last=2, key="m5").standing == ["add", "add#3"]
    assert s.undo(to="add").undone == ["add", "add#2", "add#3"]
    assert rig.effects[3:] == ["pay.remedy", "add.undo", "add", "add.undo", "add.undo"]
    assert s.close().status == "partly_compensated"


def test_the_export_has_the_table_the_trace_and_the_metrics(rig):
    order(rig, remedy={})
    rig.script("mail", "reject")
    rig.script("hold.undo", "unavailable", "reject")
    run, _ = rig.run()
    undo(run)
    export = run.export()
    assert [tuple(row.values()) for row in export["table"]] == [
        ("hold", "do", "planned", "compensable", 1, "remedied"),
        ("look", "do", "planned", "readonly", 1, "landed"),
        ("pay", "do", "planned", "pivot", 1, "remedied"),
        ("mail", "do", "planned", "retriable", 1, "failed"),
        ("pay", "remedy", None, "pivot", 1, "landed"),
        ("hold", "undo", None, "compensable", 2, "failed"),
        ("hold", "remedy", None, "compensable", 1, "landed"),
    ]
    counts = {"executed": 3, "compensations": 2, "pending_approvals": 0, "escalations": 1}
    assert export["metrics"] == counts
    assert len(export["trace"]) == len(export["journal"])
    assert "1.000 s  hold.undo: claimed attempt=2" in export["trace"]


def test_wrong_calls_name_their_cause(rig):
    order(rig)
    run, _ = rig.run()
    for options in (
        {"last": 0},
        {"last": True},
        {"last": 1, "to": "pay"},
        {"force": 1},
        {"key": ""},
    ):
        with pytest.raises(InvalidInput, match=next(iter(options))):
            run.undo(**options)
    with pytest.raises(NotFound, match='Did you mean "hold"'):
        run.preview_undo(to="hol")
    with pytest.raises(InvalidPlan, match="title takes"):
        rig.step("readonly", "titled", title="two\nlines")


@pytest.mark.parametrize("wider", ["undo", "cancel"])
def test_an_undo_is_refused_while_a_wider_one_would_carry_it_further(rig, wider):
    add, s = rig.step("compensable", "add"), rig.shop.session("chat")
    s.do(add), s.do(add), s.do(add)
    rig.script("add.undo", "reject")
    s.undo(last=3 if wider == "undo" else 1)
    if wider == "cancel":
        s.run.cancel()
    assert "already undoing its steps back to add," in s.run.preview_undo(last=1).refusal
    with pytest.raises(Refused):
        s.undo(last=2)
    assert (s.undo(to="add").standing, rig.effects.count("add.undo")) == ([], 3)


def test_a_repeat_is_harmless_even_if_it_names_the_version_that_it_first_saw(rig):
    order(rig, remedy={})
    run, done = rig.run()
    for _ in range(2):
        assert undo(run, last=1, key="k", if_version=done.version).standing == ["hold", "pay"]


def test_a_step_that_was_only_counted_as_failed_is_unknown_to_an_undo(rig):
    rig.step("compensable", "a")
    rig.step("compensable", "b", undo={"when_unknown": True})
    rig.script("b", "land die")
    run = rig.start()
    rig.advance(15)
    run.abandon()
    with pytest.raises(Refused, match="outcome of b is unknown"):
        run.undo()
