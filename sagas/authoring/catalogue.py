"""A set of steps, with the five decorators that declare them."""

from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack

from sagas.authoring.definition import Definition, Function, OperationCode
from sagas.authoring.options import StepOptions, choice, read_options, read_scope
from sagas.authoring.signatures import read_signature
from sagas.authoring.step import Step
from sagas.authoring.values.codec import Codec
from sagas.core.context import Ctx
from sagas.core.enums import Kind
from sagas.core.errors import InvalidPlan
from sagas.core.plan import Declaration, Policy
from sagas.core.validation import require_name

P = ParamSpec("P")
R = TypeVar("R")

_RESERVED_ENDINGS = (".undo", ".remedy", ".probe")
_RETRIABLE_RETRIES = 10


class StepDecorator(Protocol):
    def __call__(self, function: Callable[Concatenate[Ctx, P], R], /) -> Step[P, R]: ...


class Catalogue:
    """Steps that need no Celery app. `Sagas.include` adds them to one."""

    def __init__(self) -> None:
        self._definitions: dict[str, Definition] = {}
        self._includers: list[tuple[Catalogue, bool]] = []
        self._remote: set[str] = set()

    def readonly(self, name: str, **options: Unpack[StepOptions]) -> StepDecorator:
        """A step with no effect. It is retried freely, and never undone."""
        return self._decorator(Kind.READONLY, name, options)

    def compensable(self, name: str, **options: Unpack[StepOptions]) -> StepDecorator:
        """A step with an inverse, which its `.undo()` declares."""
        return self._decorator(Kind.COMPENSABLE, name, options)

    def irreversible(self, name: str, **options: Unpack[StepOptions]) -> StepDecorator:
        """A step with no inverse. Unwinding passes it, and runs its remedy if it has one."""
        return self._decorator(Kind.IRREVERSIBLE, name, options)

    def pivot(self, name: str, **options: Unpack[StepOptions]) -> StepDecorator:
        """The point of no return: once it may have landed, nothing is undone automatically."""
        return self._decorator(Kind.PIVOT, name, options)

    def retriable(self, name: str, **options: Unpack[StepOptions]) -> StepDecorator:
        """A step after the pivot, which must succeed in the end."""
        return self._decorator(Kind.RETRIABLE, name, options)

    def include(self, catalogue: "Catalogue", *, remote: bool = False) -> None:
        """Add another catalogue's steps, and any that it gains later.

        Sagas here may use `remote` steps, but only another service's workers run them.
        """
        if not isinstance(catalogue, Catalogue):
            raise InvalidPlan(f"include takes a Catalogue, not {catalogue!r:.80}.")
        choice({"remote": remote}, "remote", False, True)
        for name, definition in list(catalogue._definitions.items()):
            self._add(definition, remote=remote or name in catalogue._remote)
        catalogue._includers.append((self, remote))

    def _add(self, definition: Definition, *, remote: bool = False) -> None:
        name, existing = definition.name, self._definitions.get(definition.name)
        if existing is definition:
            if remote != (name in self._remote):
                raise InvalidPlan(f'step "{name}" is included both as remote and not. Choose one.')
            return
        if existing:
            first = existing.actions[next(iter(existing.actions))].function.call
            raise InvalidPlan(
                f'step "{name}" is declared twice, first by '
                f"{first.__module__}.{first.__qualname__}. Give one another name."
            )
        if not remote:
            self._adopt(definition)
        elif definition.declaration.do.queue is None:
            raise InvalidPlan(
                f'step "{name}" is remote, so it must name the queue that its service\'s workers '
                "consume. Give it queue=."
            )
        else:
            self._remote.add(name)
        self._definitions[name] = definition
        for includer, as_remote in self._includers:
            includer._add(definition, remote=remote or as_remote)

    def _adopt(self, definition: Definition) -> None:
        """Called once for each step that is to run here, before it joins. It may refuse."""

    def _require_queues(self) -> None:
        """Any service may send any call, and would route one with no queue by its own settings."""
        for name, definition in self._definitions.items() if self._remote else ():
            if any(action.settings.policy.queue is None for action in definition.actions.values()):
                raise InvalidPlan(
                    f'step "{name}" names no queue. This app has remote steps, so another '
                    "service's workers send its calls too. Give it queue=."
                )

    def _decorator(self, kind: Kind, name: str, options: Mapping[str, Any]) -> StepDecorator:
        if callable(name):
            raise InvalidPlan(f'a step needs a name: write @catalogue.{kind}("its.name").')
        label = f'step "{require_name(name, "the name of a step")}"'
        if name.endswith(_RESERVED_ENDINGS):
            raise InvalidPlan(
                f"{label} would share its task's name with another step's undo, remedy or "
                f'probe. Call it "{"_".join(name.rsplit(".", 1))}".'
            )
        base = Policy(retries=_RETRIABLE_RETRIES) if kind is Kind.RETRIABLE else Policy()
        settings = read_options(options, StepOptions, label, base)
        try:
            approval, scope = choice(options, "approval", "never", "always"), read_scope(options)
        except InvalidPlan as error:
            raise InvalidPlan(f"{label}: {error}") from None
        if kind is Kind.READONLY and approval == "always":
            raise InvalidPlan(f"{label} is readonly, so it has no effect to approve.")
        if kind is Kind.UNDECLARED:
            approval = "always"
        declaration = Declaration(kind=kind, do=settings.policy, scope=scope, approval=approval)

        def declare(function: Callable[Concatenate[Ctx, P], R], /) -> Step[P, R]:
            signature = read_signature(function, label, takes_ctx=True)
            output = Codec(signature.returns, f"the output of {label}")
            do = OperationCode(Function(function, signature), settings, output)
            definition = Definition(name, declaration, do)
            definition.approval_declared = "approval" in options
            self._add(definition)
            return Step(definition)

        return declare
