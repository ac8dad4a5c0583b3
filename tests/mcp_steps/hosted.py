"""The catalogue's server on a thread, behind a front that a test can script."""

import json
import socket
import threading

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from saga_catalogue.mcp_server import EXTENSION, Ledger, build
from tests.api.processes import eventually


def tool(name, block=None, schema=None, **hints):
    wire = {"name": name, "inputSchema": {"type": "object", **(schema or {})}, "annotations": hints}
    return types.Tool.model_validate(wire | ({"_meta": {EXTENSION: block}} if block else {}))


def compensable(undo, mapping, **more):
    compensation = {"toolName": undo, "parameterMapping": mapping, **more}
    return {"reversibility": "compensable", "compensation": compensation}


class Hosted:
    """`/mcp` is the directory. `/own` lists `tools`, and accepts any call."""

    def __init__(self, folder):
        self.ledger, self.faults = Ledger(folder / "ledger"), {}
        self.reset()
        own = Server("own", on_list_tools=self._list, on_call_tool=self._call)
        self._apps = {
            "/mcp": build(self.ledger, self.faults, page_size=2).streamable_http_app(),
            "/own": own.streamable_http_app(streamable_http_path="/own"),
        }
        self._listener = socket.create_server(("127.0.0.1", 0))
        base = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.url, self.own_url = f"{base}/mcp", f"{base}/own"
        config = uvicorn.Config(
            self._front, interface="asgi3", log_config=None, timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))

    def reset(self):
        self.ledger.path.write_text("")
        self.faults.clear()
        self.tools, self.cursor, self.error, self.texts = [], None, None, {}
        self.calls, self.headers, self.replies, self.legacy = [], [], {}, False

    def effects(self):
        return [entry["tool"] for entry in self.ledger.entries()]

    def __enter__(self):
        self._thread.start()
        eventually(lambda: self._server.started)
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()

    async def _list(self, _, params):
        return types.ListToolsResult(tools=self.tools, next_cursor=self.cursor)

    async def _call(self, _, params):
        if params.name in self.texts:
            return types.CallToolResult(content=[types.TextContent(text=self.texts[params.name])])
        if self.error:
            raise MCPError(*self.error)
        return types.CallToolResult(content=[], structured_content={"id": 7})

    async def _front(self, scope, receive, send):
        if scope["type"] == "lifespan":
            first, second = (app.router.lifespan_context(app) for app in self._apps.values())
            await receive()
            async with first, second:
                await send({"type": "lifespan.startup.complete"})
                await receive()
            return await send({"type": "lifespan.shutdown.complete"})
        body, more = b"", True
        while more:
            part = await receive()
            body, more = body + part.get("body", b""), part.get("more_body")
        request = json.loads(body or "{}")
        method = request.get("method")
        if method == "tools/call":
            self.calls.append((request["params"]["name"], request["params"]["arguments"]))
            self.headers.append(dict(scope["headers"]))
        scripted = self.replies.get(method)
        refusal = self.legacy and method == "server/discover" and (400, "")
        if reply := refusal or (scripted and scripted.pop(0)):
            kind = [(b"content-type", b"application/json")]
            await send({"type": "http.response.start", "status": reply[0], "headers": kind})
            return await send({"type": "http.response.body", "body": reply[1].encode()})
        waiting = [{"type": "http.request", "body": body}]

        async def again():
            return waiting.pop() if waiting else await receive()

        return await self._apps[scope["path"]](scope, again, send)
