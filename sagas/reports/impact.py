"""The impact of steps that have yet to run. Approval requests and planners' reviews show it."""

from collections.abc import Callable, Sequence
from typing import Any

from sagas.core.enums import Kind
from sagas.core.nodes import PROPOSAL, Expression, PlanStep, Unresolved, references
from sagas.core.plan import Declaration, Policy
from sagas.core.titles import filled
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
        title=_title(declared.do, args),
        undo_title=_title(declared.undo, args),
        remedy_title=_title(declared.remedy, args),
    )


def _title(policy: Policy | None, args: Any) -> str | None:
    return filled(policy.title, args) if policy and policy.title else None


def impact(
    standing: list[ImpactStep],
    follows: list[ImpactStep],
    *,
    open_ended: bool = False,
    takes_back: Sequence[ImpactStep] = (),
) -> Impact:
    lasting = [step.id for step in standing + follows if step.reversal in ("remedy", "none")]
    return Impact(
        standing=standing,
        follows=follows,
        irreversible=lasting,
        open_ended=open_ended,
        takes_back=[*takes_back],
    )
