"""The rules that every plan must keep, wherever it came from."""

import re
from collections.abc import Iterator

from sagas.core.errors import InvalidPlan
from sagas.core.expressions import PROPOSAL, references
from sagas.core.limits import MAX_NAME_LENGTH, MAX_STEPS
from sagas.core.plan import PlanDocument, RunPlan, find_wall
from sagas.core.words import Kind

_NAME = re.compile(rf"[A-Za-z0-9_][A-Za-z0-9_.-]{{0,{MAX_NAME_LENGTH - 1}}}")


def require_name(name: object, what: str) -> str:
    """Names become Redis keys, task names and shell words, so they stay plain."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InvalidPlan(
            f"{name!r:.120} can't be {what}. Use 1 to {MAX_NAME_LENGTH} letters, digits, "
            'dots, hyphens and underscores, as in "stock.reserve".'
        )
    return name


def require_step_id(step_id: object) -> str:
    """A name, or one that a session numbered."""
    stem, mark, number = step_id.partition("#") if isinstance(step_id, str) else (step_id, "", "")
    if mark and not (number.isascii() and number.isalnum() and len(number) <= 12):
        stem = step_id
    return require_name(stem, "a step's id") + mark + number


def require_room(steps: int) -> None:
    if steps > MAX_STEPS:
        raise InvalidPlan(f"a run has at most {MAX_STEPS:,} steps. Split this plan into several.")


def validate(document: PlanDocument) -> RunPlan:
    require_room(len(document.steps))
    findings = list(_graph_findings(document)) or list(_order_findings(document))
    if findings:
        raise InvalidPlan("\n".join(findings))
    return RunPlan(document)


def _label(position: int, step_id: str) -> str:
    return f'step {position + 1}, "{step_id}",'


def _graph_findings(document: PlanDocument) -> Iterator[str]:
    if not document.steps:
        yield f'saga "{document.saga}" has no steps. Add one with plan.do(...).'
    seen: set[str] = set()
    for position, step in enumerate(document.steps):
        label = _label(position, step.id)
        if step.id in seen:
            yield (
                f"{label} has the id of an earlier step.\n"
                f'Give it its own: plan.do(step.named("{step.id}-2"), ...).'
            )
        if step.step not in document.catalogue:
            yield f"{label} is not in the catalogue."
        for earlier in step.after:
            if earlier not in seen:
                yield f'{label} comes after "{earlier}", which is not an earlier step.'
        seen.add(step.id)


def _order_findings(document: PlanDocument) -> Iterator[str]:
    steps = document.steps
    index = {step.id: position for position, step in enumerate(steps)}
    # Bit n of ancestors[m] says that step m comes after step n, however indirectly.
    ancestors: list[int] = []
    for position, step in enumerate(steps):
        mask = 0
        for earlier in step.after:
            mask |= ancestors[index[earlier]] | 1 << index[earlier]
        ancestors.append(mask)
        for ref in (ref for argument in step.args.values() for ref in references(argument)):
            if ref.step in (None, PROPOSAL):
                continue
            if not mask >> index.get(ref.step or "", len(steps)) & 1:
                yield f"{_label(position, step.id)} uses the {ref}, but does not come after it."
    for ref in references(document.result):
        if ref.step is not None and ref.step not in index:
            yield f"the result uses the {ref}, which is not in the plan."

    wall = find_wall(document)
    if wall is None:
        return
    at = index[wall]
    for position, step in enumerate(steps):
        label, kind = _label(position, step.id), document.catalogue[step.step].kind
        first, last = sorted((position, at))
        if kind is Kind.PIVOT and position != at:
            yield (
                f'{label} is a second pivot, after "{wall}".\n'
                "A plan has one: declare the later step retriable or irreversible."
            )
        elif kind is Kind.RETRIABLE and position < at:
            yield f'{label} is retriable but comes before the pivot.\nMove it after "{wall}".'
        elif position != at and not ancestors[last] >> first & 1:
            yield f'{label} runs beside the wall, "{wall}".\nPut it before or after.'
