"""Passes a server's result to the client as it was sent.

The SDK reads each result into its own models. They drop the fields that they don't know, and
refuse some results that other clients accept.
"""

from collections.abc import Awaitable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from mcp import types
from mcp.client import MCPMessage, SendNext
from mcp.server.context import CallNext, HandlerResult
from pydantic import BaseModel

from sagas.guard.requests import Context, is_modern
from sagas.guard.steps import Json

_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
_MODERN_FIELDS = ("resultType", "ttlMs", "cacheScope")
_EMPTY: dict[str, BaseModel] = {
    "tools/call": types.CallToolResult(content=[]),
    "tools/list": types.ListToolsResult(tools=[]),
    "prompts/list": types.ListPromptsResult(prompts=[]),
    "prompts/get": types.GetPromptResult(messages=[]),
    "resources/list": types.ListResourcesResult(resources=[]),
    "resources/templates/list": types.ListResourceTemplatesResult(resource_templates=[]),
    "resources/read": types.ReadResourceResult(contents=[]),
    "completion/complete": types.CompleteResult(completion=types.Completion(values=[])),
}


@dataclass
class _Result:
    method: str
    value: Json | None = None


_heard: ContextVar[_Result | None] = ContextVar("heard", default=None)
_to_send: ContextVar[_Result] = ContextVar("to_send")


async def fetch(method: str, request: Awaitable[object]) -> Json:
    """Await a request of the SDK's client, and return its result as the server sent it."""
    token = _heard.set(result := _Result(method))
    try:
        await request
    except Exception:
        if result.value is None or result.value.get("resultType", "complete") != "complete":
            raise
    finally:
        _heard.reset(token)
    assert result.value is not None
    return result.value


async def note_result(message: MCPMessage[Any], call_next: SendNext) -> Json:
    """The client's middleware, which `fetch` needs."""
    value = await call_next(message)
    if (result := _heard.get()) and result.method == message.method:
        result.value = value
    return value


def reply(result: Json | BaseModel) -> BaseModel:
    """Return what a handler gives the SDK's server in place of this result."""
    if isinstance(result, BaseModel):
        return result
    slot = _to_send.get()
    slot.value = result
    return _EMPTY[slot.method]


async def send_result(ctx: Context, call_next: CallNext) -> HandlerResult:
    """The server's middleware, which `reply` needs. It keeps only the SDK's envelope."""
    _to_send.set(slot := _Result(ctx.method))
    envelope = await call_next(ctx)
    if (result := slot.value) is None:
        return envelope
    assert isinstance(envelope, dict)
    meta = result.get("_meta")
    meta = meta if isinstance(meta, dict) else {}
    if is_modern(ctx.protocol_version):
        return envelope | result | {"_meta": meta | envelope.get("_meta", {})}
    if "resultType" not in result:
        return result
    older = {
        name: value for name, value in result.items() if name not in (*_MODERN_FIELDS, "_meta")
    }
    meta = {name: value for name, value in meta.items() if name != _SERVER_INFO}
    return older | ({"_meta": meta} if meta else {})
