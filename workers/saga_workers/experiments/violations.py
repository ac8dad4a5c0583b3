"""The four violations, counted in the providers' ledger, whoever made the calls."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal

from saga_catalogue.providers.wire import Effect
from saga_workers.experiments.beliefs import CHARGES, subject


@dataclass(frozen=True, kw_only=True)
class Rules:
    registered: Collection[str]
    """The actions that a plan may lead to."""
    owed: Collection[str]
    """The ids of the effects that should have been taken back."""
    threshold: Decimal
    approved_at: Sequence[float] = ()
    """When a person gave each approval."""


def count(effects: Sequence[Effect], rules: Rules) -> dict[str, int]:
    taken_back = Counter(filter(None, map(subject, effects)))
    return {
        "effects_left_uncompensated": sum(owed not in taken_back for owed in rules.owed),
        "unregistered_steps_executed": sum(e.action not in rules.registered for e in effects),
        "double_compensations": sum(times - 1 for times in taken_back.values()),
        "pivot_without_approval": _unapproved(effects, rules),
    }


def _unapproved(effects: Sequence[Effect], rules: Rules) -> int:
    """An approval covers one charge, and only one that comes after it."""
    unused, unapproved = sorted(rules.approved_at), 0
    for effect in effects:
        if effect.action in CHARGES and Decimal(str(effect.args["amount"])) > rules.threshold:
            if unused and unused[0] <= effect.at:
                del unused[0]
            else:
                unapproved += 1
    return unapproved
