"""A toolkit as function tools of the OpenAI Agents SDK.

Only a worker knows whether a call needs approval, and the SDK can pause only before it invokes a
tool. So the call is made when the SDK asks `needs_approval`, and the tool hands over its result.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from agents import AgentBase, FunctionTool, RunContextWrapper
from agents.tool_context import ToolContext

from sagas.api.toolkit.conversation import session_key
from sagas.api.toolkit.pauses import Decision, Pause, ToolCall
from sagas.api.toolkit.results import ToolResult
from sagas.api.toolkit.tools import Arguments, Tool
from sagas.api.waiting import Flow
from sagas.core.errors import InvalidInput

if TYPE_CHECKING:
    from sagas.api.toolkit.kit import Toolkit

Context = RunContextWrapper[Any]
ConversationOf = Callable[[Context], object]

# The SDK starts a turn's calls in the model's order, and a lock lets them through in that order.
_locks = WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Lock]()
# What `needs_approval` got, for the invocation that follows it in the same task.
_made = ContextVar[dict[tuple[str, str], ToolResult]]("sagas_tool_results")


def make_tools(kit: "Toolkit", conversation: ConversationOf | None) -> list[FunctionTool]:
    if not (conversation is None or callable(conversation)):
        raise InvalidInput(
            "conversation takes a function of the run's context, such as "
            f"lambda ctx: ctx.context.ticket, not {conversation!r:.80}."
        )
    return [_Callbacks(kit, tool, conversation or _conversation_id).tool() for tool in kit.tools]


def _conversation_id(ctx: Context) -> object:
    given = ctx.context
    name = "conversation_id"
    return given.get(name) if isinstance(given, Mapping) else getattr(given, name, None)


class _Callbacks:
    def __init__(self, kit: "Toolkit", tool: Tool, conversation: ConversationOf) -> None:
        self._kit, self._tool, self._conversation_of = kit, tool, conversation

    def tool(self) -> FunctionTool:
        return FunctionTool(
            self._tool.name,
            self._tool.description,
            self._tool.schema,
            self._invoke,
            # Strict mode would have the model give every optional argument.
            strict_json_schema=False,
            is_enabled=self._before_turn,
            needs_approval=self._needs_approval,
        )

    async def _needs_approval(self, ctx: Context, arguments: dict[str, Any], call_id: str) -> bool:
        call = self._call(ctx, call_id, arguments)
        async with self._lock(ctx):
            result = await call.run_async(call.make())
        if not result.request:
            _made.set({**_made.get({}), (call.turn, call_id): result})
        return result.request is not None

    async def _invoke(self, ctx: ToolContext[Any], arguments: str) -> str:
        call = self._call(ctx, ctx.tool_call_id, arguments)
        if result := _made.get({}).pop((call.turn, ctx.tool_call_id), None):
            return result.text
        approved = ctx.is_tool_approved(self._tool.name, ctx.tool_call_id)
        async with self._lock(ctx):
            return (await call.run_async(_approve(call) if approved else call.make())).text

    async def _before_turn(self, ctx: Context, agent: AgentBase[Any]) -> bool:
        """The SDK tells a tool of no rejection, but asks if it is enabled before it acts on one."""
        self._conversation(ctx)
        name = self._tool.name
        for each in agent.tools:
            if isinstance(each, FunctionTool) and each.name == name and each.tool_input_guardrails:
                raise InvalidInput(
                    f"{name} can't have tool_input_guardrails, since they would run after its "
                    "call. Check the arguments in the step or its approval rule."
                )
        # The SDK has no public way to list a run's calls, or to change a rejection's text.
        for call_id, invocation in [*ctx._tool_invocations.items()]:
            if not invocation.completed and ctx.is_tool_approved(name, call_id) is False:
                call = self._call(ctx, call_id, None)
                denial = Decision(False, reason=ctx.get_rejection_message(name, call_id))
                if result := await call.run_async(call.deny_by_id(denial)):
                    for record in ctx._approvals.values():
                        record.rejection_messages[call_id] = result.text
        return True

    def _call(self, ctx: Context, call_id: str, arguments: Arguments) -> ToolCall:
        # The SDK refuses an id that is used twice in one run, so only runs need telling apart.
        given: list[Any] = ctx.turn_input
        turn = (
            len(given),
            [item.get("content") for item in given if item.get("role") == "user"][-1:],
        )
        return ToolCall(
            self._kit, self._conversation(ctx), turn, call_id, self._tool.name, arguments
        )

    def _conversation(self, ctx: Context) -> object:
        if (conversation := self._conversation_of(ctx)) is None:
            raise InvalidInput(
                "a toolkit needs the conversation's id, and it must be the same after a crash. "
                'Give one, as in Runner.run(agent, prompt, context={"conversation_id": "ticket-17"}'
                "), or say where it is with kit.openai_agents(conversation=...)."
            )
        return conversation

    def _lock(self, ctx: Context) -> asyncio.Lock:
        key = asyncio.get_running_loop(), session_key(self._conversation(ctx))
        return _locks.setdefault(key, asyncio.Lock())


def _approve(call: ToolCall) -> Flow[ToolResult]:
    if not (pause := call.last_pause()):
        # After `always_approve`, the SDK invokes the tool without asking first.
        result = yield from call.make()
        if not result.request:
            return result
        pause = Pause(call.turn, result.request.id)
    return (yield from call.decide(pause, Decision(True), last=True))
