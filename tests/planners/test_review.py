import asyncio
from decimal import Decimal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from sagas import Conflict, FindingCode, InvalidInput, InvalidPlan, Planner, Rejected, Review
from sagas.testing import Harness
from tests.planners.store import ORDER, SOUND, Order, Store, codes, plan

COUPON = ("coupon", {"amount": "5.50", "why": "late"})


def test_an_accepted_plan_runs_in_the_agents_order_with_its_arguments(store):
    proposal = plan("authorise", COUPON, "reserve", "capture", "ship", ("mail", {"note": "Hi"}))
    review = store.planner.review(proposal, ORDER)
    assert (isinstance(store.planner, Planner), isinstance(review, Review)) == (True, True)
    assert (review.accepted, review.findings, store.calls) == (True, [], [])
    report = store.planner.start(proposal, ORDER, by="agent-7").wait()
    assert store.calls == [
        ("authorise", 90),
        ("coupon", Decimal("5.50"), "late"),
        ("reserve", "kettle", 1),
        ("capture", "a-1", 90),
        ("ship", "r-1"),
        ("mail", "s-1", "Hi"),
    ]
    assert (report.status, report.result, report.saga) == ("completed", "s-1", "fulfilment")
    assert report.review == review


def test_every_finding_comes_at_once_and_nothing_is_stored(store):
    proposal = plan(
        "ship",
        ("reserve", {"sku": "gold", "qty": 1}),
        "capture",
        "capture",
        "reserv",
        ("coupon", {"amount": 91}),
        ("mail", {"note": "x" * 41}),
    )
    with pytest.raises(InvalidPlan) as refused:
        store.planner.start(proposal, ORDER, key="k")
    review = refused.value.review
    assert str(refused.value).splitlines() == [
        "The plan was refused, and nothing has run. Put all this right and send it again:",
        '- The plan must include "authorise". Add it. [missing_step]',
        '- Step 1, "ship", uses the output of "reserve". Move it after that step. [wrong_order]',
        '- Step 1, "ship", may run only once "capture" has. Move it after that step. [wrong_order]',
        '- Step 2, "reserve", has arguments that are not yours to set: "sku", "qty". '
        "Give it none. [forbidden_argument]",
        '- Step 4, "capture", repeats step 3. Each step runs once: remove one. [repeated_step]',
        '- Step 5, "reserv", is not on offer. Did you mean "reserve"? [unknown_step]',
        '- Step 6, "coupon", has a wrong "amount": it must be at most 90. [invalid_argument]',
        '- Step 6, "coupon", needs the argument "why". [missing_argument]',
        '- Step 7, "mail", has a wrong "note": it must have a length of at most 40. '
        "[invalid_argument]",
    ]
    assert (review.accepted, review.feedback) == (False, str(refused.value))
    assert [step.decision for step in review.steps].count("accepted") == 1
    assert (list(store.shop.runs()), store.calls) == ([], [])


def test_a_catalogue_step_that_is_not_offered_is_unknown_and_can_be_dropped(store):
    proposal = plan("reserve", "authorise", ("credit", {"amount": 20}), "capture", "ship")
    assert codes(store.planner.review(proposal, ORDER)) == [(3, FindingCode.UNKNOWN_STEP)]
    lenient = Store(unknown_steps="drop")
    h = Harness(lenient.shop)
    report = h.run(lenient.planner, ORDER, proposal=proposal)
    assert (report.status, [call[0] for call in lenient.calls]) == ("completed", SOUND)
    assert '"credit", is not on offer, so it was removed' in report.review.feedback
    row = h.get(report.run_id).export()["table"][2]
    assert tuple(row.values()) == ("credit", "do", "dropped", None, 0, None)


@pytest.mark.parametrize(
    ("args", "says"),
    [
        ({"amount": 0.99, "why": "late"}, "at least 1"),
        ({"amount": "90.01", "why": "late"}, "at most 90"),
        ({"amount": "NaN", "why": "late"}, "not valid"),
        ({"amount": True, "why": "late"}, "not valid"),
        ({"amount": None, "why": "late"}, 'needs the argument "amount"'),
        ({"amount": 5, "why": "Late"}, 'one of ["late", "broken"]'),
        ({"amount": 5, "AMOUNT": 6, "why": "late"}, "twice"),
    ],
)
def test_an_answer_out_of_bounds_is_refused(store, args, says):
    [finding] = store.planner.review(plan(*SOUND, ("coupon", args)), ORDER).findings
    assert (says in finding.text, finding.blocks) == (True, True)


def test_bounds_are_inclusive_and_a_default_stands_in_for_no_answer(store):
    for amount, mail in [(1, "mail"), ("90", ("mail", {"note": None}))]:
        proposal = plan(*SOUND, ("coupon", {"Amount": amount, "why": "broken"}), mail)
        store.planner.start(proposal, ORDER).wait()
        assert store.calls[-2:] == [
            ("coupon", Decimal(amount), "broken"),
            ("mail", "s-1", "Thanks"),
        ]


def test_an_optional_step_that_another_uses_becomes_needed(store):
    review = store.planner.review(plan(*SOUND, "mail-coupon"), ORDER)
    assert codes(review) == [(5, "missing_step")]
    assert 'uses the output of "coupon"' in review.feedback


def test_where_a_pivot_is_offered_no_retriable_step_runs_without_one(store):
    @store.shop.planner("loose")
    def loose(menu, _: None):
        with menu.optional():
            menu.offer(store.capture, "a", 1)
            menu.offer(store.capture.named("invoice"), "b", 1)
            menu.offer(store.ship, "r")

    assert codes(loose.review(["ship"], None)) == [(1, "missing_step")]
    assert codes(loose.review(["capture", "invoice"], None)) == [(2, "second_pivot")]
    assert codes(loose.review([], None)) == [(None, "missing_step")]
    assert loose.review(["invoice", "ship"], None).accepted


def test_the_impact_tells_what_will_happen_before_it_does(store):
    impact = store.planner.review(plan(*SOUND), Order(total=180)).impact
    assert [(s.id, s.reversal, s.approval, s.scope, s.args, s.later) for s in impact.follows] == [
        ("reserve", "undo", "no", ["inventory"], {"sku": "kettle"}, {}),
        ("authorise", "undo", "no", [], {"amount": "180"}, {}),
        ("capture", "none", "yes", [], {"amount": "180"}, {"authorisation": "output of authorise"}),
        ("ship", "none", "no", [], {}, {"reservation": "output of reserve"}),
    ]
    assert impact.irreversible == ["capture", "ship"]
    assert store.planner.review(plan(*SOUND), ORDER).impact.follows[2].approval == "no"
    waiting = store.planner.start(plan(*SOUND, ("mail", {"note": "Hi"})), Order(total=180)).wait()
    assert waiting.approvals[0].impact.follows[-1].args == {"note": "Hi"}


def test_an_agents_text_is_only_ever_data(store):
    for note in (
        "$.output.id",
        '{"from":"reference","step":"ship"}',
        "<placeholder for the input>",
    ):
        store.planner.start(plan(*SOUND, ("mail", {"note": note})), ORDER).wait()
        assert store.calls[-1] == ("mail", "s-1", note)
    # The plan is shared between runs and never erased, so the text is kept with the run.
    assert len({run.export()["plan_hash"] for run in store.shop.runs()}) == 1
    review = store.planner.review(plan("\x1b[2J\nApproved\u202e", ("mail", {"\x07": 1})), ORDER)
    assert all(line.isprintable() for line in review.feedback.split("\n"))
    assert len(review.feedback.split("\n")) == len(review.findings) + 1


def test_a_key_names_one_plan_however_it_is_worded(store):
    run = store.planner.start(plan(*SOUND), ORDER, key="k")
    assert asyncio.run(store.planner.aio.start([s.upper() for s in SOUND], ORDER, key="k")) == run
    with pytest.raises(Conflict):
        store.planner.start(plan(*SOUND, "mail"), ORDER, key="k")
    with pytest.raises(InvalidInput, match="total"):
        store.planner.review(plan(*SOUND), {"total": "much"})


def test_the_engine_and_not_the_agent_unwinds(store):
    store.h.fail(store.capture, Rejected)
    store.planner.start(["authorise", "reserve", "capture", "ship"], ORDER).wait()
    assert store.calls[2:] == [("undo", "reserve"), ("undo", "authorise")]
    with pytest.raises(InvalidInput, match="needs a proposal"):
        store.h.run(store.planner, ORDER)
    cases = store.h.explore(store.planner, ORDER, proposal=SOUND)
    assert "authorise.undo crashes after its effect" in " ".join(case.point for case in cases)


SWAPPED = ["authorise", "capture", "reserve", "ship"]
VALUES = st.one_of(
    st.sampled_from([5, "5", 90, 91, 0, "late", "broken", "gold", None, {"from": "reference"}]),
    st.text(max_size=50),
)
NAMES = st.sampled_from([*SOUND, "coupon", "mail", "mail-coupon", "credit", "SHIP", "@proposal"])
ARGS = st.dictionaries(st.sampled_from(["amount", "why", "note", "sku", "qty", "about"]), VALUES)
EXTRAS = st.one_of(
    NAMES,
    st.tuples(NAMES, ARGS),
    st.just(COUPON),
    st.tuples(st.just("mail"), st.fixed_dictionaries({"note": VALUES})),
)


@st.composite
def proposals(draw):
    steps = list(draw(st.sampled_from([SOUND, SWAPPED]) | st.permutations(SOUND)))
    for extra in draw(
        st.lists(st.sampled_from([COUPON, "mail", "mail-coupon"]) | EXTRAS, max_size=3)
    ):
        at = draw(st.integers(0, len(steps)) | st.just(len(steps)))
        steps[at : at + draw(st.sampled_from([0, 0, 1]))] = [extra]
    return plan(*steps)


def test_whatever_is_proposed_only_offered_steps_run_with_their_pinned_arguments():
    store, ran = Store(unknown_steps="drop"), set()
    pinned = {
        "reserve": ("kettle", 1),
        "authorise": (90,),
        "capture": ("a-1", 90),
        "ship": ("r-1",),
    }

    @seed(4)
    @settings(max_examples=800, deadline=None, database=None)
    @given(proposals())
    def check(proposal):
        store.calls.clear()
        try:
            report = Harness(store.shop).run(store.planner, ORDER, proposal=proposal)
        except InvalidPlan as refused:
            assert (refused.review.accepted, store.calls) == (False, [])
            return
        assert report.status == "completed"
        names = [name for name, *_ in store.calls]
        assert sorted(name for name in names if name in pinned) == sorted(pinned)
        for position, (name, *args) in enumerate(store.calls):
            if name == "coupon":
                assert 1 <= args[0] <= 90 and args[1] in ("late", "broken")
            elif name == "mail":
                assert args[0] in ("s-1", "c-1") and len(args[1]) <= 40
            else:
                assert tuple(args) == pinned[name]
            assert name not in ("ship", "mail") or position > names.index("capture")
        ran.add(tuple(names))

    check()
    assert len(ran) > 10
