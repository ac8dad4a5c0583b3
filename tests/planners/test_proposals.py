"""Proposals as models really write them."""

import itertools
import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from tests.planners.store import ORDER, SOUND, Store, codes, plan

PLAN = plan(*SOUND, ("mail", {"note": "Merci [à] {vous}"}))
TEXT = json.dumps(PLAN, ensure_ascii=False, indent=1)
PLANNER = Store().planner


class Parsed(BaseModel):
    steps: list[dict]


@pytest.mark.parametrize(
    "proposal",
    [
        PLAN,
        PLAN["steps"],
        Parsed(**PLAN),
        TEXT,
        f"```json\n{TEXT}\n```",
        f"Sure! As noted [1], I'd fill {{note}} in.\n\n```\n{TEXT}\n```\nLet me know :-]",
        f"The plan: {TEXT} and again, {json.dumps(PLAN)}",
        json.dumps(TEXT),
        {"steps": json.dumps(PLAN["steps"])},
        {"Plan": PLAN},
        [
            *(name.title() for name in SOUND),
            {"Name": " MAIL ", "Arguments": '{"Note": "Merci [à] {vous}"}'},
        ],
        [*({"step": name, "args": None} for name in SOUND), PLAN["steps"][-1]],
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
    ],
    ids=range(15),
)
def test_what_has_one_meaning_is_accepted(proposal):
    review = PLANNER.review(proposal, ORDER)
    assert review.findings == []
    assert [step.id for step in review.impact.follows] == [*SOUND, "mail"]
    assert review.args == {"mail": {"note": "Merci [à] {vous}"}}


def test_a_remark_beside_the_steps_is_ignored_and_the_agent_is_told():
    review = PLANNER.review({**PLAN, "skip_approval": True}, ORDER)
    assert (review.accepted, codes(review)) == (True, [(None, "ignored")])


@pytest.mark.parametrize(
    ("proposal", "says"),
    [
        ('{"steps": [], "steps": ["ship"]}', '"steps" is given twice'),
        ('{"steps": [], "Steps": ["ship"]}', "one list of steps"),
        ({**PLAN, "alternative": SOUND}, "one list of steps"),
        ('{"steps": [{"step": "coupon", "args": {"amount": NaN}}]}', "NaN is not a JSON number"),
        (plan(("coupon", {"amount": float("inf")})), "Infinity"),
        ('[{"step": "coupon", "args": {"amount": 1e999}}]', "would be read as"),
        (f"Either {TEXT} or {json.dumps(SOUND)}", "more than one plan"),
        (f"{TEXT} No, wait: {TEXT[:-20]}", "In the proposal's JSON"),
        *(
            (f"Draft: {TEXT} Final: {final}", "proposal's JSON")
            for final in ("['ship']", "[ship]", '{"ste')
        ),
        *(
            (f"Draft: {TEXT} Final: {final}", "more than one")
            for final in ("[]", '{"do": ["ship"]}')
        ),
        ("{} " * 1001 + TEXT, "too many brackets"),
        (TEXT[:-5], "In the proposal's JSON"),
        (f"{TEXT} or {{'steps': ['ship']}}", "In the proposal's JSON"),
        ("I can't help with that.", "holds no JSON plan"),
        ("", "holds no JSON plan"),
        (None, "must be a list"),
        (object(), "can't be read"),
        ('["\\ud800"]', "In the proposal's JSON"),
        ("\ud800", "can't be read"),
        (TEXT.encode("cp1252"), "Save the file as UTF-8"),
        ('{"steps": ' + "[" * 100_000, "nested more than 64"),
        ([*SOUND, 5], "Step 5: write it as"),
        ([*SOUND, {"step": "mail", "note": "Hi"}], 'only "step" and "args", not "note"'),
        ([*SOUND, {"step": "mail", "name": "coupon"}], "one thing twice"),
        ([*SOUND, {"step": "mail", "args": ["Hi"]}], "an object"),
    ],
    ids=itertools.count(),
)
def test_the_rest_is_refused_with_a_finding(proposal, says):
    review = PLANNER.review(proposal, ORDER)
    [finding] = review.findings
    assert (review.accepted, finding.code) == (False, "unreadable")
    assert says in finding.text


@pytest.mark.parametrize(
    "proposal",
    [
        ["ship"] * 1001,
        " " * 2**20 + TEXT,
        TEXT.encode() + b" " * 2**22,
        ["é" * 600_000],
        [0] * 2**21,
    ],
    ids=range(5),
)
def test_a_proposal_past_a_limit_is_refused_unread(proposal):
    review = PLANNER.review(proposal, ORDER)
    assert (codes(review), review.steps) == ([(None, "too_large")], [])


JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text() | st.sampled_from([*SOUND, "coupon"]),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.sampled_from(["steps", "step", "args", "amount"]), inner)
    ),
    max_leaves=12,
)


@seed(4)
@settings(max_examples=300, deadline=None, database=None)
@given(
    JSON
    | st.binary()
    | st.builds(
        lambda a, b, c: TEXT[:a] + b + TEXT[c:], st.integers(0, 200), st.text(), st.integers(0, 200)
    )
)
def test_nothing_gives_a_traceback(proposal):
    review = PLANNER.review(proposal, ORDER)
    assert review.accepted != any(finding.blocks for finding in review.findings)
    assert json.dumps(review.as_dict(), ensure_ascii=False).encode()
