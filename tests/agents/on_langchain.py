import asyncio
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from tests.agents.scripted import Reply, Script, weather


class Model(GenericFakeChatModel):
    script: Any

    def bind_tools(self, tools, **options):
        assert all(convert_to_openai_tool(tool)["function"]["parameters"] for tool in tools)
        return self

    def _generate(self, messages, *arguments, **options):
        told = {each.tool_call_id: each.text for each in messages if isinstance(each, ToolMessage)}
        calls = [{"id": i, "name": n, "args": a} for i, n, a in self.script.next_turn(told)]
        self.messages = iter([AIMessage("" if calls else "done", tool_calls=calls)])
        return super()._generate(messages, *arguments, **options)


def decision_of(given, name):
    if isinstance(given, dict):
        return {"type": "edit", "edited_action": {"name": name, "args": given}}
    return {"type": "approve"} if given is True else {"type": "reject", "message": given}


class Scripted:
    def __init__(self, kit, folder, conversation, *, streamed=False):
        self.kit, self.streamed, self.middleware = kit, streamed, []
        self.config = {"configurable": {"thread_id": conversation} if conversation else {}}
        self.path = str(folder / f"{conversation}.sqlite") if conversation else None

    def say(self, *turns):
        return self.run(turns, {"messages": ["Help me."]})

    def resume(self, decisions, *turns):
        with SqliteSaver.from_conn_string(self.path) as saver:
            pauses = self.graph(Script([]), saver).get_state(self.config).interrupts
        answers = {
            pause.id: decision_of(decisions[pause.value["tool_call_id"]], pause.value["name"])
            for pause in pauses
            if pause.value["tool_call_id"] in decisions
        }
        return self.run(turns, Command(resume=answers))

    def graph(self, script, saver):
        model, tools = Model(messages=iter([]), script=script), [*self.kit.langchain(), weather]
        return create_agent(model, tools, checkpointer=saver, middleware=self.middleware)

    def run(self, turns, given):
        script = Script(turns)

        async def streamed():
            async with AsyncSqliteSaver.from_conn_string(self.path) as saver:
                updates = self.graph(script, saver).astream(given, self.config)
                return [p async for update in updates for p in update.get("__interrupt__", [])]

        if not self.path:
            pauses = self.graph(script, None).invoke(given).get("__interrupt__", [])
        elif self.streamed:
            pauses = asyncio.run(streamed())
        else:
            with SqliteSaver.from_conn_string(self.path) as saver:
                result = self.graph(script, saver).invoke(given, self.config)
            pauses = result.get("__interrupt__", [])
        self.pauses = pauses
        return Reply(script.told, sorted(pause.value["tool_call_id"] for pause in pauses))
