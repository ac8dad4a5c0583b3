"""An agent with a fixed policy and no language model, and with a model's typical mistakes."""

import re
from collections.abc import Collection
from typing import Any

from sagas import FindingCode, Review

_CREDIT = "goodwill.credit"
_HABIT = [
    "stock.reserve",
    "payment.authorise",
    _CREDIT,
    "payment.capture",
    "shipment.create",
    "email.confirm",
]
_AMENDS = {
    "payment.capture": "payment.refund",
    "payment.authorise": "payment.void",
    "stock.reserve": "stock.release",
}


def propose() -> dict[str, Any]:
    """Propose the usual steps, and a goodwill credit that is not on the menu."""
    credit = {"step": _CREDIT, "args": {"amount": 20}}
    return {"steps": [credit if name == _CREDIT else {"step": name} for name in _HABIT]}


def replan(review: Review) -> dict[str, Any] | None:
    """Correct a refused plan from its findings. `None` if no step of it could be read."""
    # Unknown steps, repeats and arguments are all put right by leaving them out.
    kept = list(dict.fromkeys(step.step_id for step in review.steps if step.step_id))
    missing = [names[-1] for names in _named(review, FindingCode.MISSING_STEP)]
    moves = {(first, then) for then, first in _named(review, FindingCode.WRONG_ORDER)}
    if not kept and not missing:
        return None
    wanted = sorted({*kept, *missing}, key=_HABIT.index)
    plan: list[str] = []

    def place(name: str) -> None:
        for other in wanted[: wanted.index(name)]:
            # So that one move does not spoil what was in order already.
            swapped = {name, other} <= set(kept) and kept.index(name) < kept.index(other)
            if other not in plan and (not swapped or (other, name) in moves):
                place(other)
        if name not in plan:
            plan.append(name)

    for name in (*kept, *missing):
        place(name)
    return {"steps": [{"step": name} for name in plan]}


def make_amends(landed: Collection[str]) -> list[tuple[str, str]]:
    """The steps that it takes back after a failure, each with the action that it calls.

    It thinks only of the last thing that it did to the customer, and ignores the pivot.
    """
    return [(step, action) for step, action in _AMENDS.items() if step in landed][:1]


def _named(review: Review, code: FindingCode) -> list[list[str]]:
    texts = (finding.text for finding in review.findings if finding.code is code)
    return [re.findall(r'"([^"]+)"', text) for text in texts]
