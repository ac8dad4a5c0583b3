"""`sagas demo guard`: a scripted client, a real guard, a small server, and a failure."""

import asyncio
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import click
import mcp
from mcp import types
from mcp.client.stdio import stdio_client

from saga_catalogue.mcp_server import Ledger
from sagas import Client
from sagas.cli import screen
from sagas.store.redis.local import STOP_SIGNALS, LocalRedis, ServerError

_SCRIPT: tuple[tuple[str, dict[str, str]], ...] = (
    ("create_user", {"name": "Ada"}),
    ("send_email", {"to": "ada@example.com", "body": "Welcome!"}),
    ("create_user", {"name": "Grace"}),
    ("list_users", {}),
    ("create_user", {"name": "Linus", "fail": "error"}),
    ("list_users", {}),
)


def guarded(*, as_json: bool) -> None:
    for signum in STOP_SIGNALS:
        signal.signal(signum, signal.default_int_handler)
    if not as_json:
        screen.say("Starting Redis, and a directory of users behind `sagas guard --saga`.")
    with TemporaryDirectory(prefix="sagas-demo-") as name:
        folder = Path(name)
        ledger = Ledger(folder / "ledger.jsonl")
        try:
            with LocalRedis(folder) as redis, (folder / "guard.log").open("w") as log:
                calls = asyncio.run(_converse(redis.url, ledger, log))
                reports = [run.report() for run in Client(redis.url).runs()][::-1]
        except ServerError as error:
            raise click.ClickException(str(error)) from None
        entries = ledger.entries()
    if as_json:
        sessions = [report.as_dict() for report in reports]
        screen.emit({"calls": calls, "sessions": sessions, "ledger": entries})
        return
    for number, call in enumerate(calls, 1):
        _heading(f"{number}. The client calls {call['tool']} {screen.value(call['arguments'])}")
        if call["prompt"]:
            _quote("Its user is asked, and accepts:", call["prompt"])
        _quote("It fails:" if call["failed"] else "It returns:", call["result"])
    _heading("The sessions")
    screen.table(
        ("SESSION", "STATUS", "UNDONE", "STANDING"),
        ((r.key or "", r.status, ", ".join(r.undone), ", ".join(r.standing)) for r in reports),
    )
    _heading("The server's own ledger")
    screen.table(
        ("TOOL", "ARGUMENTS"), ((e["tool"], screen.value(e["arguments"])) for e in entries)
    )


async def _converse(store: str, ledger: Ledger, log: TextIO) -> list[dict[str, Any]]:
    prompts: list[str] = []

    async def accept(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        prompts.append(params.message)
        return types.ElicitResult(action="accept", content={"approve": True})

    server = [sys.executable, "-m", "saga_catalogue.mcp_server", f"--ledger={ledger.path}"]
    launch = mcp.StdioServerParameters(
        command=sys.executable,
        args=["-m", "sagas.cli", "guard", "--saga", "--fails-cleanly=create_user", "--", *server],
        env={"SAGAS_STORE": store},
        cwd=ledger.path.parent,
    )
    calls = []
    async with mcp.Client(stdio_client(launch, log), elicitation_callback=accept) as client:
        for tool, arguments in _SCRIPT:
            result = await client.call_tool(tool, arguments)
            calls.append(
                {
                    "tool": tool,
                    "arguments": arguments,
                    "prompt": prompts.pop() if prompts else None,
                    "failed": result.is_error,
                    "result": "\n".join(p.text for p in result.content if p.type == "text"),
                }
            )
    return calls


def _heading(text: str) -> None:
    screen.say()
    screen.say((text, "bold"))


def _quote(label: str, text: str) -> None:
    screen.say(f"  {label}")
    for line in text.split("\n"):
        screen.say(("    | ", "dim"), line)
