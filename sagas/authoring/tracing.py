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
from sagas.core.expressions import Expression, Reference
from sagas.core.plan import Declaration, PlanDocument, PlanStep, RunPlan
from sagas.core.validation import require_room, validate
from sagas.core.words import Operation

P = ParamSpec("P")
R = TypeVar("R")


class Recorder:
    """What a traced function is given first. It records steps, and runs none."""

    _verb: str

    def __init__(self, catalogue: Mapping[str, Definition]) -> None:
        self._catalogue = catalogue
        self._steps: list[PlanStep] = []
        self._open = True

    def _record(self, step: object, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if not self._open:
            raise InvalidPlan(
                f"this plan is finished: {self._verb} works only inside its function."
            )
        require_room(len(self._steps) + 1)
        step = require_step(step, self._catalogue, self._verb)
        given = by_name(step._definition, positional, named, self._verb)
        after = (self._steps[-1].id,) if self._steps else ()
        args = self._express(step, given)
        self._steps.append(PlanStep(id=step._id, step=step.name, after=after, args=args))
        output = step._definition.actions[Operation.DO].output.annotation
        return Placeholder(self, Reference(step._id), output)

    def _express(self, step: Step[..., Any], given: dict[str, Any]) -> dict[str, Expression]:
        codecs = step._definition.codecs
        return {name: express(value, codecs[name], self) for name, value in given.items()}


class Plan(Recorder):
    """The first argument of a saga function. It records the steps, and runs none."""

    _verb = "plan.do"

    @overload
    def do(self, step: Step[P, Coroutine[Any, Any, R]], /, *a: P.args, **k: P.kwargs) -> R: ...

    @overload
    def do(self, step: Step[P, R], /, *a: P.args, **k: P.kwargs) -> R: ...

    def do(self, step: Step[..., Any], /, *a: Any, **k: Any) -> Any:
        """Add a step after the last one. Returns a placeholder for its output."""
        return self._record(step, a, k)


def require_step(step: object, catalogue: Mapping[str, Definition], verb: str) -> Step[..., Any]:
    if not isinstance(step, Step):
        raise InvalidPlan(
            f"{verb} takes a step, not {step!r:.80}.\n"
            f"Pass the decorated function itself, then its arguments: {verb}(step, x=...)."
        )
    if catalogue.get(step.name) is not step._definition:
        raise InvalidPlan(
            f'step "{step.name}" is not in this catalogue.\n'
            "Add its catalogue with include(...) before the saga is defined."
        )
    return step


def by_name(
    definition: Definition, positional: tuple[Any, ...], named: dict[str, Any], verb: str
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
            raise InvalidPlan(f'{label} needs the argument "{name}". Pass it to {verb}.')
    return given


class Traced:
    """A saga's or a planner's function, run once."""

    def __init__(
        self,
        function: Callable[..., Any],
        recorder: Recorder,
        label: str,
        *,
        name: str,
        version: int | str,
        deadline: int | None,
    ) -> None:
        signature = read_signature(function, label, takes_ctx=False)
        if signature.is_async or len(signature.parameters) != 2:
            raise InvalidPlan(
                f"{label} must be a plain function of two parameters: the "
                f"{type(recorder).__name__.lower()} and one input.\n"
                "It only lists the steps; they may be async."
            )
        annotation = list(signature.parameters.values())[1].annotation
        self.name = name
        self.input = Codec(annotation, f"the input of {label}")
        self.result = Codec(signature.returns, f"the result of {label}")
        try:
            returned = function(recorder, Placeholder(recorder, Reference(), annotation))
            result = express(returned, self.result, recorder)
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
            recorder._open = False
        self.used = {step.step: recorder._catalogue[step.step] for step in recorder._steps}
        self.document = PlanDocument(
            saga=name,
            version=version,
            deadline=deadline,
            steps=tuple(recorder._steps),
            catalogue=self.declarations(),
            result=result,
        )

    def declarations(self) -> dict[str, Declaration]:
        for definition in self.used.values():
            definition.require_complete()
        return {name: definition.declaration for name, definition in self.used.items()}


class Blueprint(Traced):
    """A traced saga."""

    def __init__(
        self, function: Callable[..., Any], catalogue: Mapping[str, Definition], **terms: Any
    ) -> None:
        super().__init__(function, Plan(catalogue), f'saga "{terms["name"]}"', **terms)
        self._plan = validate(self.document)

    @property
    def plan(self) -> RunPlan:
        """A probe or a remedy may be attached below the saga, so this follows its steps."""
        document, declarations = self._plan.document, self.declarations()
        if declarations != document.catalogue:
            self._plan = validate(msgspec.structs.replace(document, catalogue=declarations))
        return self._plan
