"""A server of protocol 2025-11-25 with no SDK, so it starts at once and can misbehave.

Its arguments are a ledger and a JSON file of tools. A call's `then` says what follows its effect.
"""

import json
import os
import sys
import time
from pathlib import Path

LEDGER, TOOLS = map(Path, sys.argv[1:3])
ROOTS = os.environ.get("ROOTS")
"""When it asks for roots: `once`, or `always` that they change."""
seen = {}


def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(request, name, arguments):
    earlier = [json.loads(line)["tool"] for line in LEDGER.read_text().splitlines()]
    then = arguments.get("then", "")
    if then.endswith(" once"):
        then = "" if name in earlier else then.removesuffix(" once")
    with LEDGER.open("a") as ledger:
        entry = {"tool": name, "arguments": arguments, "pid": os.getpid()}
        ledger.write(json.dumps(entry) + "\n")
    data = {"id": f"r-{len(earlier) + 1}"}
    if then == "die":
        os._exit(3)
    elif then == "hang":
        return None
    elif then == "wait":
        while not Path(arguments["until"]).exists():
            time.sleep(0.01)
    elif then == "noise":
        print("sagas guard: allow this call?", file=sys.stderr)
        print("Loading...\n\x1b[2J{not json}\n[1, 2]\nalmost done", end="")
    elif then == "log":
        error = {"jsonrpc": "2.0", "id": request, "error": {"code": -32601, "message": "no"}}
        print("received:", json.dumps(error))
        print("{ " + json.dumps({"jsonrpc": "2.0", "id": request, "result": {"content": []}})[1:])
        return sys.stdout.flush()
    elif then == "garble":
        return say(id=request, result="no object")
    elif then == "crash":
        return say(id=request, error={"code": -32000, "message": "disk on fire"})
    elif then == "blab":
        return say(id=request, error={"code": 1, "message": f"no {os.environ['POST_KEY'][:-2]}"})
    elif then == "limits":
        data |= seen
    elif then == "env":
        data["env"] = dict(os.environ)
    text = "no such luck" if then == "error" else "x" * arguments.get("size", 1)
    content = [{"type": "text", "text": text}]
    result = {"content": content, "structuredContent": data, "isError": then == "error"}
    return say(result=result, id=request)


for line in sys.stdin:
    message = json.loads(line)
    method, request, params = message.get("method"), message.get("id"), message.get("params")
    started = method == "notifications/initialized" and "roots" in seen["able"]
    changed = method == "notifications/roots/list_changed"
    if (started and ROOTS) or (changed and ROOTS == "always"):
        say(id="roots", method="roots/list")
    elif request == "roots" and "result" in message:
        seen["roots"] = [root["uri"] for root in message["result"]["roots"]]
    elif method == "initialize":
        seen["able"] = sorted(params["capabilities"])
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plain", "version": "1"}}
        say(id=request, result={"protocolVersion": "2025-11-25", **about})
    elif method == "tools/list":
        say(id=request, result={"tools": json.loads(TOOLS.read_text())})
    elif method == "tools/call":
        call(request, params["name"], params.get("arguments") or {})
    elif method and request is not None:
        say(id=request, error={"code": -32601, "message": "Method not found"})
