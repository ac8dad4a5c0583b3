"""A server with no SDK, which starts at once. It speaks the older protocol, and misbehaves."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
BLOCK = {"dev.chronomcp/compensate": {"reversibility": "irreversible"}}
SCHEMA = {"type": "object", "properties": {"then": {"type": "string"}}}


def note(name, value):
    with (FOLDER / name).open("a") as file:
        file.write(json.dumps(value) + "\n")


def answer(method, params):
    if method == "initialize":
        info = {"name": "bare", "version": "1"}
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        return {"result": result | {"serverInfo": info}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": "act", "inputSchema": SCHEMA, "_meta": BLOCK}]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    note("ledger", {"pid": os.getpid(), "cwd": os.getcwd(), "env": sorted(os.environ)})
    then = params["arguments"].get("then")
    if then == "die":
        os._exit(1)
    if then == "hang":
        time.sleep(600)
    if then == "spawn":
        note("pids", subprocess.Popen(["sleep", "600"]).pid)
    if then == "chatter":
        print("not JSON", flush=True)
    return {"result": {"content": []}}


note("pids", os.getpid())
if (FOLDER / "broken").exists():
    sys.exit(1)
if (FOLDER / "mute").exists():
    time.sleep(600)
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
if (FOLDER / "stubborn").exists():
    time.sleep(600)
