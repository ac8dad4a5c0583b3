"""Imports a server's tools as steps, through the same decorators as any other step."""

import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from mcp.types import Tool
from msgspec.structs import replace

from sagas.adapters.http.headers import Settings
from sagas.authoring.catalogue import Catalogue
from sagas.authoring.signatures import REQUIRED, Parameter
from sagas.authoring.step import Step
from sagas.core.context import Ctx, Rejected, RetryPolicy, to_milliseconds
from sagas.core.enums import DO, Kind
from sagas.core.errors import InvalidPlan
from sagas.core.plan import Policy
from sagas.mcp.declarations import Classification, Compensation, Unmapped, classify, map_arguments
from sagas.mcp.inputs import ToolInputs
from sagas.mcp.options import ImportOptions, nearest, read_import_options, read_location
from sagas.mcp.server import McpServer

Result = dict[str, Any]


def declare(
    catalogue: Catalogue, server: object, options: Mapping[str, Any], settings: Settings
) -> dict[str, Step[..., Any]]:
    """Add a step to the catalogue for each chosen tool, and return the steps by tool name."""
    label = "an MCP server"
    try:
        location = read_location(server, options, settings)
        label = location.label
        importer = _Importer(read_import_options(options), McpServer(location))
        # Built apart, so that a mistake in one tool leaves none of the others behind.
        apart = Catalogue()
        steps = importer.steps(apart, taken=catalogue._definitions)
    except InvalidPlan as error:
        raise InvalidPlan(f"importing {label}: {error}") from None
    catalogue.include(apart)
    return steps


class _Importer:
    def __init__(self, options: ImportOptions, server: McpServer) -> None:
        self._options, self._server = options, server
        self._tools = server.tools()
        if not self._tools:
            raise InvalidPlan("it has no tools.")
        self._chosen = options.tools or tuple(self._tools)
        self._require_tools("tools", self._chosen, self._tools, "the server lacks")
        self._require_tools("declare", options.declared, self._tools, "the server lacks")
        self._require_tools("fails_cleanly", options.fails_cleanly, self._tools, "the server lacks")
        if isinstance(options.approval, dict):
            self._require_tools("approval", options.approval, self._chosen, "is not imported")

    def steps(self, catalogue: Catalogue, taken: Collection[str]) -> dict[str, Step[..., Any]]:
        steps = {}
        for tool in self._chosen:
            name = self._options.prefix + re.sub(r"[^\w.-]", "_", tool, flags=re.ASCII)
            try:
                if name in taken or name in catalogue._definitions:
                    raise InvalidPlan(
                        f'there is already a step "{name}". Use prefix=, or leave it out of tools=.'
                    )
                steps[tool] = self._step(catalogue, name, self._tools[tool])
            except InvalidPlan as error:
                raise InvalidPlan(f"tool {tool!r:.80}: {error}") from None
        return steps

    def _step(self, catalogue: Catalogue, name: str, tool: Tool) -> Step[..., Any]:
        classification, inputs = self._classify(tool), ToolInputs(tool.input_schema)
        options, seconds = self._timed({"timeout": Policy().timeout / 1000, **self._options.step})
        options |= self._approval(tool.name, classification)
        options["idempotent"] = classification.idempotent
        options["scope"] = list(dict.fromkeys((*classification.scope, *self._options.scope)))

        async def do(given: Mapping[str, Any]) -> Result:
            return await self._call(tool.name, inputs.on_the_wire(given), seconds)

        function = _function(name, inputs.parameters, do)
        lines = (
            tool.description,
            classification.notes,
            f"It is {classification.kind}: {classification.reason}.",
        )
        function.__doc__ = "\n\n".join(line.strip() for line in lines if line)
        step: Step[..., Any] = catalogue._decorator(classification.kind, name, options)(function)
        if classification.idempotent and classification.needs_first_result:
            _forbid_repeats(step)
        if classification.compensation:
            self._add_undo(step, inputs, classification.compensation)
        return step

    def _add_undo(self, step: Step[..., Any], inputs: ToolInputs, undo: Compensation) -> None:
        declared = {"timeout": undo.timeout_ms / 1000, "retry": RetryPolicy(times=undo.max_retries)}
        options, seconds = self._timed(declared | self._options.undo)
        options["idempotent"] = self._classify(self._tools[undo.tool_name]).idempotent

        async def call(given: Mapping[str, Any]) -> Result:
            try:
                mapped = map_arguments(undo.mapping, inputs.on_the_wire(given), given.get("result"))
            except Unmapped as error:
                raise Rejected(f"{undo.tool_name} was not called: {error}") from None
            return await self._call(undo.tool_name, mapped, seconds)

        result = {"result": Parameter(Result, REQUIRED)} if undo.takes_result else {}
        step.undo(**options)(_function(f"undo_{step.name}", inputs.parameters | result, call))

    async def _call(self, tool: str, arguments: Mapping[str, Any], seconds: float) -> Result:
        reads = self._classify(self._tools[tool]).kind is Kind.READONLY
        clean = reads or tool in self._options.fails_cleanly
        return await self._server.call(tool, arguments, seconds, fails_cleanly=clean)

    def _classify(self, tool: Tool) -> Classification:
        return classify(tool, self._tools, self._options.declared, trusted=self._options.trusted)

    def _timed(self, options: Mapping[str, Any]) -> tuple[dict[str, Any], float]:
        """Return the options for the engine, and the seconds that the tool itself may take.

        The engine's timeout allows for connecting, so that a slow start puts nothing in doubt.
        """
        seconds = to_milliseconds(options["timeout"], "timeout") / 1000
        return {**options, "timeout": seconds + self._server.location.connect_timeout}, seconds

    def _approval(self, tool: str, classification: Classification) -> dict[str, str]:
        given, kind = self._options.approval, classification.kind
        if isinstance(given, dict):
            chosen = given.get(tool)
        else:
            chosen = given if kind is Kind.IRREVERSIBLE else None
        if kind is Kind.UNDECLARED:
            if chosen not in (None, "always"):
                raise InvalidPlan(
                    f"it is undeclared ({classification.reason}), so it always needs approval. "
                    "Give it a block in declare=."
                )
            return {"approval": "always"}
        if kind is Kind.IRREVERSIBLE and chosen is None:
            raise InvalidPlan(
                "it can't be undone, so it must say when it needs approval.\n"
                'Give approval="always", "never" or "rule", or a dict of them by tool.'
            )
        if chosen == "rule" and kind is not Kind.IRREVERSIBLE:
            raise InvalidPlan(f'it is {kind}, and "rule" is for irreversible tools. Leave it out.')
        return {} if chosen in (None, "rule") else {"approval": str(chosen)}

    @staticmethod
    def _require_tools(
        option: str, names: Collection[str], known: Collection[str], fault: str
    ) -> None:
        for name in names:
            if name not in known:
                hint = nearest(name, known, "There are:")
                raise InvalidPlan(f"{option} names {name!r:.80}, which {fault}. {hint}")


def _forbid_repeats(step: Step[..., Any]) -> None:
    """Stop the engine from repeating a step, by making its key expire at once.

    It stays declared idempotent, since a worker refuses a call whose plan differs in that.
    """
    action = step._definition.actions[DO]
    policy = replace(action.settings.policy, key_ttl=0)
    action.settings = action.settings._replace(policy=policy)


def _function(
    name: str,
    parameters: Mapping[str, Parameter],
    send: Callable[[Mapping[str, Any]], Awaitable[Result]],
) -> Callable[..., Any]:
    """Make an async function with these keyword parameters, which passes them to `send`."""

    async def function(ctx: Ctx, /, **given: Any) -> Result:
        # The engine has checked the names, but a direct call has not.
        signature.bind(ctx, **given)
        return await send(given)

    make = inspect.Parameter
    named = (make(key, make.KEYWORD_ONLY, default=each.default) for key, each in parameters.items())
    signature = inspect.Signature([make("__ctx", make.POSITIONAL_ONLY), *named])
    vars(function)["__signature__"] = signature
    function.__annotations__ = {key: each.annotation for key, each in parameters.items()}
    function.__annotations__["return"] = Result
    function.__name__ = re.sub(r"\W", "_", name)
    function.__module__, function.__qualname__ = "Sagas", "mcp"
    return function
