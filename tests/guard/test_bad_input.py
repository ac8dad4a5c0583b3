"""Servers that misbehave, messages that are too large, and wrong calls."""

import json
import subprocess
import sys

import pytest
from mcp.shared.exceptions import MCPError

from sagas import Catalogue, Ctx, InvalidPlan
from sagas.guard.stdio import id_of
from tests.guard.post import SAGAS, text

pytestmark = pytest.mark.anyio
MIB = 1024 * 1024


async def test_a_dead_server_is_unknown_and_only_an_idempotent_call_is_repeated(post):
    async with post.guard("--mode=log", "--saga") as client:
        await client.call_tool("create")
        assert not (await client.call_tool("put", {"then": "die once"})).is_error
        assert "has no result" in text(await client.call_tool("read", {"then": "die"}))
        died = await client.call_tool("send", {"then": "die"})
        garbled = await client.call_tool("send", {"then": "garble"})
        assert not (await client.call_tool("create")).is_error
    assert died.is_error and "is unknown" in text(died) and "status 3" in text(died)
    assert "is unknown" in text(garbled)
    assert post.called() == ["create", "put", "put", "read", "send", "send", "create"]
    assert post.statuses() == ["needs_human", "needs_human", "completed"]


async def test_a_hanging_call_is_unknown_at_its_timeout(post):
    async with post.guard("--mode=log", "--call-timeout=1") as client:
        result = await client.call_tool("send", {"then": "hang"})
    assert result.is_error and "did not reply within 1 s" in text(result)
    assert (post.called(), post.runs()[0].report().unknown) == (["send"], ["send"])


async def test_large_messages(post):
    async with post.guard("--mode=log", "--saga") as client:
        assert len(text(await client.call_tool("create", {"size": 2 * MIB}))) == 2 * MIB
        refused = await client.call_tool("send", {"body": "x" * 2 * MIB})
        assert refused.is_error and "1 MiB" in text(refused)
        with pytest.raises(MCPError, match="limit of 16 MiB"):
            await client.call_tool("send", {"body": "x" * 17 * MIB})
        await client.call_tool("put", {"then": "error"})
        lost = await client.call_tool("send", {"size": 17 * MIB})
        assert "is unknown" in text(lost) and "16 MiB" in text(lost)
        assert not (await client.call_tool("read")).is_error
    assert post.called() == ["create", "put", "delete", "send", "read"]
    assert post.ledger()[2]["arguments"] == {"id": "r-1"}


@pytest.mark.parametrize(
    ("line", "found"),
    [
        (b'{"jsonrpc":"2.0","id":7,"result":{"id":8}}', 7),
        (b'{"result":{"id":8},"jsonrpc":"2.0","id":"a"}', "a"),
        (b'{"result":{"id":8},"id":9,"jsonrpc":"2.0"}', 9),
        (b'{"method":"log","params":{"id":8}}', None),
    ],
)
def test_only_a_messages_own_id_is_read_from_its_edges(line, found):
    assert id_of(line, line) == found


def start(post, *words):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [SAGAS, "guard", *words]
    return subprocess.Popen(command, env=post.env, cwd=post.folder, text=True, **pipes)


def test_noise_from_either_side_never_reaches_standard_output(post):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "by hand", "version": "1"}
    requests = {"initialize": hello, "tools/call": {"name": "send", "arguments": {"then": "noise"}}}
    with start(post, "--mode=log", *post.server) as guard:
        for number, (method, params) in enumerate(requests.items()):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print("not json", json.dumps(request), sep="\n", file=guard.stdin, flush=True)
            while (reply := json.loads(guard.stdout.readline()))["id"] != number:
                assert "error" in reply
        rest, said = guard.communicate()
    assert (guard.returncode, rest, reply["result"]["structuredContent"]) == (0, "", {"id": "r-1"})
    assert 'not MCP: "Loading..."' in said and "\x1b" not in said
    assert "server: sagas guard: allow this call?" in said.split("\n")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--", "./no-such-server"], "No such file"),
        (["--", sys.executable, "-Sc", "raise SystemExit(4)"], "exited with status 4"),
        (["--start-timeout=0.3", sys.executable, "-Sc", "open(0).read()"], "within 0.3 s"),
    ],
)
def test_a_server_that_does_not_start_is_named(post, words, cause):
    with start(post, *words) as guard:
        printed, said = guard.communicate()
    assert (guard.returncode, printed) == (1, "")
    assert "can't reach the server" in said and cause in said and "Traceback" not in said


def test_json_goes_to_standard_error(post):
    with start(post, "--json", "--", "sh", "-c", "echo no licence >&2") as guard:
        printed, said = guard.communicate()
    note, failure = map(json.loads, said.splitlines())
    assert (printed, note) == ("", {"note": "server: no licence"})
    assert "can't reach the server" in failure["error"]["message"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"a": {"reversibility": "readonly"},}', "line 1, column 37"),
        ("[]", "must be a JSON object"),
        ('{"a": {"reversibility": "compensable"}}', "compensation is missing"),
        ('{"a": {}, "a": {}}', "given twice"),
    ],
)
def test_a_bad_declare_file_stops_the_guard_before_its_server_starts(post, content, cause):
    (file := post.folder / "bad.json").write_text(content)
    said = post.sagas("guard", f"--declare={file}", "--", "true", status=2)
    assert cause in said and "bad.json" in said


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("guard", "server's command"),
        ("guard --http=http://127.0.0.1:1 true", "not both"),
        ("guard --http=ftp://127.0.0.1", "http:// or https://"),
        ("guard --header=A:b true", "is for --http"),
        ("guard --http=http://127.0.0.1:1 --header=token", "Name: value"),
        ("guard --approval-timeout=nan true", "above 0"),
        ("guard --declare=- true", "the client's"),
        ("guard --name=a/b true", "server's name"),
        ("guard --stop-store true", "takes no server"),
        ("-A shop guard true", "no app's code"),
    ],
)
def test_a_wrong_call_is_explained(post, words, cause):
    assert cause in post.sagas(*words.split(), status=2)


def test_no_step_can_take_a_guards_queue():
    with pytest.raises(InvalidPlan, match="reserved for the MCP guard"):

        @Catalogue().readonly("peek", queue="@guard")
        def peek(ctx: Ctx) -> None: ...
