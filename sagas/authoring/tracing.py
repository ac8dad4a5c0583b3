"""Running a saga function once, on placeholders, to get its plan."""

import difflib
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, ParamSpec, TypeVar, overload

import msgspec

from sagas.authoring.arguments import express
from sagas.authoring.definition import Definition
from sagas.authoring.placeholder import Placeholder
from sagas.authoring.signatures import read_signature
from sagas.authoring.step import Step
from sagas.authoring.values import Codec
from sagas.core.errors import InvalidInput, InvalidPlan, SagaError
from sagas.core.expressions import Reference
from sagas.core.plan import Declaration, PlanDocument, PlanStep, RunPlan
from sagas.core.validation import require_room, validate
from sagas.core.words import Operation

P = ParamSpec("P")
R = TypeVar("R")


class Plan:
    """The first argument of a saga function. It records the steps, and runs none."""

    def __init__(self, catalogue: Mapping[str, Definition]) -> None:
        self._catalogue = catalogue
        self._steps: list[PlanStep] = []
        self._open = True

    @overload
    def do(self, step: Step[P, Coroutine[Any, Any, R]], /, *a: P.args, **k: P.kwargs) -> R: ...

    @overload
    def do(self, step: Step[P, R], /, *a: P.args, **k: P.kwargs) -> R: ...

    def do(self, step: Step[..., Any], /, *a: Any, **k: Any) -> Any:
        """Add a step after the last one. Returns a placeholder for its output."""
        if not self._open:
            raise InvalidPlan("this plan is finished: plan.do works only inside its saga function.")
        require_room(len(self._steps) + 1)
        definition = self._definition_of(step)
        args = {
            name: express(value, definition.codecs[name], self)
            for name, value in _by_name(definition, a, k).items()
        }
        after = (self._steps[-1].id,) if self._steps else ()
        self._steps.append(PlanStep(id=step._id, step=definition.name, after=after, args=args))
        output = definition.actions[Operation.DO].output.annotation
        return Placeholder(self, Reference(step._id), output)

    def _definition_of(self, step: object) -> Definition:
        if not isinstance(step, Step):
            raise InvalidPlan(
                f"plan.do takes a step, not {step!r:.80}.\n"
                "Pass the decorated function itself, then its arguments: plan.do(step, x=...)."
            )
        if self._catalogue.get(step.name) is not step._definition:
            raise InvalidPlan(
                f'step "{step.name}" is not in this catalogue.\n'
                "Add its catalogue with include(...) before the saga is defined."
            )
        return step._definition


def _by_name(
    definition: Definition, positional: tuple[Any, ...], named: dict[str, Any]
) -> dict[str, Any]:
    label, parameters = f'step "{definition.name}"', definition.parameters
    takes = f"It takes: {', '.join(parameters) or 'nothing'}."
    given = dict(zip(parameters, positional, strict=False))
    if len(given) < len(positional) or given.keys() & named.keys():
        raise InvalidPlan(f"{label} is given too many arguments. {takes}")
    for name in named:
        if name not in parameters:
            nearest = difflib.get_close_matches(name, parameters, n=1)
            hint = f'Did you mean "{nearest[0]}"?' if nearest else takes
            raise InvalidPlan(f'{label} takes no argument "{name}". {hint}')
    given |= named
    for name, parameter in parameters.items():
        if parameter.required and name not in given:
            raise InvalidPlan(f'{label} needs the argument "{name}". Pass it to plan.do.')
    return given


class Blueprint:
    """A traced saga."""

    def __init__(
        self,
        function: Callable[..., Any],
        catalogue: Mapping[str, Definition],
        *,
        name: str,
        version: int | str,
        deadline: int | None,
    ) -> None:
        label = f'saga "{name}"'
        signature = read_signature(function, label, takes_ctx=False)
        if signature.is_async or len(signature.parameters) != 2:
            raise InvalidPlan(
                f"{label} must be a plain function of two parameters: the plan and one input.\n"
                "It only lists the steps; they may be async."
            )
        annotation = list(signature.parameters.values())[1].annotation
        self.name = name
        self.input = Codec(annotation, f"the input of {label}")
        self.result = Codec(signature.returns, f"the result of {label}")
        plan = Plan(catalogue)
        try:
            returned = function(plan, Placeholder(plan, Reference(), annotation))
            result = express(returned, self.result, plan)
        except InvalidInput as error:
            raise InvalidPlan(f"in {label}, {error}") from error
        except SagaError:
            raise
        except Exception as error:
            raise InvalidPlan(
                f"{label} raised {type(error).__name__} while it was traced: {error}\n"
                "Its input and its steps' outputs are placeholders. To build a model from them, "
                "pass a dict of its fields; to work anything out, use a readonly step."
            ) from error
        finally:
            plan._open = False
        self._used = {step.step: catalogue[step.step] for step in plan._steps}
        self._plan = validate(
            PlanDocument(
                saga=name,
                version=version,
                deadline=deadline,
                steps=tuple(plan._steps),
                catalogue=self._declarations(),
                result=result,
            )
        )

    def _declarations(self) -> dict[str, Declaration]:
        for definition in self._used.values():
            definition.require_complete()
        return {name: definition.declaration for name, definition in self._used.items()}

    @property
    def plan(self) -> RunPlan:
        """A probe or a remedy may be attached below the saga, so this follows its steps."""
        document, declarations = self._plan.document, self._declarations()
        if declarations != document.catalogue:
            self._plan = validate(msgspec.structs.replace(document, catalogue=declarations))
        return self._plan
