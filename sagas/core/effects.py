"""What has become of a step's effect, and how to say so to someone who is no engineer."""

from typing import Any, Literal

from sagas.core.plan import Declaration
from sagas.core.state import AT_REST, StepRecord
from sagas.core.titles import filled

EffectState = Literal["standing", "remedied", "unknown", "unconfirmed", "undone"]

_ENDINGS: dict[EffectState, str] = {
    "standing": "still stands",
    "undone": "was reversed",
    "unknown": "may or may not stand",
    "unconfirmed": "reported an error, but may have taken effect",
}


def in_doubt(step: StepRecord) -> bool:
    """Whether to say so. An accepted call is under way, as one that is running is."""
    for op in (step.do, step.undo, step.remedy):
        if op and op.unknown and (op.dispute or op.hung or not op.accepted):
            return True
    return False


def effect_state(step: StepRecord) -> EffectState | None:
    """What has become of the step's effect, or `None` if it had none."""
    if in_doubt(step):
        return "unknown"
    if step.do and step.do.unconfirmed:
        return "unconfirmed"
    if step.stands:
        return "standing"
    if step.children and step.has_remains:
        return "unconfirmed"
    if step.remedy and step.remedy.landed:
        return "remedied"
    return "undone" if step.do and step.do.landed else None


def is_live(step: StepRecord) -> bool:
    """Whether the step is in effect, may be, or may yet come to be."""
    under_way = step.do is not None and step.do.phase not in AT_REST
    return under_way or effect_state(step) in ("standing", "unknown", "unconfirmed")


def sentence(step_id: str, declared: Declaration, found: EffectState, args: Any) -> str:
    title = filled(declared.do.title or "", args)
    # A value that begins the title keeps its own case.
    capital = not (declared.do.title or "").startswith("{")
    step = (title[0].upper() + title[1:] if capital else title) if title else f'"{step_id}"'
    if found != "remedied":
        return f"{step} {_ENDINGS[found]}."
    remedy = (declared.remedy.title if declared.remedy else None) or "a further action"
    return f"{step} could not be reversed, so it was put right with {filled(remedy, args)}."


def titles_use_args(declared: Declaration) -> bool:
    return any(each and each.title and "{" in each.title for each in (declared.do, declared.remedy))
