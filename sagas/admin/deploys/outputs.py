"""Whether an output that is yet to come will have the parts that a stored plan reads."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from sagas.authoring.annotations import fields, is_a, only_type, shapes
from sagas.authoring.values.restoring import Lost, Restorer
from sagas.core.errors import InvalidInput
from sagas.core.expressions import DictOf, Expression, Reference
from sagas.core.notes import PARTS, TYPE, UNSET
from sagas.core.plan import PlanDocument, every_reference


def parts_read(document: PlanDocument) -> dict[str | None, set[Reference]]:
    """By the node whose output they are taken from."""
    found = defaultdict(set)
    for reference in every_reference(document):
        if reference.path and not reference.item:
            found[reference.step].add(reference)
    return dict(found)


def type_at(annotation: Any, path: Sequence[str | int]) -> Any:
    """`Any` where the types don't tell. Raises `LookupError` if no value could have that part."""
    for part in (each for each in path if each != PARTS):
        shape, known = shapes(annotation), fields(only_type(annotation))
        if shape is None:
            return Any
        shape -= {"null"}
        if shape <= ({"scalar"} if isinstance(part, int) else {"scalar", "array"}):
            raise LookupError
        if (
            known is None
            or getattr(only_type(annotation), "model_config", {}).get("extra") == "allow"
        ):
            return Any
        annotation = known[str(part)]
    return annotation


def require_keys(wanted: Any, expression: Expression, label: str) -> None:
    """Of an object that a plan puts together, whose values may not be there yet."""
    model = only_type(wanted)
    if not (isinstance(expression, DictOf) and is_a(model, BaseModel)) or TYPE in expression.items:
        return
    if shapes(model) is None:
        return
    keys, blank = dict.fromkeys(expression.items.keys() - {UNSET}), model.model_construct()
    try:
        Restorer(aliases=True).require_read(keys, blank, named=False)
    except Lost as error:
        raise InvalidInput(f"{label} {error}") from None
    for name, field in (fields(model) or {}).items():
        if name in expression.items:
            require_keys(field, expression.items[name], label)


def may_fit(wanted: Any, given: Any) -> bool:
    takes, comes = shapes(wanted), shapes(given)
    return not (takes and comes) or bool(takes & comes)
