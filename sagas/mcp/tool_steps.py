"""Makes a step of each of a server's tools, and runs Python declarations on those steps.

`Sagas.mcp` and the guard share this. They differ in how a call reaches the server.
"""

import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack

from mcp.types import Tool
from msgspec.structs import replace

from sagas.authoring.catalogue import Catalogue
from sagas.authoring.definition import Definition
from sagas.authoring.options import UndoOptions
from sagas.authoring.signatures import REQUIRED, Parameter
from sagas.authoring.step import Step, StepFunction, _require_parentheses
from sagas.core.context import Ctx, Rejected, RetryPolicy, Unavailable, to_milliseconds
from sagas.core.enums import Kind, Operation
from sagas.core.errors import InvalidPlan
from sagas.core.plan import Policy
from sagas.mcp.declarations import (
    Classification,
    CompensateBlock,
    Compensation,
    Unmapped,
    classify,
    map_arguments,
)
from sagas.mcp.inputs import ToolInputs
from sagas.mcp.options import ImportOptions, nearest
from sagas.mcp.python_files import NoSuchTool

Q = ParamSpec("Q")
S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., Any])
Result = dict[str, Any]


class CallTool(Protocol):
    async def __call__(
        self, tool: str, arguments: Mapping[str, Any], seconds: float, *, reads: bool
    ) -> Result:
        """Raises `Rejected` or `Unavailable` only if the call certainly did nothing."""


class ToolStep(Step[..., Any]):
    """A tool as a step. Unlike any other step, it becomes compensable when it is given an undo."""

    def __init__(
        self,
        definition: Definition,
        classification: Classification,
        inputs: ToolInputs,
        approval: tuple[str | None, str | None],
        undo_options: Mapping[str, Any],
    ) -> None:
        super().__init__(definition)
        self._classification, self._inputs = classification, inputs
        self._own_approval, self._common_approval = approval
        self._undo_options = undo_options
        self._mapped_undo: object = None
        """The undo from its block, which one in Python replaces."""
        self._set_approval()

    @property
    def _undoes_in_python(self) -> bool:
        return self._definition.actions.get(Operation.UNDO) is not self._mapped_undo

    @property
    def _has_code(self) -> bool:
        """Whether it has been given any function in Python."""
        definition = self._definition
        others = (definition.before, definition.rule, definition.declaration.remedy)
        return self._undoes_in_python or any(others) or bool(self._action.probe)

    @property
    def _approval(self) -> str | None:
        """What `approval=` says of this tool."""
        definition = self._definition
        # A call that its read finds to have no undo is irreversible too.
        waived = self._common_approval == "never" and definition.before
        covered = definition.declaration.kind is Kind.IRREVERSIBLE or waived
        return self._own_approval or (self._common_approval if covered else None)

    @_require_parentheses
    def undo(
        self, **options: Unpack[UndoOptions]
    ) -> Callable[[Callable[Concatenate[Ctx, Q], S]], StepFunction[Q, S]]:
        definition = self._definition
        if definition.declaration.kind is Kind.READONLY:
            return super().undo(**options)
        decorator: Callable[[Callable[Concatenate[Ctx, Q], S]], StepFunction[Q, S]]
        given = {**options, **self._undo_options}
        decorator = self._compensation_decorator(Operation.UNDO, given, UndoOptions)

        def attach(function: Callable[Concatenate[Ctx, Q], S]) -> StepFunction[Q, S]:
            if not self._undoes_in_python:
                definition.actions.pop(Operation.UNDO, None)
            undo: StepFunction[Q, S] = decorator(function)
            self._make_compensable()
            kind = "It is compensable: it has an undo in Python."
            self.__doc__ = "".join((self.__doc__ or "").rpartition("\n\n")[:2]) + kind
            return undo

        return attach

    @_require_parentheses
    def probe(self) -> Callable[[F], F]:
        decorator = super().probe()

        def attach(function: F) -> F:
            decorator(function)
            # A repeat would overwrite what someone else has written since. The probe can tell.
            self._forbid_repeats()
            return function

        return attach

    def _make_compensable(self) -> None:
        self._definition.redeclare(kind=Kind.COMPENSABLE)
        if self._definition.declaration.policy(Operation.UNDO).takes_result:
            # `idempotentHint` does not promise that a repeat returns the same result.
            self._forbid_repeats()
        self._set_approval()

    def _forbid_repeats(self) -> None:
        """Stop the engine from repeating a call that is in doubt, by making its key expire at once.

        It stays declared idempotent, since a worker refuses a call whose plan differs in that.
        """
        settings = self._action.settings
        if settings.policy.idempotent:
            self._action.settings = settings._replace(policy=replace(settings.policy, key_ttl=0))
            self._definition.redeclare()

    def _set_approval(self) -> None:
        definition = self._definition
        if not definition.rule:
            undeclared = definition.declaration.kind is Kind.UNDECLARED
            chosen = "always" if undeclared else self._approval
            definition.approval_declared = chosen in ("always", "never")
            definition.redeclare(approval="always" if chosen == "always" else "never")


class _Lazy(Mapping[str, ToolStep]):
    """Makes a step when it is first asked for, so an unused tool's bad schema does no harm."""

    def __init__(self, names: Collection[str], make: Callable[[str], ToolStep]) -> None:
        self._names, self._make = names, make
        self.made: dict[str, ToolStep] = {}

    def __getitem__(self, name: str) -> ToolStep:
        if name not in self._names:
            hint = nearest(name, self._names, "It has")
            raise NoSuchTool(f"the server has no tool {name!r:.80}. {hint}")
        if name not in self.made:
            self.made[name] = self._make(name)
        return self.made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class ToolSteps:
    """A server's steps, in no catalogue yet. A mistake in a declaration raises `InvalidInput`."""

    def __init__(
        self,
        tools: Mapping[str, Tool],
        options: ImportOptions,
        call: CallTool,
        connect_timeout: float,
    ) -> None:
        self._tools, self._options = tools, options
        self._blocks = options.declared.blocks
        self._send, self._connect_timeout = call, connect_timeout
        self.steps = _Lazy(tools, lambda name: self._step(name, self._blocks))
        self.sources: dict[str, str] = {}
        """For each tool that has functions in Python, the declarations that gave them."""
        for source in options.declared.python:
            source.apply(self._seen_by(source.blocks))
            coded = (name for name, step in self.steps.made.items() if step._has_code)
            self.sources = dict.fromkeys(coded, source.name) | self.sources

    def _seen_by(self, blocks: Mapping[str, CompensateBlock]) -> Mapping[str, ToolStep]:
        """A user's declaration comes before a preset's, so the preset gets a copy of that step."""

        def step(name: str) -> ToolStep:
            taken = name in self.sources or self._blocks.get(name) != blocks.get(name)
            return self._step(name, blocks) if taken else self.steps[name]

        return _Lazy(self._tools, step)

    def _step(self, tool: str, blocks: Mapping[str, CompensateBlock]) -> ToolStep:
        try:
            return self._make(self._tools[tool], blocks)
        except InvalidPlan as error:
            raise InvalidPlan(f"tool {tool!r:.80}: {error}") from None

    def _make(self, tool: Tool, blocks: Mapping[str, CompensateBlock]) -> ToolStep:
        given = self._options
        name = given.prefix + re.sub(r"[^\w.-]", "_", tool.name, flags=re.ASCII)
        classification, inputs = self._classify(tool.name, blocks), ToolInputs(tool.input_schema)
        options, seconds = self._timed({"timeout": Policy().timeout / 1000, **given.step})
        options["idempotent"] = classification.idempotent
        options["scope"] = list(dict.fromkeys((*classification.scope, *given.scope)))
        if tool.name in given.once_per:
            options["once_per"] = given.once_per[tool.name]

        async def do(ctx: Ctx, arguments: Mapping[str, Any]) -> Result:
            sent = inputs.on_the_wire(arguments)
            return await self._call(ctx, tool.name, classification.kind, sent, seconds)

        function = _function(name, inputs.parameters, do)
        lines = (
            tool.description,
            classification.notes,
            f"It is {classification.kind}: {classification.reason}.",
        )
        function.__doc__ = "\n\n".join(line.strip() for line in lines if line)
        plain: Step[..., Any] = Catalogue()._decorator(classification.kind, name, options)(function)
        approval = given.approval
        step = ToolStep(
            plain._definition,
            classification,
            inputs,
            (None, approval) if isinstance(approval, str) else (approval.get(tool.name), None),
            self._timed(given.undo)[0] if "timeout" in given.undo else given.undo,
        )
        if classification.compensation:
            self._add_mapped_undo(step, classification.compensation)
        return step

    def _add_mapped_undo(self, step: ToolStep, undo: Compensation) -> None:
        declared = {"timeout": undo.timeout_ms / 1000, "retry": RetryPolicy(times=undo.max_retries)}
        options, seconds = self._timed({**declared, **self._options.undo})
        inputs, other = step._inputs, self._classify(undo.tool_name, self._blocks)
        options["idempotent"] = other.idempotent

        async def call(ctx: Ctx, given: Mapping[str, Any]) -> Result:
            try:
                mapped = map_arguments(undo.mapping, inputs.on_the_wire(given), given.get("result"))
            except Unmapped as error:
                raise Rejected(f"{undo.tool_name} was not called: {error}") from None
            return await self._call(ctx, undo.tool_name, other.kind, mapped, seconds)

        result = {"result": Parameter(Result, REQUIRED)} if undo.takes_result else {}
        Step.undo(step, **options)(_function(f"undo_{step.name}", inputs.parameters | result, call))
        step._mapped_undo = step._definition.actions[Operation.UNDO]
        step._make_compensable()

    async def _call(
        self, ctx: Ctx, tool: str, kind: Kind, arguments: Mapping[str, Any], seconds: float
    ) -> Result:
        if kind is Kind.READONLY:
            return await self._send(tool, arguments, seconds, reads=True)
        # Noted, so that a later call's refusal can't pass for "the whole attempt did nothing".
        ctx._call.effects.append(tool)
        try:
            return await self._send(tool, arguments, seconds, reads=False)
        except (Rejected, Unavailable):
            ctx._call.effects.remove(tool)
            raise

    def _classify(self, tool: str, blocks: Mapping[str, CompensateBlock]) -> Classification:
        return classify(self._tools[tool], self._tools, blocks, trusted=self._options.trusted)

    def _timed(self, options: Mapping[str, Any]) -> tuple[dict[str, Any], float]:
        """Return the options for the engine, and the seconds that the tool itself may take.

        The engine's timeout allows for connecting, so that a slow start puts nothing in doubt.
        """
        seconds = to_milliseconds(options["timeout"], "timeout") / 1000
        return {**options, "timeout": seconds + self._connect_timeout}, seconds


def _function(
    name: str,
    parameters: Mapping[str, Parameter],
    send: Callable[[Ctx, Mapping[str, Any]], Awaitable[Result]],
) -> Callable[..., Any]:
    """Make an async function with these keyword parameters, which passes them to `send`."""

    async def function(ctx: Ctx, /, **given: Any) -> Result:
        # The engine has checked the names, but a direct call has not.
        signature.bind(ctx, **given)
        return await send(ctx, given)

    make = inspect.Parameter
    named = (make(key, make.KEYWORD_ONLY, default=each.default) for key, each in parameters.items())
    signature = inspect.Signature([make("__ctx", make.POSITIONAL_ONLY), *named])
    vars(function)["__signature__"] = signature
    function.__annotations__ = {key: each.annotation for key, each in parameters.items()}
    function.__annotations__["return"] = Result
    function.__name__ = re.sub(r"\W", "_", name)
    function.__module__, function.__qualname__ = "Sagas", "mcp"
    return function
