"""Imports a server's tools into a catalogue, once the options have been checked against them."""

from collections.abc import Collection, Mapping
from typing import Any

from sagas.adapters.http.headers import Settings
from sagas.authoring.catalogue import Catalogue
from sagas.authoring.step import Step
from sagas.core.enums import Kind
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.mcp.options import ImportOptions, nearest, read_import_options, read_location
from sagas.mcp.server import McpServer
from sagas.mcp.tool_steps import ToolStep, ToolSteps


def declare(
    catalogue: Catalogue, server: object, options: Mapping[str, Any], settings: Settings
) -> dict[str, Step[..., Any]]:
    """Add a step to the catalogue for each chosen tool, and return the steps by tool name."""
    label = "an MCP server"
    # Built apart, so that a mistake in one tool leaves none of the others behind.
    apart = Catalogue()
    try:
        location = read_location(server, options, settings)
        label = location.label
        steps = _chosen_steps(read_import_options(options), McpServer(location))
        for tool, step in steps.items():
            if step.name in catalogue._definitions or step.name in apart._definitions:
                raise InvalidPlan(
                    f'tool {tool!r:.80}: there is already a step "{step.name}". '
                    "Use prefix=, or leave it out of tools=."
                )
            apart._add(step._definition)
    except (InvalidPlan, InvalidInput) as error:
        raise InvalidPlan(f"importing {label}: {error}") from error.__cause__
    catalogue.include(apart)
    return dict(steps)


def _chosen_steps(options: ImportOptions, server: McpServer) -> dict[str, ToolStep]:
    tools = server.tools()
    if not tools:
        raise InvalidPlan("it has no tools.")
    chosen = options.tools or tuple(tools)
    _require_tools("tools", chosen, tools, "the server lacks")
    _require_tools("declare", options.declared.own_blocks, tools, "the server lacks")
    _require_tools("fails_cleanly", options.declared.own_clean, tools, "the server lacks")
    _require_tools("once_per", options.once_per, chosen, "is not imported")
    if isinstance(options.approval, Mapping):
        _require_tools("approval", options.approval, chosen, "is not imported")
    clean = options.declared.fails_cleanly

    async def call(tool: str, arguments: Mapping[str, Any], seconds: float, *, reads: bool) -> Any:
        return await server.call(tool, arguments, seconds, fails_cleanly=reads or tool in clean)

    every = ToolSteps(tools, options, call, server.location.connect_timeout).steps
    for tool in chosen:
        if problem := _approval_problem(every[tool]):
            raise InvalidPlan(f"tool {tool!r:.80}: {problem}")
    return {tool: every[tool] for tool in chosen}


def _approval_problem(step: ToolStep) -> str | None:
    kind, chosen = step._definition.declaration.kind, step._approval
    if kind is Kind.UNDECLARED and chosen not in (None, "always"):
        return (
            f"it is undeclared ({step._classification.reason}), so it always needs approval. "
            "Give it a block or an undo in declare=."
        )
    if kind is Kind.IRREVERSIBLE and chosen is None and not step._definition.rule:
        return (
            "it can't be undone, so it must say when it needs approval.\n"
            'Give approval="always", "never" or "rule", or a dict of them by tool.'
        )
    if chosen == "rule" and kind is not Kind.IRREVERSIBLE:
        return f'it is {kind}, and "rule" is for irreversible tools. Leave it out.'
    if chosen == "always" and kind is Kind.READONLY:
        return "it is readonly, so it has no effect to approve. Leave it out of approval=."
    return None


def _require_tools(option: str, names: Collection[str], known: Collection[str], fault: str) -> None:
    for name in names:
        if name not in known:
            hint = nearest(name, known, "There are:")
            raise InvalidPlan(f"{option} names {name!r:.80}, which {fault}. {hint}")
