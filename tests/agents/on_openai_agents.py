import asyncio

from agents import Agent, Runner, RunState, SQLiteSession, function_tool, set_trace_processors
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from tests.agents.scripted import Reply, Script, weather

set_trace_processors([])


def model_of(script):
    def respond(call):
        outputs = [item for item in call.input if item.get("type") == "function_call_output"]
        turn = script.next_turn({item["call_id"]: item["output"] for item in outputs})
        calls = [function_call(name, args, call_id=id) for id, name, args in turn]
        return calls or [assistant_message("done")]

    return ScriptedModel([ModelStep.respond(respond)] * (len(script.turns) + 1))


class Scripted:
    def __init__(self, kit, folder, conversation, *, streamed=False):
        self.conversation, self.streamed = conversation, streamed
        self.tools = [*kit.openai_agents(), function_tool(weather)]
        self.context = {"conversation_id": conversation} if conversation else None
        self.history, self.saved = (folder / f"{conversation}.{end}" for end in ("sqlite", "json"))

    def say(self, *turns):
        return asyncio.run(self.run(turns))

    def resume(self, decisions, *turns, always=False):
        return asyncio.run(self.run(turns, decisions, always))

    def agent(self, model):
        return Agent("support", model=model, tools=self.tools)

    async def run(self, turns, decisions=None, always=False):
        script = Script(turns)
        agent = self.agent(model_of(script))
        given, options = "Help me.", {"context": self.context}
        if decisions is not None:
            given, options = await RunState.from_string(agent, self.saved.read_text()), {}
            for pause in given.get_interruptions():
                if (decision := decisions.get(pause.call_id)) is True:
                    given.approve(pause, always_approve=always)
                elif decision:
                    given.reject(pause, always_reject=always, rejection_message=decision)
        session = options["session"] = SQLiteSession("chat", self.history)
        try:
            if self.streamed:
                result = Runner.run_streamed(agent, given, **options)
                async for _ in result.stream_events():
                    pass
            else:
                result = await Runner.run(agent, given, **options)
        finally:
            session.close()
        if result.interruptions:
            self.saved.write_text(result.to_state().to_string())
        return Reply(script.told, [pause.call_id for pause in result.interruptions])
