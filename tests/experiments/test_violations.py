"""The counters' edges, which no experiment reaches."""

from decimal import Decimal

import pytest

from saga_catalogue.providers.wire import Effect
from saga_workers.experiments.violations import Rules, count


def effect(at, action, **args):
    return Effect(at=at, action=action, order="1", key=None, id=f"e{at}", args=args)


@pytest.mark.parametrize(
    ("approved_at", "unapproved"), [([], 2), ([5], 1), ([15], 1), ([25], 2), ([15, 5], 0)]
)
def test_an_approval_covers_one_later_charge(approved_at, unapproved):
    effects = [effect(at, "payment.capture", amount="180") for at in (10, 20)]
    rules = Rules(registered=[], owed=[], threshold=Decimal(150), approved_at=approved_at)
    assert count(effects, rules)["pivot_without_approval"] == unapproved


def test_taking_one_effect_back_twice_does_not_excuse_another():
    effects = [effect(at, "stock.reserve") for at in (1, 2)]
    effects += [effect(at, "stock.release", reservation="e1") for at in (3, 4, 5)]
    rules = Rules(registered=["stock.reserve"], owed=["e1", "e2"], threshold=Decimal(0))
    assert count(effects, rules) == {
        "effects_left_uncompensated": 1,
        "unregistered_steps_executed": 3,
        "double_compensations": 2,
        "pivot_without_approval": 0,
    }
