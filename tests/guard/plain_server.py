"""A server of protocol 2025-11-25 with no SDK, so it starts at once and can misbehave.

Its arguments are a ledger and a JSON file of tools. A call's `then` says what follows its effect.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

LEDGER, TOOLS = map(Path, sys.argv[1:3])
ROOTS = os.environ.get("ROOTS")
"""When it asks for roots: `once`, or `always` that they change."""
BESIDE = ("meet", "gate", "progress", "form")
"""These calls run beside others."""
seen, answered, meeting = {}, threading.Event(), threading.Barrier(4)


def say(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


def beside(request, then, arguments, token):
    if then == "meet":
        meeting.wait()
    elif then == "form":
        form = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
        say(id="form", method="elicitation/create", params=form)
        answered.wait()
    while "until" in arguments and not Path(arguments["until"]).exists():
        if then == "progress":
            news = {"progressToken": token, "progress": time.monotonic()}
            say(method="notifications/progress", params=news)
        time.sleep(0.05)
    say(id=request, result={"content": [{"type": "text", "text": "done"}]})


def call(request, name, arguments, token):
    earlier = [json.loads(line)["tool"] for line in LEDGER.read_text().splitlines()]
    then = arguments.get("then", "")
    if then.endswith(" once"):
        then = "" if name in earlier else then.removesuffix(" once")
    with LEDGER.open("a") as ledger:
        entry = {"tool": name, "arguments": arguments, "pid": os.getpid()}
        ledger.write(json.dumps(entry) + "\n")
    data = {"id": f"r-{len(earlier) + 1}"}
    if then in BESIDE:
        work = (request, then, arguments, token)
        return threading.Thread(target=beside, args=work, daemon=True).start()
    if then == "raw":
        return say(id=request, result=json.loads(arguments["result"]))
    if then == "typo":
        refusal = {"type": "text", "text": f"Unknown tool: {name}"}
        return say(id=request, result={"content": [refusal], "isError": True})
    if then == "echo":
        data |= arguments
    elif then == "die":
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
    elif request == "form":
        answered.set()
    elif method == "initialize":
        seen["able"] = sorted(params["capabilities"])
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plain", "version": "1"}}
        say(id=request, result={"protocolVersion": "2025-11-25", **about})
    elif method == "tools/list":
        say(id=request, result={"tools": json.loads(TOOLS.read_text())})
    elif method == "tools/call":
        token = params.get("_meta", {}).get("progressToken")
        call(request, params["name"], params.get("arguments") or {}, token)
    elif method and request is not None:
        say(id=request, error={"code": -32601, "message": "Method not found"})
