"""A toolkit as LangChain tools, for `create_agent` or a LangGraph `ToolNode`."""

import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt
from pydantic import Discriminator, StrictBool
from typing_extensions import TypedDict

from sagas.api.toolkit.pauses import Decision, Pause, ToolCall
from sagas.api.toolkit.results import ToolResult
from sagas.api.toolkit.tools import Tool
from sagas.api.toolkit.turns import Turn
from sagas.api.waiting import Flow
from sagas.core.errors import InvalidInput

if TYPE_CHECKING:
    from sagas.api.toolkit.kit import Toolkit


class _Verdict(TypedDict):
    type: Literal["approve", "reject"]
    message: NotRequired[str | None]
    by: NotRequired[str | None]


class _Action(TypedDict):
    name: str
    args: dict[str, Any]


class _Edit(TypedDict):
    type: Literal["edit"]
    edited_action: _Action
    by: NotRequired[str | None]


# What LangChain's own HumanInTheLoopMiddleware takes for one call, or a plain yes or no.
_RESUME: Any = Annotated[_Verdict | _Edit, Discriminator("type")] | StrictBool

# By the identity of the model's message, which a turn's calls share and a resumed graph loads anew.
_turns: dict[int, Turn] = {}


class SagaTool(StructuredTool):
    """A `StructuredTool` would take a step's argument called `config` for its own."""

    def _run(self, /, **arguments: Any) -> Any:  # type: ignore[override]
        assert self.func
        return self.func(**arguments)

    async def _arun(self, /, **arguments: Any) -> Any:  # type: ignore[override]
        assert self.coroutine
        return await self.coroutine(**arguments)


def make_tool(kit: "Toolkit", tool: Tool) -> BaseTool:
    def run(sagas_runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage:
        visit = _Visit(kit, tool.name, arguments, sagas_runtime)
        with visit.turn.taking(visit.position):
            visit.turn.wait_for(visit.earlier())
            return visit.call.run(visit.message())

    async def run_async(sagas_runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage:
        visit = _Visit(kit, tool.name, arguments, sagas_runtime)
        with visit.turn.taking(visit.position):
            await visit.turn.wait_for_async(await visit.call.read_async(visit.earlier))
            return await visit.call.run_async(visit.message())

    return SagaTool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.schema,
        func=run,
        coroutine=run_async,
    )


class _Visit:
    """One run of a call. LangGraph runs it again from the top each time that it resumes."""

    def __init__(
        self, kit: "Toolkit", tool: str, arguments: dict[str, Any], runtime: ToolRuntime[Any, Any]
    ) -> None:
        thread = runtime.config.get("configurable", {}).get("thread_id")
        if thread is None:
            raise InvalidInput(
                "a toolkit needs the conversation's id, and it must be the same after a crash. "
                'Give one, as in agent.invoke(input, {"configurable": {"thread_id": "ticket-17"}}).'
            )
        self._id = runtime.tool_call_id or ""
        own = {"id": self._id, "name": tool, "args": arguments}
        message, answered = _turn_of(runtime.state, self._id)
        asked: Sequence[Mapping[str, Any]] = message.tool_calls if message else [own]
        # Middleware may have changed the arguments, and a model may give two calls one id.
        self.position = max(
            range(len(asked)), key=lambda at: [(asked[at][k] or "") == own[k] for k in own]
        )
        info = runtime.execution_info
        turn = (message and message.id) or (info and info.checkpoint_id)
        self.call = ToolCall(kit, thread, turn, (self.position, self._id), tool, arguments)
        ours = {each.name for each in runtime.tools if isinstance(each, SagaTool)}
        self._before = {
            at: ToolCall(kit, thread, turn, (at, each["id"] or ""), each["name"])
            for at, each in enumerate(asked[: self.position])
            if each["name"] in ours and each["id"] not in answered
        }
        self.turn = Turn(len(asked))
        if message:
            self.turn = _turns.setdefault(id(message), self.turn)
            weakref.finalize(message, _turns.pop, id(message), None)

    def earlier(self) -> list[int]:
        """The calls to wait for. In a resumed turn, those that did not pause may not run again."""
        if self._before and _pauses(self.call):
            return [at for at, call in self._before.items() if _pauses(call)]
        return [*self._before]

    def message(self) -> Flow[ToolMessage]:
        result = yield from self._outcome()
        status = "error" if result.outcome == "refused" else "success"
        return ToolMessage(result.text, tool_call_id=self._id, name=self.call.tool, status=status)

    def _outcome(self) -> Flow[ToolResult]:
        """LangGraph gives out answers by counting, so each earlier pause is gone through again."""
        call, edited = self.call, None
        result, answered = (yield from call.make()), 0
        pauses = _pauses(call)
        while answered < len(pauses):
            pause, request = pauses[answered], result.request
            waits = request and request.id == pause.request
            try:
                given = interrupt(self._shown(result if waits else None), response_schema=_RESUME)
            except GraphInterrupt:
                # Otherwise someone has decided it elsewhere, and no answer is needed.
                if waits:
                    raise
            else:
                decision = _decision(given)
                edited = decision.edited or edited
                result = yield from call.decide(pause, decision._replace(edited=edited))
                pauses = _pauses(call)
            answered += 1
        return result

    def _shown(self, result: ToolResult | None) -> dict[str, Any]:
        shown = {"type": "tool_approval", "tool_call_id": self._id, "name": self.call.tool}
        if not (result and result.request):
            return shown
        return shown | self.call.shown(result.request) | {"description": result.text}


def _pauses(call: ToolCall) -> list[Pause]:
    return [pause for pause in call.pauses() if pause.turn == call.turn]


def _decision(given: Any) -> Decision:
    if isinstance(given, bool):
        return Decision(given)
    edit = given.get("edited_action")
    edited = (edit["name"], edit["args"]) if edit else None
    return Decision(given["type"] != "reject", given.get("by"), given.get("message"), edited)


def _turn_of(state: Any, call_id: str) -> tuple[AIMessage | None, set[str]]:
    """The model's message with this call, and the ids of its calls that have their results."""
    messages = state
    if not isinstance(state, list):
        is_dict = isinstance(state, Mapping)
        messages = state.get("messages", []) if is_dict else getattr(state, "messages", [])
    answered = set()
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            has_it = any((each["id"] or "") == call_id for each in message.tool_calls)
            return (message if has_it else None), answered
    return None, answered
