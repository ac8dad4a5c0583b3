"""A small MCP server, a directory of users, whose tools say how they are undone.

    python -m saga_catalogue.mcp_server --ledger FILE [--http PORT] [--fail TOOL[=HOW]]

Its only state is the ledger, one line of JSON for each effect, so several copies can share one.
"""

import json
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anyio
import click
import jsonschema
import uvicorn
from filelock import lock_descriptor
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

EXTENSION = "dev.chronomcp/compensate"
FAULTS = ("error", "hang", "die")
"""`error` refuses the call. The other two have their effect, and then never answer."""

_TEXT = {"type": "string", "minLength": 1}
_FAIL = {"type": "string", "enum": list(FAULTS), "description": "Make this call fail."}


def _tool(
    name: str, description: str, arguments: dict[str, Any], block: dict[str, Any], **hints: bool
) -> types.Tool:
    schema = {
        "type": "object",
        "properties": {**arguments, "fail": _FAIL},
        "required": list(arguments),
        "additionalProperties": False,
    }
    wire = {"name": name, "description": description, "inputSchema": schema}
    return types.Tool.model_validate(wire | {"annotations": hints, "_meta": {EXTENSION: block}})


def _undone_by(tool: str, path: str) -> dict[str, Any]:
    undo = {"toolName": tool, "parameterMapping": {"id": path}}
    return {"reversibility": "compensable", "compensation": undo, "sideEffectScope": ["directory"]}


TOOLS = (
    _tool(
        "create_user",
        "Create a user.",
        {"name": _TEXT},
        _undone_by("delete_user", "$.output.structuredContent.id"),
    ),
    _tool(
        "delete_user",
        "Delete a user.",
        {"id": _TEXT},
        _undone_by("restore_user", "$.input.id"),
        idempotentHint=True,
    ),
    _tool(
        "restore_user",
        "Bring back a deleted user.",
        {"id": _TEXT},
        _undone_by("delete_user", "$.input.id"),
        idempotentHint=True,
    ),
    _tool("list_users", "List the users.", {}, {"reversibility": "readonly"}, readOnlyHint=True),
    _tool(
        "send_email",
        "Send an email.",
        {"to": _TEXT, "body": _TEXT},
        {
            "reversibility": "irreversible",
            "sideEffectScope": ["email"],
            "notes": "A sent email can't be recalled.",
        },
    ),
)


class ToolRefused(Exception):
    """The call did nothing."""


class Ledger:
    """Each entry has the `tool`, its `arguments`, its `result` and the server's `pid`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def entries(self) -> list[dict[str, Any]]:
        lines = self.path.read_text().splitlines(keepends=True) if self.path.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def users(self) -> list[dict[str, str]]:
        users, present = {}, {}
        for entry in self.entries():
            if entry["tool"] == "create_user":
                users[entry["result"]["id"]] = entry["result"]
            if entry["tool"] in ("create_user", "delete_user", "restore_user"):
                present[entry["result"]["id"]] = entry["tool"] != "delete_user"
        return [user for user_id, user in users.items() if present[user_id]]

    def perform(self, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if tool == "list_users":
            return {"users": self.users()}
        with self._appending() as (entries, new):
            created = [entry["result"]["id"] for entry in entries if entry["tool"] == "create_user"]
            if tool == "create_user":
                result = {"id": f"u-{len(created) + 1}", "name": arguments["name"]}
            elif tool == "send_email":
                result = {"sent_to": arguments["to"]}
            elif arguments["id"] in created:
                result = {"id": arguments["id"]}
            else:
                raise ToolRefused(f"There is no user {arguments['id']}.")
            new.update(tool=tool, arguments=arguments, result=result, pid=os.getpid())
        return result

    @contextmanager
    def _appending(self) -> Iterator[tuple[list[dict[str, Any]], dict[str, Any]]]:
        with self.path.open("a") as file:
            lock_descriptor(file.fileno(), poll_interval=0.001)
            entry: dict[str, Any] = {}
            yield self.entries(), entry
            file.write(json.dumps(entry) + "\n")


def build(ledger: Ledger, faults: Mapping[str, str], page_size: int) -> Server[Any]:
    schemas = {tool.name: tool.input_schema for tool in TOOLS}

    async def list_tools(
        _: object, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        start = int(params.cursor) if params and params.cursor else 0
        end = start + page_size
        cursor = str(end) if end < len(TOOLS) else None
        return types.ListToolsResult(tools=list(TOOLS[start:end]), next_cursor=cursor)

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        arguments = params.arguments or {}
        fault = arguments.get("fail") or faults.get(params.name)
        try:
            if params.name not in schemas:
                raise ToolRefused(f"There is no tool {params.name}.")
            jsonschema.validate(arguments, schemas[params.name])
            if fault == "error":
                raise ToolRefused(f"{params.name} is out of order.")
            result = ledger.perform(params.name, arguments)
        except (ToolRefused, jsonschema.ValidationError) as error:
            message = types.TextContent(text=str(error.args[0]))
            return types.CallToolResult(content=[message], is_error=True)
        if fault == "die":
            os._exit(1)
        if fault == "hang":
            await anyio.sleep_forever()
        text = types.TextContent(text=json.dumps(result))
        return types.CallToolResult(content=[text], structured_content=result)

    server: Server[Any] = Server("directory", on_list_tools=list_tools, on_call_tool=call_tool)
    server.extensions[EXTENSION] = {"version": "0.1"}
    return server


async def _serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _serve_http(server: Server[Any], port: int) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise click.ClickException(f"can't listen on port {port}: {error.strerror}.") from None
    click.echo(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
    app = server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)).run(
        [listener]
    )


def _read_faults(_: object, __: object, given: tuple[str, ...]) -> dict[str, str]:
    faults, names = {}, [tool.name for tool in TOOLS]
    for each in given:
        tool, _mark, how = each.partition("=")
        faults[tool] = how or "error"
        if tool not in names or faults[tool] not in FAULTS:
            raise click.BadParameter(
                f"{each!r}. TOOL is one of {', '.join(names)}; HOW, of {', '.join(FAULTS)}."
            )
    return faults


@click.command(help="Serve a directory of users over MCP, on standard input and output.")
@click.option(
    "--ledger",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file that records each effect.",
)
@click.option(
    "--http",
    "port",
    metavar="PORT",
    type=click.IntRange(0, 65535),
    help="Serve Streamable HTTP on loopback instead, and print the URL. 0 takes a free port.",
)
@click.option(
    "--fail",
    "faults",
    metavar="TOOL[=HOW]",
    multiple=True,
    callback=_read_faults,
    help="Fail each call of a tool: error (the default), or after its effect, hang or die.",
)
@click.option("--page-size", default=100, type=click.IntRange(1), help="Tools in each listing.")
def main(ledger: Path, port: int | None, faults: dict[str, str], page_size: int) -> None:
    try:
        ledger.touch()
    except OSError as error:
        raise click.ClickException(f"can't write the ledger {ledger}: {error.strerror}.") from None
    server = build(Ledger(ledger), faults, page_size)
    if port is None:
        anyio.run(_serve_stdio, server)
    else:
        _serve_http(server, port)


if __name__ == "__main__":
    main()
