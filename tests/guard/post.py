"""A guard as its users meet it: through the official client, and the command line."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import anyio
from click.testing import CliRunner
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client

import sagas
from sagas.cli.main import main
from sagas.store.redis.guard_index import GuardIndex

HERE = Path(__file__).parent
SAGAS = str(Path(sys.executable).with_name("sagas"))
OLD, NEW = "legacy", "auto"
BLOCK = "dev.chronomcp/compensate"


def undone_by(name, mapping, **more):
    undo = {"toolName": name, "parameterMapping": mapping, **more}
    return {"reversibility": "compensable", "compensation": undo}


def tool(name, block=None, **hints):
    meta = {"_meta": {BLOCK: block}} if block else {}
    return {"name": name, "inputSchema": {"type": "object"}, "annotations": hints, **meta}


BY_ID = {"id": "$.output.structuredContent.id"}
TOOLS = [
    tool("create", undone_by("delete", BY_ID) | {"sideEffectScope": ["crm"], "notes": "Logged."}),
    tool("delete"),
    tool("send", {"reversibility": "irreversible"}),
    tool("read", readOnlyHint=True),
    tool("put", idempotentHint=True),
]


def text(result):
    return "\n".join(part.text for part in result.content)


def answering(*actions):
    """An elicitation callback, with the messages that it was shown."""
    left = list(actions)

    async def callback(context, params):
        callback.shown.append(params.message)
        action = left.pop(0)
        content = action if isinstance(action, dict) else None
        return types.ElicitResult(action="accept" if content else action, content=content)

    callback.shown = []
    return callback


async def never_answers(context, params):
    await anyio.sleep_forever()


async def until(condition):
    give_up = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < give_up, "it never came about"
        await anyio.sleep(0.02)
    return found


class Post:
    def __init__(self, folder, url):
        self.folder, self.url, self.namespace = folder, url, folder.name
        self.ledger_file, self.log_file = folder / "ledger", folder / "log"
        self.ledger_file.touch()
        self.log = self.log_file.open("a")
        self.env = {"XDG_DATA_HOME": str(folder / "data")}
        self.env |= {"SAGAS_STORE": url, "SAGAS_NAMESPACE": self.namespace}
        self.store = sagas.Client(url, namespace=self.namespace)
        self.redis = self.store._backend().engine.store
        self.offer(TOOLS)
        files = (HERE / "plain_server.py", self.ledger_file, folder / "tools.json")
        self.server = ["--", sys.executable, "-S", *map(str, files)]

    def offer(self, tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))

    def declare(self, blocks):
        (self.folder / "declare.json").write_text(json.dumps(blocks))
        return f"--declare={self.folder / 'declare.json'}"

    def guard(self, *flags, server=None, protocol=NEW, code=None, **options):
        """`code` is a program that runs the command line with a fault planted."""
        command, *words = [sys.executable, "-c", code] if code else [SAGAS]
        words += ["guard", *flags, *(server or self.server)]
        launch = StdioServerParameters(command=command, args=words, env=self.env, cwd=self.folder)
        return Client(stdio_client(launch, self.log), mode=protocol, cache=None, **options)

    @contextmanager
    def by_hand(self, *words):
        """Yields a function that makes a request with no SDK, and returns the reply."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.log}
        with subprocess.Popen(words, env=self.env, cwd=self.folder, text=True, **pipes) as peer:

            def request(method, **params):
                message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
                print(json.dumps(message), file=peer.stdin, flush=True)
                return json.loads(peer.stdout.readline())

            about = {"name": "by hand", "version": "1"}
            request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=about)
            print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=peer.stdin)
            yield request

    def decide(self, verb, result, *more):
        """Run the command that a result gives the user."""
        [words] = re.findall(rf"^  sagas ({verb} .*)$", text(result), re.MULTILINE)
        self.sagas(*words.split(), *more)

    def sagas(self, *words, status=0):
        unset = dict.fromkeys(("SAGAS_APP", "SAGAS_STORE", "SAGAS_NAMESPACE"))
        result = CliRunner().invoke(main, words, env=unset | self.env)
        assert result.exit_code == status, result.output
        return result.output

    def ledger(self):
        lines = self.ledger_file.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def called(self):
        return [entry["tool"] for entry in self.ledger()]

    def said(self):
        return self.log_file.read_text()

    def runs(self):
        """Oldest first."""
        return list(self.store.runs())[::-1]

    def statuses(self):
        return [run.summary().status for run in self.runs()]

    async def pending(self):
        """The run that waits for approval, and its request."""
        found = await until(lambda: [(r, a) for r in self.runs() for a in r.report().approvals])
        return found[0]

    def guard_pid(self):
        (note,) = GuardIndex(self.redis, self.runs()[0].summary().saga).records()
        return json.loads(note)["pid"]
