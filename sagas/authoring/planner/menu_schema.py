"""The JSON Schema of a proposal, with the menu's rules in its descriptions."""

import inspect
from collections.abc import Iterator

from sagas.authoring.planner.menu import Offers
from sagas.authoring.planner.strict_schema import Schema, closed_object
from sagas.core.enums import Kind, Operation


def proposal_schema(offers: Offers) -> Schema:
    plain = [step_id for step_id, questions in offers.questions.items() if not questions]
    forms = [closed_object({"step": {"type": "string", "enum": plain}})] if plain else []
    for step_id, questions in offers.questions.items():
        if questions:
            args = closed_object({name: question.schema() for name, question in questions.items()})
            forms.append(
                closed_object({"step": {"type": "string", "enum": [step_id]}, "args": args})
            )
    lines = (f"{step_id}: {' '.join(_notes(offers, step_id))}" for step_id in offers.steps)
    steps = {
        "type": "array",
        "description": "\n".join(
            ["The steps in the order to run them, each at most once.", *lines]
        ),
        "items": forms[0] if len(forms) == 1 else {"anyOf": forms},
    }
    return closed_object({"steps": steps})


def _notes(offers: Offers, step_id: str) -> Iterator[str]:
    definition, kind = offers.definition(step_id), offers.kind(step_id)
    if doc := inspect.getdoc(definition.actions[Operation.DO].function.call):
        yield doc.partition("\n")[0]
    yield "Optional." if step_id in offers.optional else "Required."
    if needs := offers.needs(step_id):
        yield f"Comes after {' and '.join(needs)}."
    pivots = [other for other in offers.steps if offers.kind(other) is Kind.PIVOT]
    if kind is Kind.RETRIABLE and pivots:
        yield f"Runs only after {' or '.join(pivots)}."
    if kind is Kind.PIVOT:
        yield "The point of no return: put the steps that can be undone before it."
    elif kind in (Kind.IRREVERSIBLE, Kind.RETRIABLE, Kind.UNDECLARED):
        yield "Can't be undone."
