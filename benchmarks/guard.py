"""What `sagas guard` adds to a tool call: the same server, called directly and through it."""

import asyncio
import json
import statistics
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import click
import mcp
from mcp import types
from mcp.client.stdio import stdio_client
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from sagas import Client
from sagas.store.redis.local import LocalRedis

_UNDO = {"toolName": "write", "parameterMapping": {"n": "$.output.structuredContent.n"}}
_BLOCKS = {
    "read": {"reversibility": "readonly"},
    "write": {"reversibility": "compensable", "compensation": _UNDO},
    "search": {"reversibility": "readonly"},
    "send": {"reversibility": "irreversible"},
}
_QUICK = ("read", "write")
_SEARCH_SECONDS = 0.5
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
        if params.name == "search":
            await asyncio.sleep(_SEARCH_SECONDS)
        return types.CallToolResult(content=[], structured_content=params.arguments)

    server = Server("echo", on_list_tools=list_tools, on_call_tool=echo)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _timed(client: mcp.Client, tool: str, number: int, at_once: int = 1) -> float:
    """Return the milliseconds until every one of these calls has its reply."""
    began = time.perf_counter()
    calls = (client.call_tool(tool, {"n": number}) for _ in range(at_once))
    results = await asyncio.gather(*calls)
    took = time.perf_counter() - began
    for result in results:
        asks = "has not been run" in str(result.content)
        if not (asks if tool == "send" else result.structured_content == {"n": number}):
            raise click.ClickException(f"a call to {tool} went wrong: {result.content}")
    return took * 1000


async def _measure(
    store: str, calls: int, warmup: int, rounds: int, log: TextIO
) -> tuple[Times, dict[str, float]]:
    direct = ["-m", "benchmarks.guard", "--serve"]
    flags = ["--mode=log", "--saga", "--ask=send"]
    guarded = ["-m", "sagas.cli", "guard", *flags, "--", sys.executable, *direct]
    times: Times = {tool: {"direct": [], "guarded": []} for tool in _QUICK}
    others: dict[str, list[float]] = {"one_read": [], "four_reads": [], "told_of_approval": []}
    async with AsyncExitStack() as stack:
        clients = {}
        for way, words in (("direct", direct), ("guarded", guarded)):
            env = {"SAGAS_STORE": store}
            launch = mcp.StdioServerParameters(command=sys.executable, args=words, env=env)
            clients[way] = await stack.enter_async_context(mcp.Client(stdio_client(launch, log)))
        for number in range(-warmup, calls):
            for tool in _QUICK:
                for way, client in clients.items():
                    took = await _timed(client, tool, number)
                    if number >= 0:
                        times[tool][way].append(took)
        for number in range(rounds):
            others["one_read"].append(await _timed(clients["guarded"], "search", number))
            others["four_reads"].append(await _timed(clients["guarded"], "search", number, 4))
        for number in range(rounds):
            others["told_of_approval"].append(await _timed(clients["guarded"], "send", number))
    return times, {name: statistics.median(each) for name, each in others.items()}


def _figures(ways: dict[str, list[float]]) -> dict[str, float]:
    direct, guarded = (statistics.median(ways[way]) for way in ("direct", "guarded"))
    p99 = statistics.quantiles(ways["guarded"], n=100, method="inclusive")[-1]
    return {"direct": direct, "guarded": guarded, "added": guarded - direct, "guarded_p99": p99}


@click.command(help=__doc__)
@click.option("--calls", default=1000, show_default=True, type=click.IntRange(2), help="Per tool.")
@click.option("--warmup", default=50, show_default=True, type=click.IntRange(0), help="Not timed.")
@click.option(
    "--rounds", default=20, show_default=True, type=click.IntRange(1), help="Of slow reads."
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option("--serve", is_flag=True, hidden=True)
def main(calls: int, warmup: int, rounds: int, as_json: bool, serve: bool) -> None:
    if serve:
        asyncio.run(_serve())
        return
    with TemporaryDirectory(prefix="sagas-bench-") as folder, LocalRedis(Path(folder)) as redis:
        with (Path(folder) / "guard.log").open("w") as log:
            times, others = asyncio.run(_measure(redis.url, calls, warmup, rounds, log))
        steps = (step for run in Client(redis.url).runs() for step in run.report().steps)
        recorded = sum(step.state == "landed" for step in steps)
    if recorded != (made := len(_QUICK) * (calls + warmup) + 5 * rounds):
        raise click.ClickException(f"{made} calls were made, and {recorded} are in the journal.")
    figures = {tool: _figures(ways) for tool, ways in times.items()}
    if as_json:
        click.echo(json.dumps({"recorded": recorded, "milliseconds": figures | others}))
        return
    click.echo(f"{'ms':6}{'direct p50':>14}{'guarded p50':>14}{'added':>14}{'guarded p99':>14}")
    for tool, row in figures.items():
        click.echo(f"{tool:6}" + "".join(f"{value:14.2f}" for value in row.values()))
    click.echo(
        f"A guarded read that takes the server {_SEARCH_SECONDS * 1000:g} ms, at the median: "
        f"{others['one_read']:.0f} ms for one, and {others['four_reads']:.0f} ms for four.\n"
        f"A client with no dialog is told of an approval in {others['told_of_approval']:.0f} ms."
    )


if __name__ == "__main__":
    main()
