"""`Catalogue`: a set of steps, with the five decorators that declare them."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Concatenate, Never, ParamSpec, Protocol, TypeVar, Unpack, overload

from sagas.authoring.definition import Definition, Function, OperationCode, output_codec
from sagas.authoring.options import StepOptions, choice, read_options, read_scope
from sagas.authoring.signatures import name_of, read_signature, require_marked_call
from sagas.authoring.step import Step
from sagas.core.context import Accepted, Ctx
from sagas.core.enums import Kind
from sagas.core.errors import InvalidPlan
from sagas.core.plan import Declaration, Policy
from sagas.core.validation import require_name

P = ParamSpec("P")
R = TypeVar("R")

_RESERVED_ENDINGS = (".undo", ".remedy", ".probe")
_RETRIABLE_RETRIES = 10


class StepDecorator(Protocol):
    # A step's output is never `Accepted`, so that is taken out of its type. Alone it gives `None`.
    # mypy needs more than the unions for this. The first overload keeps `Any` from the others.
    @overload
    def __call__(
        self, function: Callable[Concatenate[Ctx, P], Coroutine[Any, Any, Never]], /
    ) -> Step[P, Any]: ...

    @overload
    def __call__(
        self, function: Callable[Concatenate[Ctx, P], Coroutine[Any, Any, Accepted]], /
    ) -> Step[P, Coroutine[Any, Any, None]]: ...

    @overload
    def __call__(
        self, function: Callable[Concatenate[Ctx, P], Coroutine[Any, Any, Accepted[R]]], /
    ) -> Step[P, Coroutine[Any, Any, R]]: ...

    @overload
    def __call__(
        self, function: Callable[Concatenate[Ctx, P], Coroutine[Any, Any, R | Accepted[R]]], /
    ) -> Step[P, Coroutine[Any, Any, R]]: ...

    @overload
    def __call__(self, function: Callable[Concatenate[Ctx, P], Accepted], /) -> Step[P, None]: ...

    @overload
    def __call__(self, function: Callable[Concatenate[Ctx, P], Accepted[R]], /) -> Step[P, R]: ...

    @overload
    def __call__(
        self, function: Callable[Concatenate[Ctx, P], R | Accepted[R]], /
    ) -> Step[P, R]: ...


class Catalogue:
    """A set of steps that needs no Celery app. `Sagas.include` adds them to one.

    Each decorator takes a function whose first parameter is `ctx: Ctx`, and returns a `Step`. The
    function's other arguments and its output are validated by their annotations and stored as JSON.
    A wrong declaration raises `InvalidPlan`.
    """

    def __init__(self) -> None:
        self._definitions: dict[str, Definition] = {}
        self._includers: list[tuple[Catalogue, bool]] = []
        self._remote: set[str] = set()

    def readonly(self, name: str, **options: Unpack[StepOptions]) -> StepDecorator:
        """Declare a step that changes nothing. It is always safe to retry, and is never undone.

        Args:
            name: The step's unique name, such as "stock.reserve". Its Celery task is named after
                it.
            **options: `idempotent` (False), `key_ttl` (24 h), `timeout` (30 s), `settle` (5 s),
                `retry` (3 times), `rejects`, `unavailable`, `queue`, `rate_limit`, `title`, `scope`
                and `approval` (only "never"). `once_per`, `accepts` and `marks_call` are refused.
                `StepOptions` explains each.
        """
        return self._decorator(Kind.READONLY, name, options)

    def compensable(self, name: str, **options: Unpack[StepOptions]) -> StepDecorator:
        """Declare a step that is undone if the saga fails. Give it an undo with `@step.undo()`.

        Args:
            name: The step's unique name, such as "stock.reserve". Its Celery task is named after
                it.
            **options: `idempotent` (False), `key_ttl` (24 h), `timeout` (30 s), `settle` (5 s),
                `retry` (3 times), `rejects`, `unavailable`, `queue`, `rate_limit`, `title`,
                `scope`, `once_per`, `accepts`, `marks_call` and `approval` ("never"). `StepOptions`
                explains each.
        """
        return self._decorator(Kind.COMPENSABLE, name, options)

    def irreversible(self, name: str, **options: Unpack[StepOptions]) -> StepDecorator:
        """Declare a step that can't be undone.

        If the saga fails later, the earlier steps are still undone. This step's effect remains, and
        its `@step.remedy()` runs if it has one.

        Args:
            name: The step's unique name, such as "stock.reserve". Its Celery task is named after
                it.
            **options: `idempotent` (False), `key_ttl` (24 h), `timeout` (30 s), `settle` (5 s),
                `retry` (3 times), `rejects`, `unavailable`, `queue`, `rate_limit`, `title`,
                `scope`, `once_per`, `accepts`, `marks_call` and `approval` (required, unless the
                step has an `@step.approval()` rule). `StepOptions` explains each.
        """
        return self._decorator(Kind.IRREVERSIBLE, name, options)

    def pivot(self, name: str, **options: Unpack[StepOptions]) -> StepDecorator:
        """Declare the step that is a saga's point of no return, such as taking a payment.

        Once it may have taken effect, nothing is undone automatically: the run goes forward, or
        waits for a person. A saga has at most one pivot.

        Args:
            name: The step's unique name, such as "stock.reserve". Its Celery task is named after
                it.
            **options: `idempotent` (False), `key_ttl` (24 h), `timeout` (30 s), `settle` (5 s),
                `retry` (3 times), `rejects`, `unavailable`, `queue`, `rate_limit`, `title`,
                `scope`, `once_per`, `accepts`, `marks_call` and `approval` (required, unless the
                step has an `@step.approval()` rule). `StepOptions` explains each.
        """
        return self._decorator(Kind.PIVOT, name, options)

    def retriable(self, name: str, **options: Unpack[StepOptions]) -> StepDecorator:
        """Declare a step that comes after the pivot, and must succeed in the end.

        If it runs out of retries, the run waits for a person. In a saga with no pivot, the first
        retriable step is the point of no return.

        Args:
            name: The step's unique name, such as "stock.reserve". Its Celery task is named after
                it.
            **options: `idempotent` (False), `key_ttl` (24 h), `timeout` (30 s), `settle` (5 s),
                `retry` (10 times), `rejects`, `unavailable`, `queue`, `rate_limit`, `title`,
                `scope`, `once_per`, `accepts`, `marks_call` and `approval` ("never"). `StepOptions`
                explains each.
        """
        return self._decorator(Kind.RETRIABLE, name, options)

    def include(self, catalogue: "Catalogue", *, remote: bool = False) -> None:
        """Add another catalogue's steps, and any that it gains later.

        Args:
            catalogue: The steps to add. Their names must not be in use here.
            remote: If true, sagas here may use the steps, but only another service's workers run
                them. Every step, here and there, must then have a `queue`.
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
                raise InvalidPlan(
                    f'step "{name}" is included both as remote and as local. '
                    "Pass the same remote= each time that you include it."
                )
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
        """A hook for `Sagas`, called before each local step is added. It may raise to refuse it."""

    def _require_queues(self) -> None:
        """Require a queue on every step, if any is remote.

        Any service may send any call, and would route one with no queue by its own settings.
        """
        for name, definition in self._definitions.items() if self._remote else ():
            if any(action.settings.policy.queue is None for action in definition.actions.values()):
                raise InvalidPlan(
                    f'step "{name}" names no queue. This app has remote steps, so another '
                    "service's workers send its calls too. Give it queue=."
                )

    def _decorator(self, kind: Kind, name: str, options: Mapping[str, Any]) -> StepDecorator:
        if callable(name):
            raise InvalidPlan(
                f"a step needs a name, and the decorator on {name_of(name)} gives none.\n"
                f'Write @catalogue.{kind}("{name_of(name)}"), with the name in parentheses.'
            )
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
            raise InvalidPlan(
                f"{label} is readonly, so it has no effect to approve. "
                "Remove approval=, or declare another kind of step."
            )
        if kind is Kind.READONLY and settings.policy.accepts:
            raise InvalidPlan(
                f"{label} is readonly, and work that a provider has accepted is an effect. "
                "Declare it compensable or irreversible, or remove accepts=."
            )
        if kind is Kind.READONLY and settings.marks_call:
            raise InvalidPlan(f"{label} is readonly, so it is always retried. Remove marks_call=.")
        if kind is Kind.UNDECLARED:
            approval = "always"
        declaration = Declaration(kind=kind, do=settings.policy, scope=scope, approval=approval)

        def declare(function: Callable[..., Any], /) -> Step[Any, Any]:
            signature = read_signature(function, label, takes_ctx=True)
            if settings.marks_call:
                require_marked_call(function, label)
            output = output_codec(signature, settings, label)
            do = OperationCode(Function(function, signature), settings, output)
            definition = Definition(name, declaration, do)
            definition.approval_declared = "approval" in options
            if "once_per" in options:
                definition.set_once_per(options["once_per"])
            self._add(definition)
            return Step(definition)

        return declare
