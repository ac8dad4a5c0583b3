"""What `sagas guard` adds to a tool call: the same server, called directly and through it."""

import asyncio
import json
import statistics
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import mcp
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from sagas import Client
from sagas.store.redis.local import LocalRedis

_UNDO = {"toolName": "write", "parameterMapping": {"n": "$.output.structuredContent.n"}}
_BLOCKS = {
    "read": {"reversibility": "readonly"},
    "write": {"reversibility": "compensable", "compensation": _UNDO},
}
Times = dict[str, dict[str, list[float]]]


async def _serve() -> None:
    async def list_tools(ctx: object, params: object) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=name,
                input_schema={"type": "object"},
                _meta={"dev.chronomcp/compensate": block},
            )
            for name, block in _BLOCKS.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def echo(ctx: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        return types.CallToolResult(content=[], structured_content=params.arguments)

    server = Server("echo", on_list_tools=list_tools, on_call_tool=echo)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _measure(store: str, calls: int, warmup: int) -> Times:
    direct = ["-m", "benchmarks.guard", "--serve"]
    guarded = ["-m", "sagas.cli", "guard", "--mode=log", "--saga", "--", sys.executable, *direct]
    times: Times = {tool: {"direct": [], "guarded": []} for tool in _BLOCKS}
    async with AsyncExitStack() as stack:
        clients = {}
        for way, words in (("direct", direct), ("guarded", guarded)):
            env = {"SAGAS_STORE": store}
            launch = mcp.StdioServerParameters(command=sys.executable, args=words, env=env)
            clients[way] = await stack.enter_async_context(mcp.Client(launch))
        for number in range(-warmup, calls):
            for tool in _BLOCKS:
                for way, client in clients.items():
                    began = time.perf_counter()
                    result = await client.call_tool(tool, {"n": number})
                    took = time.perf_counter() - began
                    if result.structured_content != {"n": number}:
                        raise click.ClickException(f"a {way} call went wrong: {result.content}")
                    if number >= 0:
                        times[tool][way].append(took * 1000)
    return times


def _figures(ways: dict[str, list[float]]) -> dict[str, float]:
    direct, guarded = (statistics.median(ways[way]) for way in ("direct", "guarded"))
    p99 = statistics.quantiles(ways["guarded"], n=100, method="inclusive")[-1]
    return {"direct": direct, "guarded": guarded, "added": guarded - direct, "guarded_p99": p99}


@click.command(help=__doc__)
@click.option("--calls", default=1000, show_default=True, type=click.IntRange(2), help="Per tool.")
@click.option("--warmup", default=50, show_default=True, type=click.IntRange(0), help="Not timed.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option("--serve", is_flag=True, hidden=True)
def main(calls: int, warmup: int, as_json: bool, serve: bool) -> None:
    if serve:
        asyncio.run(_serve())
        return
    with TemporaryDirectory(prefix="sagas-bench-") as folder, LocalRedis(Path(folder)) as redis:
        times = asyncio.run(_measure(redis.url, calls, warmup))
        steps = (step for run in Client(redis.url).runs() for step in run.report().steps)
        recorded = sum(step.state == "landed" for step in steps)
    if recorded != (made := len(_BLOCKS) * (calls + warmup)):
        raise click.ClickException(f"{made} calls were made, and {recorded} are in the journal.")
    figures = {tool: _figures(ways) for tool, ways in times.items()}
    if as_json:
        click.echo(json.dumps({"recorded": recorded, "milliseconds": figures}))
        return
    click.echo(f"{'ms':6}{'direct p50':>14}{'guarded p50':>14}{'added':>14}{'guarded p99':>14}")
    for tool, row in figures.items():
        click.echo(f"{tool:6}" + "".join(f"{value:14.2f}" for value in row.values()))


if __name__ == "__main__":
    main()
