"""`Step`, and the decorators that give it an undo, a remedy, a probe or an approval rule."""

import copy
import difflib
import functools
import inspect
import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import (
    Any,
    Concatenate,
    Generic,
    NoReturn,
    ParamSpec,
    Self,
    TypeVar,
    Unpack,
    cast,
    get_args,
    get_origin,
)

from sagas.authoring.annotations import accepts, members, show, without_accepted
from sagas.authoring.definition import BeforeCode, Definition, Function, OperationCode, output_codec
from sagas.authoring.options import CallOptions, UndoOptions, read_options
from sagas.authoring.provide import supplied
from sagas.authoring.signatures import name_of, read_signature, require_marked_call
from sagas.authoring.values.codec import Codec
from sagas.core.context import Accepted, Before, Ctx, Duration, Landed, NotLanded, to_milliseconds
from sagas.core.enums import Kind, Operation
from sagas.core.errors import InvalidPlan
from sagas.core.plan import Policy
from sagas.core.validation import require_step_id

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)
S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., Any])

TRACING: ContextVar[str | None] = ContextVar("tracing", default=None)
"""While a saga's or a planner's function is being traced: "plan.do" or "menu.offer"."""
STOP_WORKFLOW: ContextVar[Callable[[str], NoReturn] | None] = ContextVar("workflow", default=None)
"""Inside a workflow's function: parks its run with this error, for what no replay may do."""


def _check_direct_call(call: F) -> F:
    """Explain a wrong direct call of a step, before Python complains about its arguments."""

    @functools.wraps(call)
    def checked(self: "StepFunction[..., Any]", /, *args: object, **kwargs: object) -> object:
        if verb := TRACING.get():
            way_out = f"Write {verb}({name_of(self._function)}, ...), with no Ctx."
            if self._operation is not Operation.DO:
                way_out = f"Add the step with {verb}. The engine calls its {self._operation}."
            raise InvalidPlan(
                f"{self._label} is called directly, so it would run now, while the saga is being "
                f"defined, and not as part of a run.\n{way_out}"
            )
        if stop := STOP_WORKFLOW.get():
            stop(
                f"{self._label} is called directly, so it would run again at every replay, with no "
                "record. Run each step with flow.do(step, ...), and no Ctx."
            )
        if not args:
            raise TypeError(
                f"{self._label} takes a Ctx as its first positional argument. "
                f"To call it directly, write {name_of(self._function)}(Ctx(), ...)."
            )
        return call(self, *args, **kwargs)

    return cast(F, checked)


def _require_parentheses(method: F) -> F:
    """Explain `@step.undo` without parentheses, where Python would only count arguments."""

    @functools.wraps(method)
    def checked(self: "StepFunction[..., Any]", *misplaced: object, **options: object) -> object:
        if misplaced:
            raise InvalidPlan(
                f'the {method.__name__} of step "{self._definition.name}" takes only named '
                f"options. Write @{name_of(self._function)}.{method.__name__}(), with parentheses."
            )
        if options and method.__name__ in ("probe", "before"):
            name = "probe" if method.__name__ == "probe" else "before function"
            raise TypeError(
                f"the {name} of {self._label} takes no options, but is given {', '.join(options)}. "
                "It uses the queue and timeout of the call that it checks."
            )
        return method(self, **options)

    return cast(F, checked)


class StepFunction(Generic[P, R]):
    """A step, an undo or a remedy. Calling it runs the plain function."""

    def __init__(self, definition: Definition, operation: Operation) -> None:
        self._definition, self._operation = definition, operation
        self._function: Callable[Concatenate[Ctx, P], R] = self._action.function.call
        functools.update_wrapper(self, self._function, updated=())

    @property
    def _action(self) -> OperationCode:
        return self._definition.actions[self._operation]

    @property
    def _label(self) -> str:
        step = f'step "{self._definition.name}"'
        return step if self._operation is Operation.DO else f"the {self._operation} of {step}"

    def __repr__(self) -> str:
        return f"<{self._label}>"

    @_check_direct_call
    def __call__(self, ctx: Ctx, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the plain function here and now, with no run, retry or undo. This is for tests.

        Args:
            ctx: The context to pass. `Ctx()` has stand-ins for every field.
            *args: The function's own arguments.
            **kwargs: The same, by name.
        """
        providers = self._action.function.signature.provided
        given = (
            inspect.signature(self._function).bind_partial(ctx, *args).arguments
            if providers
            else {}
        )
        missing = {name: each for name, each in providers.items() if name not in (*given, *kwargs)}
        for name in (name for name, each in missing.items() if each.is_async):
            raise TypeError(
                f'the factory for "{name}" is async, so a direct call must pass {name}=.'
            )
        kwargs.update(supplied(missing, ctx))
        return self._function(ctx, *args, **kwargs)

    @_require_parentheses
    def probe(self) -> Callable[[F], F]:
        """Declare a function that asks the provider whether the call with `ctx.key` took effect.

        The engine calls it when an attempt's outcome is unknown. It takes `ctx`, then any of the
        step's arguments by name, and returns `Landed(output)` or `NotLanded()`. It must read fresh
        data, since a stale `NotLanded` leads to a second call.

        With `accepts=`, it is also asked now and then while the answer is awaited. It returns
        `Accepted()` while the work goes on, and raises `Rejected` if that has failed for good.
        """
        definition, label = self._definition, f"the probe of {self._label}"

        def attach(function: F) -> F:
            if definition.declaration.kind is Kind.READONLY:
                raise InvalidPlan(
                    f"{label} would never run: a readonly step has no effect, so it is simply "
                    "retried. Remove the probe."
                )
            _require_first(self._action.probe, label)
            probe = _read_companion(definition, function, label)
            if (
                without_accepted(probe.signature.returns)[1]
                and not self._action.settings.policy.accepts
            ):
                raise InvalidPlan(f"{label} may return Accepted(), so give {self._label} accepts=.")
            _require_probe_answer(probe, self._action.output.annotation, label)
            self._action.probe = probe
            definition.redeclare()
            return function

        return attach


class Step(StepFunction[P, R]):
    """A step, as the decorators of `Catalogue` and `Sagas` return it.

    Pass it to `plan.do` to use it in a saga. Calling it runs the plain function.
    """

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition, Operation.DO)
        self._id, self._named = definition.name, False

    @property
    def name(self) -> str:
        """The name that the step was declared with."""
        return self._definition.name

    def __repr__(self) -> str:
        return f"<{self._definition.declaration.kind} step {self._id}>"

    def named(self, step_id: str) -> Self:
        """Return the same step under another id, so that one saga can use it twice.

        Args:
            step_id: The id of this use, unique in the saga. Reports and repairs show it.
        """
        twin = copy.copy(self)
        twin._id, twin._named = require_step_id(step_id), True
        return twin

    @_require_parentheses
    def before(self) -> Callable[[F], F]:
        """Declare a function that reads what the step is about to change. It must change nothing.

        It takes `ctx`, then any of the step's arguments by name. What it returns is recorded before
        the call is made. The step's undo, remedy, probes and approval rule may then take that as
        `before`, so declare this first. Return `Before(state, diff=, no_undo=)` to tell an approver
        what would change, or that this call can't be undone.
        """
        definition, label = self._definition, f"the before function of {self._label}"

        def attach(function: F) -> F:
            if definition.declaration.kind is Kind.READONLY:
                raise InvalidPlan(
                    f"{label} has no use: a readonly step changes nothing. Remove the function."
                )
            if "before" in definition.parameters:
                raise InvalidPlan(
                    f'{self._label} has an argument "before", which is the name that the result of '
                    "its before function goes by. Rename the argument."
                )
            _require_first(definition.before, label)
            read = _read_companion(definition, function, label)
            state = Codec(_state_type(read.signature.returns), f"the state before {self._label}")
            definition.before = BeforeCode(read, state)
            definition.redeclare()
            return function

        return attach

    @_require_parentheses
    def undo(
        self, **options: Unpack[UndoOptions]
    ) -> Callable[[Callable[Concatenate[Ctx, Q], S]], StepFunction[Q, S]]:
        """Declare the function that reverses this step. Every compensable step needs one.

        It takes `ctx`, then by name any of the step's arguments, and `result` for the step's
        output.

        Args:
            **options: `idempotent` (False), `key_ttl` (24 h), `retry` (3 times), `rejects`,
                `unavailable`, `rate_limit`, `title`, `accepts`, `marks_call`, `on_failure` ("halt")
                and `when_unknown` (False). `queue`, `timeout` and `settle` default to the step's.
                `UndoOptions` explains each.
        """
        kind = self._definition.declaration.kind
        if kind is not Kind.COMPENSABLE:
            way_out = "Declare it compensable" + (
                "." if kind is Kind.READONLY else ", or give it a remedy."
            )
            raise InvalidPlan(f'step "{self.name}" is {kind}, so it can\'t have an undo. {way_out}')
        return self._compensation_decorator(Operation.UNDO, dict(options), UndoOptions)

    @_require_parentheses
    def remedy(
        self, **options: Unpack[CallOptions]
    ) -> Callable[[Callable[Concatenate[Ctx, Q], S]], StepFunction[Q, S]]:
        """Declare a function that makes up for this step without reversing it, such as a refund.

        It is used when the step has no undo, or the provider rejects the undo. The step is then
        reported as remedied, not as undone. It takes `ctx`, then by name any of the step's
        arguments, and `result` for the step's output.

        Args:
            **options: `idempotent` (False), `key_ttl` (24 h), `retry` (3 times), `rejects`,
                `unavailable`, `rate_limit`, `title`, `accepts` and `marks_call`. `queue`, `timeout`
                and `settle` default to the step's. `CallOptions` explains each.
        """
        if self._definition.declaration.kind is Kind.READONLY:
            raise InvalidPlan(
                f'step "{self.name}" is readonly, so there is nothing to remedy. '
                "Remove the remedy, or declare the step irreversible."
            )
        if self._definition.declaration.kind is Kind.UNDECLARED:
            raise InvalidPlan(
                f'step "{self.name}" is undeclared, so it can\'t have a remedy. '
                "Declare the kind of its tool first."
            )
        return self._compensation_decorator(Operation.REMEDY, dict(options), CallOptions)

    @_require_parentheses
    def approval(self, *, role: str | None = None, expires: Duration = 86_400) -> Callable[[F], F]:
        """Declare a rule that decides whether a person must approve a call of this step.

        The rule is a plain function with no `ctx`. It takes any of the step's arguments by name,
        and returns true to ask. A rule that raises or returns `None` also asks.

        Args:
            role: The role that an approver needs. The console checks it. Python and the command
                line only record it.
            expires: How long a request waits for an answer, in seconds or as a timedelta.
        """
        definition, label = self._definition, f'the approval rule of step "{self.name}"'
        if role is not None and not (isinstance(role, str) and role and role.isprintable()):
            raise InvalidPlan(f'{label} takes a name as its role, such as "finance", not {role!r}.')
        expiry = to_milliseconds(expires, f"expires= of {label}")

        def attach(function: F) -> F:
            if definition.declaration.kind is Kind.READONLY:
                raise InvalidPlan(
                    f"{label} would never run: a readonly step has no effect to approve. "
                    "Remove the rule, or declare another kind of step."
                )
            _require_first(definition.rule, label)
            if definition.approval_declared and not definition.approval_is_shared:
                raise InvalidPlan(
                    f"{label} can't be used, since the step also has an approval= option. "
                    "Keep one of them."
                )
            rule = _read_companion(definition, function, label, takes_ctx=False)
            if rule.signature.is_async:
                raise InvalidPlan(
                    f"{label} is async. A rule only looks at arguments: make it a plain "
                    "function, and fetch what it needs in a readonly step."
                )
            definition.rule, definition.approval_declared = rule, True
            definition.redeclare(approval="rule", role=role, approval_expires=expiry)
            return function

        return attach

    def _compensation_decorator(
        self, operation: Operation, options: dict[str, Any], known: Any
    ) -> Callable[[Callable[Concatenate[Ctx, Q], S]], StepFunction[Q, S]]:
        definition, label = self._definition, f'the {operation} of step "{self.name}"'
        do = definition.declaration.do
        inherited = Policy(queue=do.queue, timeout=do.timeout, settle=do.settle)
        settings = read_options(options, known, label, inherited)
        definition.require_title(settings.policy.title, label)

        def attach(function: Callable[Concatenate[Ctx, Q], S]) -> StepFunction[Q, S]:
            _require_first(definition.actions.get(operation), label)
            result = self._action.output.annotation
            compensation = _read_companion(definition, function, label, result=(result,))
            if settings.marks_call:
                require_marked_call(function, label)
            wanted = compensation.signature.parameters.get("result")
            if settings.policy.when_unknown and wanted and not accepts(wanted.annotation, None):
                raise InvalidPlan(
                    f"{label} has when_unknown=True, so it may run when the step gave no result.\n"
                    f"Annotate it `result: {show(result)} | None`, or leave result out."
                )
            output = output_codec(compensation.signature, settings, label)
            definition.actions[operation] = OperationCode(compensation, settings, output)
            definition.redeclare()
            return StepFunction(definition, operation)

        return attach


def _state_type(returns: Any) -> Any:
    """The annotation of a before function, with each `Before[T]` in it as `T`."""
    parts = list(members(returns))
    if not any(each is Before or get_origin(each) is Before for each in parts):
        return returns
    inner = [get_args(each)[0] if get_origin(each) is Before else each for each in parts]
    return Any if Before in inner else functools.reduce(operator.or_, inner)


def _require_first(existing: object, label: str) -> None:
    if existing is not None:
        raise InvalidPlan(f"{label} is declared twice. Remove one.")


def _read_companion(
    definition: Definition,
    function: Callable[..., Any],
    label: str,
    *,
    takes_ctx: bool = True,
    result: tuple[Any] | None = None,
) -> Function:
    """Check an undo, remedy, probe or rule, which takes some of its step's arguments by name."""
    signature = read_signature(function, label, takes_ctx=takes_ctx)
    offered = {name: parameter.annotation for name, parameter in definition.parameters.items()}
    if result:
        if "result" in offered and "result" in signature.parameters:
            raise InvalidPlan(
                f'{label} takes "result", which could be the step\'s output or its argument of '
                "that name. Rename the step's argument."
            )
        offered["result"] = result[0]
    if definition.before:
        offered["before"] = definition.before.state.annotation
    for name, parameter in signature.parameters.items():
        if name == "before" and name not in offered:
            step = name_of(definition.actions[Operation.DO].function.call)
            raise InvalidPlan(
                f'{label} takes "before", but nothing reads the state before the step.\n'
                f"Declare a function with @{step}.before(), above this one."
            )
        if name not in offered:
            nearest = difflib.get_close_matches(name, offered, n=1)
            hint = f'Did you mean "{nearest[0]}"? ' if nearest else ""
            raise InvalidPlan(
                f'{label} takes "{name}", which the step does not have.\n'
                f"{hint}It may take: {', '.join(offered) or 'nothing'}."
            )
        if not accepts(parameter.annotation, offered[name]):
            raise InvalidPlan(
                f'{label} takes "{name}" as {show(parameter.annotation)}, but will be given '
                f"{show(offered[name])}. Annotate it `{name}: {show(offered[name])}`."
            )
    return Function(function, signature)


def _require_probe_answer(probe: Function, output: Any, label: str) -> None:
    for answer in members(probe.signature.returns):
        if answer in (Any, Landed, NotLanded, Accepted) or get_origin(answer) is Accepted:
            continue
        if get_origin(answer) is not Landed or not accepts(output, get_args(answer)[0]):
            raise InvalidPlan(
                f"{label} must return Landed[{show(output)}] | NotLanded, but is annotated to "
                f"return {show(answer)}."
            )
