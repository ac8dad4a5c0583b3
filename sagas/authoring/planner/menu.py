"""A planner's menu: the steps that an agent may order, and the arguments that it may fill."""

import inspect
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, ParamSpec, TypeVar, overload

import msgspec

from sagas.authoring.definition import Definition
from sagas.authoring.planner.questions import Ask, Question
from sagas.authoring.planner.strict_schema import Schema, closed_object
from sagas.authoring.step import Step
from sagas.authoring.tracing import Recorder, Traced
from sagas.authoring.values.contents import children
from sagas.core.enums import Kind, Operation
from sagas.core.errors import InvalidPlan
from sagas.core.limits import MAX_PROPOSED_STEPS
from sagas.core.nodes import PROPOSAL, Expression, PlanStep, Reference, references
from sagas.core.plan import steps_of
from sagas.core.secrets import masked

P = ParamSpec("P")
R = TypeVar("R")


class Menu(Recorder):
    """The first argument of a planner's function. It lists the steps that an agent may use.

    The agent chooses their order, chooses among the optional ones, and fills in only the arguments
    that are given as `menu.ask(...)`. As in a saga function, the input and outputs are
    placeholders.
    """

    _verb = "menu.offer"

    def __init__(self, catalogue: Mapping[str, Definition]) -> None:
        super().__init__(catalogue)
        self._questions: dict[str, dict[str, Question]] = {}
        self._optional: set[str] = set()
        self._depth = 0

    @overload
    def offer(
        self, step: Step[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...

    @overload
    def offer(self, step: Step[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def offer(self, step: Step[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Offer a step, and return a placeholder for its output.

        A proposal must include the step, unless it is offered inside `with menu.optional():`.

        Args:
            step: The decorated function itself. To offer it twice, pass `step.named("another-id")`.
            *args: The step's arguments after `ctx`. The agent can't change a constant or a
                placeholder, and fills in each `menu.ask(...)`.
            **kwargs: The same, by name.
        """
        output = self._record(step, args, kwargs)
        if self._depth:
            self._optional.add(step._id)
        return output

    @contextmanager
    def optional(self) -> Iterator[None]:
        """Start a `with` block. The agent may leave out any step that is offered inside it."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def ask(
        self,
        *,
        max_length: int | None = None,
        ge: float | Decimal | None = None,
        le: float | Decimal | None = None,
        choices: Iterable[object] | None = None,
    ) -> Any:
        """Leave one whole argument of `menu.offer` for the agent to fill in.

        A proposal is refused if its value is outside a bound. Each bound is a constant, or a
        placeholder from the planner's input.

        Args:
            max_length: The greatest length of a string or a list.
            ge: The smallest number allowed.
            le: The largest number allowed.
            choices: The only values allowed.
        """
        bounds = {"max_length": max_length, "ge": ge, "le": le, "choices": choices}
        return Ask({name: bound for name, bound in bounds.items() if bound is not None})

    def _express(self, step: Step[..., Any], given: dict[str, Any]) -> dict[str, Expression]:
        if step._id.casefold() in map(str.casefold, self._questions):
            raise InvalidPlan(
                f'"{step._id}" is offered twice, or differs from another offer only in case.\n'
                f'Give it its own id: menu.offer(step.named("{step._id}-2"), ...).'
            )
        asks = {name: value for name, value in given.items() if isinstance(value, Ask)}
        pinned = {name: value for name, value in given.items() if name not in asks}
        if any(
            isinstance(part, Ask) for value in pinned.values() for part in children(value) or ()
        ):
            raise InvalidPlan(
                f'in "{step._id}", menu.ask must stand for a whole argument, not for a part of a '
                "list, dict or model. Give that part a parameter of its own."
            )
        self._questions[step._id] = {
            name: Question(step._definition, name, ask, self) for name, ask in asks.items()
        }
        asked = {name: Reference(PROPOSAL, ("args", step._id, name)) for name in asks}
        return {**super()._express(step, pinned), **asked}


class Offers(Traced):
    """A traced menu."""

    def __init__(
        self,
        function: Callable[..., Any],
        catalogue: Mapping[str, Definition],
        *,
        drops_unknown: bool,
        **terms: Any,
    ) -> None:
        menu, label = Menu(catalogue), f'planner "{terms["name"]}"'
        super().__init__(function, menu, label, **terms)
        self.drops_unknown = drops_unknown
        self.steps = {step.id: step for step in steps_of(self.document)}
        self.questions, self.optional = menu._questions, menu._optional
        if not 0 < len(self.steps) <= MAX_PROPOSED_STEPS:
            raise InvalidPlan(f"{label} must offer 1 to {MAX_PROPOSED_STEPS:,} steps.")
        self._require_satisfiable(label)

    def kind(self, step_id: str) -> Kind:
        return self.definition(step_id).declaration.kind

    def definition(self, step_id: str) -> Definition:
        return self.used[self.steps[step_id].step]

    def needs(self, step_id: str) -> list[str]:
        """The offers whose outputs this one uses."""
        found = (ref.step for arg in self.steps[step_id].args.values() for ref in references(arg))
        return [step for step in dict.fromkeys(found) if step and step != PROPOSAL]

    def planned(self, step_id: str, answered: Iterable[str]) -> PlanStep:
        """The step as it goes into a plan. An argument that the agent left out gets its default."""
        offer = self.steps[step_id]
        skipped = self.questions[step_id].keys() - set(answered)
        args = {name: value for name, value in offer.args.items() if name not in skipped}
        return msgspec.structs.replace(offer, args=args)

    def _require_satisfiable(self, label: str) -> None:
        """Refuse a menu that no proposal could satisfy."""
        required = {step_id for step_id in self.steps if step_id not in self.optional}
        for ref in references(self.document.result):
            if ref.step in self.optional:
                raise InvalidPlan(
                    f"{label} returns the {ref}, which a plan may leave out. "
                    "Offer that step outside `with menu.optional():`, or return something else."
                )
        late: set[str] = set()
        for step_id in self.steps:
            if self.kind(step_id) is Kind.RETRIABLE or late.intersection(self.needs(step_id)):
                late.add(step_id)
            if step_id in late and self.kind(step_id) is Kind.PIVOT:
                raise InvalidPlan(
                    f'in {label}, the pivot "{step_id}" needs a retriable step, which can only '
                    "come after it. Declare that step as another kind, or don't use its output."
                )
        for step_id in reversed(self.steps):
            if step_id in required:
                required.update(self.needs(step_id))
        pivots = [each for each in self.steps if each in required and self.kind(each) is Kind.PIVOT]
        if len(pivots) > 1:
            raise InvalidPlan(
                f"{label} requires the pivots {' and '.join(pivots)}, but a plan has only one.\n"
                "Offer them inside `with menu.optional():`."
            )


def proposal_schema(offers: Offers, input: Any = ...) -> Schema:
    """The JSON Schema of a proposal, with the menu's rules in its descriptions.

    Given an `input`, as a JSON value, it has the bounds that hold for that.
    """
    input = masked(input)
    plain = [step_id for step_id, questions in offers.questions.items() if not questions]
    forms = [closed_object({"step": {"type": "string", "enum": plain}})] if plain else []
    for step_id, questions in offers.questions.items():
        if questions:
            args = closed_object({name: each.schema(input) for name, each in questions.items()})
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
