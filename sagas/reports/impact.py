"""What steps will do, told before they do it."""

from collections.abc import Callable
from typing import Any

from sagas.core.enums import Kind
from sagas.core.expressions import PROPOSAL, Expression, Unresolved, references
from sagas.core.nodes import PlanStep
from sagas.core.plan import Declaration
from sagas.reports.models import Asking, Impact, ImpactStep, Reversal

_ASKING: dict[str, Asking] = {"never": "no", "always": "yes", "rule": "maybe"}


def known_args(
    planned: PlanStep, value_of: Callable[[Expression], Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The arguments that have a value now, and where each of the others will come from."""
    args, later = {}, {}
    for name, expression in planned.args.items():
        try:
            args[name] = value_of(expression)
        except Unresolved:
            awaited = (ref for ref in references(expression) if ref.step != PROPOSAL)
            later[name] = ", ".join(map(str, awaited))
    return args, later


def impact_step(
    planned: PlanStep,
    declared: Declaration,
    args: Any,
    later: dict[str, str],
    approval: Asking | None = None,
) -> ImpactStep:
    reversal: Reversal = "readonly"
    if declared.kind is not Kind.READONLY:
        reversal = "undo" if declared.undo else "remedy" if declared.remedy else "none"
    return ImpactStep(
        id=planned.id,
        step=planned.step,
        kind=declared.kind,
        scope=list(declared.scope),
        args=args,
        later=later,
        reversal=reversal,
        approval=approval or ("yes" if declared.always_asks else _ASKING[declared.approval]),
        conditions=[],
    )


def impact(standing: list[ImpactStep], follows: list[ImpactStep]) -> Impact:
    lasting = [step.id for step in standing + follows if step.reversal in ("remedy", "none")]
    return Impact(standing=standing, follows=follows, irreversible=lasting)
