"""What has become of a step's effect, and how to say so to someone who is no engineer."""

from typing import Literal

from sagas.core.plan import Declaration
from sagas.core.state import StepRecord

Fate = Literal["standing", "remedied", "unknown", "undone"]

_SENTENCES: dict[Fate, str] = {
    "standing": "{step} still stands.",
    "undone": "{step} was reversed.",
    "remedied": "{step} could not be reversed, so it was put right with {remedy}.",
    "unknown": "{step} may or may not stand.",
}


def fate(step: StepRecord) -> Fate | None:
    """`None` if the step has left no trace."""
    if any(op.unknown for _, op in step.ops()):
        return "unknown"
    if step.stands:
        return "standing"
    if step.remedy and step.remedy.landed:
        return "remedied"
    return "undone" if step.do and step.do.landed else None


def sentence(step_id: str, declared: Declaration, found: Fate) -> str:
    title = declared.do.title
    remedy = (declared.remedy.title if declared.remedy else None) or "a further action"
    step = title[0].upper() + title[1:] if title else f'"{step_id}"'
    return _SENTENCES[found].format(step=step, remedy=remedy)
