"""A toolkit as a capability of a Pydantic AI agent."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pydantic_ai
from pydantic_ai import ApprovalRequired, CallToolsNode, ModelRequestNode, RunContext, ToolFailed
from pydantic_ai.capabilities import AbstractCapability, AgentNode, NodeResult
from pydantic_ai.messages import ModelRequestPart, ModelResponse, ToolCallPart, ToolReturnPart
from pydantic_ai.toolsets import FunctionToolset

from sagas.api.toolkit.pauses import Decision, ToolCall
from sagas.api.toolkit.tools import Tool
from sagas.core.errors import InvalidInput

if TYPE_CHECKING:
    from sagas.api.toolkit.kit import Toolkit

_NO_ID = "no conversation_id was given"
_SHOWN = "sagas_requests"


class SagaTools(AbstractCapability[Any]):
    """It is more than a toolset, since a toolset never hears of a denial."""

    def __init__(self, kit: "Toolkit") -> None:
        self._kit = kit
        self._toolset = FunctionToolset[Any]([self._tool(each) for each in kit.tools])

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_toolset(self) -> FunctionToolset[Any]:
        return self._toolset

    def get_default_conversation_id(self, run_id: str) -> str:
        # In place of a random id, which could not be told from one that the caller gave.
        return _NO_ID

    async def before_run(self, ctx: RunContext[Any]) -> None:
        _conversation(ctx)

    async def after_node_run(
        self, ctx: RunContext[Any], *, node: "AgentNode[Any]", result: "NodeResult[Any]"
    ) -> "NodeResult[Any]":
        if isinstance(node, CallToolsNode):
            calls = {each.tool_call_id: each for each in node.model_response.tool_calls}
            for part in _results(ctx, result):
                if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                    await self._deny(ctx, calls[part.tool_call_id], part)
        return result

    async def _deny(self, ctx: RunContext[Any], asked: ToolCallPart, part: ToolReturnPart) -> None:
        # The agent may have put a prefix before our names.
        for tool in (each.name for each in self._kit.tools if asked.tool_name.endswith(each.name)):
            call = ToolCall(self._kit, _conversation(ctx), "", asked.tool_call_id, tool, asked.args)
            if pause := await call.read_async(call.last_pause):
                decision = Decision(False, part.answered_by, str(part.content))
                result = await call.run_async(call.decide(pause, decision))
                part.content = result.text
                part.outcome = "denied" if result.outcome == "refused" else "success"

    def _tool(self, tool: Tool) -> pydantic_ai.Tool[Any]:
        async def function(ctx: RunContext[Any], /, **arguments: Any) -> str:
            return await self._call(ctx, tool.name, arguments)

        # Sequential, so that the calls are recorded in the model's order. A pause holds up none.
        return pydantic_ai.Tool.from_schema(
            function, tool.name, tool.description, tool.schema, takes_ctx=True, sequential=True
        )

    async def _call(self, ctx: RunContext[Any], tool: str, arguments: dict[str, Any]) -> str:
        response = next((m for m in reversed(ctx.messages) if isinstance(m, ModelResponse)), None)
        terms = (self._kit, _conversation(ctx), response and response.timestamp, ctx.tool_call_id)
        call = ToolCall(*terms, tool, arguments)
        flow = call.make()
        if ctx.tool_call_approved and response:
            # The approver may have overridden the model's arguments.
            own = (each.args for each in response.tool_calls if each.tool_call_id == call.id)
            asked = ToolCall(*terms, tool, next(own, arguments))
            seen = [
                (response.metadata or {}).get(_SHOWN, {}).get(call.id),
                (ctx.tool_call_metadata or {}).get("request_id"),
            ]
            if pause := await call.read_async(partial(asked.pause_for, seen)):
                by = getattr(ctx, "_answered_by", None)
                flow = call.decide(pause, Decision(True, by))
        result = await call.run_async(flow)
        if result.request:
            if ctx.tool_call_approved and response:
                _note_request(ctx, response, result.request.id)
            raise ApprovalRequired(await call.read_async(partial(call.shown, result.request)))
        if result.outcome == "refused":
            raise ToolFailed(result.text)
        return result.text


def _note_request(ctx: RunContext[Any], response: ModelResponse, request: str) -> None:
    """Put a call's second pause in the history, or a retry of its first resume would approve it."""
    metadata = response.metadata or {}
    shown = {**metadata.get(_SHOWN, {}), ctx.tool_call_id: request}
    at = next(at for at, each in enumerate(ctx.messages) if each is response)
    # A copy, since the caller still holds the earlier history.
    ctx.messages[at] = replace(response, metadata={**metadata, _SHOWN: shown})


def _conversation(ctx: RunContext[Any]) -> str:
    if not ctx.conversation_id or ctx.conversation_id == _NO_ID:
        raise InvalidInput(
            "a toolkit needs the conversation's id, and it must be the same after a crash. "
            'Give one, as in agent.run(prompt, conversation_id="ticket-17").'
        )
    return ctx.conversation_id


def _results(ctx: RunContext[Any], result: "NodeResult[Any]") -> Iterator[ModelRequestPart]:
    """The results of a turn's calls. A run that ends here has put them in its history."""
    request = result.request if isinstance(result, ModelRequestNode) else ctx.messages[-1]
    if not isinstance(request, ModelResponse):
        yield from request.parts
