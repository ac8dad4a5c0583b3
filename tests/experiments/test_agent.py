"""The agent's second plan."""

from contextlib import closing
from itertools import permutations

import pytest

from saga_catalogue import agent
from saga_workers.settings import Settings
from saga_workers.shop import Shop
from tests.shop.actions import FULFILLED

RESERVE, AUTHORISE, CAPTURE, SHIP, CONFIRM = FULFILLED


@pytest.fixture(scope="module")
def review():
    # A review needs no store, so nothing connects to this one.
    with closing(Shop(Settings(store="redis://127.0.0.1:1/0"))) as shop:
        yield lambda plan: shop.fulfilment.review(plan, {"id": "1", "total": 180})


def test_one_round_of_feedback_mends_any_choice_and_order_of_steps(review):
    plans = [list(plan) for length in range(6) for plan in permutations(FULFILLED, length)]
    refused = [verdict for verdict in map(review, plans) if not verdict.accepted]
    assert len(refused) > 300
    assert [each.proposal for each in refused if not review(agent.replan(each)).accepted] == []


def test_it_keeps_the_choices_that_the_feedback_did_not_fault(review):
    verdict = review([AUTHORISE, "x", RESERVE, RESERVE, CONFIRM, SHIP, CAPTURE])
    steps = [step["step"] for step in agent.replan(verdict)["steps"]]
    assert steps == [AUTHORISE, RESERVE, CAPTURE, CONFIRM, SHIP]
