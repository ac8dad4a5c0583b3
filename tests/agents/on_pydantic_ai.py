import asyncio
import json

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ToolApproved, ToolDenied
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from tests.agents.scripted import Reply, Script, weather


def model_of(script):
    def next_turn(messages):
        parts = [part for message in messages for part in message.parts]
        returns = [part for part in parts if isinstance(part, ToolReturnPart)]
        return script.next_turn({part.tool_call_id: part.content for part in returns})

    def respond(messages, info):
        calls = [ToolCallPart(name, args, id) for id, name, args in next_turn(messages)]
        return ModelResponse(calls or [TextPart("done")])

    async def stream(messages, info):
        calls = [DeltaToolCall(n, json.dumps(a), tool_call_id=i) for i, n, a in next_turn(messages)]
        yield dict(enumerate(calls)) or "done"

    return FunctionModel(respond, stream_function=stream)


def decision_of(given):
    if isinstance(given, dict):
        return ToolApproved(override_args=given)
    return given is True or ToolDenied(given)


class Scripted:
    def __init__(self, kit, folder, conversation, *, streamed=False):
        self.kit, self.conversation, self.streamed = kit, conversation, streamed
        self.history = folder / f"{conversation}.json"

    def say(self, *turns):
        return self.run(turns, user_prompt="Help me.")

    def resume(self, decisions, *turns):
        approvals = {id: decision_of(given) for id, given in decisions.items()}
        results = DeferredToolResults(
            approvals=approvals, answered_by=dict.fromkeys(approvals, "ada")
        )
        return self.run(turns, deferred_tool_results=results)

    def run(self, turns, capabilities=(), **options):
        script = Script(turns)
        agent = Agent(
            model_of(script),
            tools=[weather],
            capabilities=[self.kit.pydantic_ai(), *capabilities],
            output_type=[str, DeferredToolRequests],
        )
        saved = self.history.read_bytes() if self.history.exists() else b"[]"
        options["message_history"] = ModelMessagesTypeAdapter.validate_json(saved)
        options["conversation_id"] = self.conversation

        async def streamed():
            async with agent.run_stream(**options) as result:
                return await result.get_output(), result

        async def whole():
            result = await agent.run(**options)
            return result.output, result

        output, result = asyncio.run(streamed() if self.streamed else whole())
        self.history.write_bytes(result.all_messages_json())
        self.output = output
        paused = [] if output == "done" else [call.tool_call_id for call in output.approvals]
        return Reply(script.told, paused)
