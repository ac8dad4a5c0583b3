"""What only one framework has. Each test imports its own, so that collecting them stays quick."""

import asyncio
import json
import re
import threading
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from sagas import InvalidInput
from tests.agents.scripted import Script
from tests.agents.support import KETTLE, LARGE, MUG, OTHER, WRITE


def assert_shows_the_request(shown, chat):
    (request,) = chat.requests
    assert json.loads(json.dumps(shown)) == shown
    assert (shown["run_id"], shown["request_id"]) == (chat.run.id, request.id)
    assert (shown["args"], shown["diff"]) == ({"text": "new"}, "-old\n+new")


class TestPydanticAI:
    @pytest.fixture
    def chat(self, chat_on):
        return chat_on("pydantic_ai")

    def test_a_pause_shows_the_request_and_the_journal_names_who_answered(self, chat):
        chat.file("note").write_text("old")
        chat.say([("a", *WRITE)])
        assert_shows_the_request(chat.agent.output.metadata["a"], chat)
        chat.resume({"a": True}, [("b", *LARGE)])
        chat.resume({"b": "no"})
        assert chat.decisions == [("approved", "ada"), ("denied", "ada")]

    @pytest.mark.parametrize(
        ("given", "paused"), [({"a": False, "b": True}, []), ({"a": False}, ["b"])]
    )
    def test_a_handler_decides_without_ending_the_run(self, chat, given, paused):
        from pydantic_ai.capabilities import HandleDeferredToolCalls

        handler = HandleDeferredToolCalls(lambda ctx, asked: asked.build_results(approvals=given))
        turn = [("a", *LARGE), ("b", *OTHER)]
        assert chat.agent.run([turn], [handler], user_prompt="Help me.").paused == paused
        assert [request.args for request in chat.requests] == [OTHER[1]] * len(paused)
        assert chat.ledger == ([] if paused else ["refund 4472 60"])

    @pytest.mark.parametrize("proof", ["history", "metadata"])
    def test_a_second_pause_is_approved_only_by_one_who_has_seen_it(self, chat, proof):
        from pydantic_ai import Agent, DeferredToolRequests

        from tests.agents.on_pydantic_ai import model_of

        options = {"capabilities": [chat.desk.kit.pydantic_ai()]}
        model = model_of(Script([[("a", *WRITE)]]))
        agent = Agent(model, output_type=[str, DeferredToolRequests], **options)

        async def approve(history, asked, **more):
            answers = asked.build_results(approve_all=True, **more)
            return await agent.run(message_history=history, deferred_tool_results=answers)

        async def converse():
            chat.file("note").write_text("old")
            first = await agent.run("Help me.", conversation_id=chat.id)
            history = first.all_messages()
            chat.file("note").write_text("someone else's")
            for _ in "12":
                second = await approve(history, first.output)
                assert chat.ledger == []
            if proof == "history":
                return await approve(second.all_messages(), second.output)
            return await approve(history, second.output, metadata=second.output.metadata)

        assert (asyncio.run(converse()).output, chat.ledger) == ("done", ["write new"])

    def test_an_edit_that_paused_again_is_approved_by_giving_it_again(self, chat):
        chat.file("note").write_text("old")
        chat.say([("a", "note_write", {"text": "first"})])
        assert [chat.resume({"a": {"text": "new"}}).paused for _ in "12"] == [["a"], []]
        assert chat.ledger == ["write new"]

    def test_a_history_that_lost_its_times_still_resumes(self, chat):
        chat.say([("a", *LARGE), ("b", *OTHER)])
        chat.run.deny(chat.requests[0].id)
        saved = chat.file("json")
        saved.write_text(re.sub(r'"timestamp":"\d{4}', '"timestamp":"2000', saved.read_text()))
        assert chat.resume({"a": True, "b": True}).paused == []
        assert (chat.requests, chat.ledger) == ([], ["refund 4472 60"])

    def test_prefixed_tools_given_to_one_run_are_denied_node_by_node(self, chat):
        from pydantic_ai import Agent, DeferredToolRequests

        from tests.agents.on_pydantic_ai import model_of

        script = Script([[("a", f"shop_{LARGE[0]}", LARGE[1])]])
        agent = Agent(model_of(script), output_type=[str, DeferredToolRequests])
        tools = [chat.desk.kit.pydantic_ai().prefix_tools("shop")]

        async def converse():
            with pytest.raises(InvalidInput, match="conversation_id"):
                await agent.run("Help me.", capabilities=tools, conversation_id="new")
            first = await agent.run("Help me.", capabilities=tools, conversation_id=chat.id)
            denial = first.output.build_results(approvals={"a": False})
            resumed = {"message_history": first.all_messages(), "deferred_tool_results": denial}
            async with agent.iter(capabilities=tools, **resumed) as nodes:
                async for _ in nodes:
                    pass

        asyncio.run(converse())
        assert ([kind for kind, _ in chat.decisions], chat.ledger) == (["denied"], [])

    def test_a_call_that_was_edited_to_another_diff_is_asked_about_again(self, chat):
        chat.file("note").write_text("old")
        chat.say([("a", "note_write", {"text": "first"})])
        assert chat.resume({"a": {"text": "new"}}).paused == ["a"]
        assert_shows_the_request(chat.agent.output.metadata["a"], chat)
        assert chat.resume({"a": "no"}).paused == []
        assert (chat.requests, chat.ledger) == ([], [])


class TestLangChain:
    @pytest.fixture
    def chat(self, chat_on):
        return chat_on("langchain")

    def answer(self, chat, value):
        from langgraph.types import Command

        return chat.agent.run([], Command(resume=value))

    def test_a_pause_shows_the_request_and_takes_only_a_decision(self, chat):
        chat.file("note").write_text("old")
        chat.say([("a", *WRITE)])
        assert_shows_the_request(chat.agent.pauses[0].value, chat)
        for unclear in ("no", 1, {"type": "respond", "message": "done"}):
            with pytest.raises(ValidationError):
                self.answer(chat, unclear)
        assert (len(chat.requests), chat.ledger) == (1, [])
        self.answer(chat, {"type": "approve", "by": "ada"})
        assert (chat.decisions, chat.ledger) == ([("approved", "ada")], ["write new"])

    @pytest.mark.parametrize("yes", [True, False])
    def test_a_plain_yes_or_no_is_a_decision(self, chat, yes):
        chat.say([("a", *LARGE)])
        assert self.answer(chat, yes).paused == []
        assert (chat.requests, chat.ledger) == ([], ["refund 4471 90"] * yes)

    def test_a_decision_made_elsewhere_needs_no_answer(self, chat):
        chat.say([("a", *LARGE)])
        assert chat.agent.run([], None).paused == ["a"]
        chat.run.approve(chat.requests[0].id)
        told, paused = chat.agent.run([], None)
        assert (paused, chat.ledger) == ([], ["refund 4471 90"]) and "refunded-90" in told["a"]

    def test_a_call_that_was_edited_to_another_diff_is_asked_about_again(self, chat):
        chat.file("note").write_text("old")
        chat.say([("a", "note_write", {"text": "first"})])
        assert chat.resume({"a": {"text": "new"}}).paused == ["a"]
        assert_shows_the_request(chat.agent.pauses[0].value, chat)
        assert chat.resume({"a": True}).paused == []
        assert (chat.requests, chat.ledger) == ([], ["write new"])

    def test_in_one_tool_node_no_call_gets_the_answer_to_another(self, chat):
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition

        from tests.agents.on_langchain import Model

        def graph(script, saver):
            model, built = Model(messages=iter([]), script=script), StateGraph(MessagesState)
            built.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
            built.add_node("tools", ToolNode(chat.desk.kit.langchain()))
            built.add_edge(START, "model").add_edge("tools", "model")
            return built.add_conditional_edges("model", tools_condition).compile(saver)

        chat.agent.graph = graph
        turn = [("a", *LARGE), ("b", *KETTLE), ("c", *OTHER), ("d", *MUG)]
        assert chat.say(turn).paused == ["a"]
        assert chat.ledger == ["reserve kettle", "reserve mug"]
        chat.run.deny(chat.requests[0].id)
        assert chat.resume({"a": True}).paused == ["c"]
        assert chat.ledger[2:] == []
        assert chat.resume({"c": True}).paused == []
        assert chat.ledger[2:] == ["refund 4472 60"]

    def test_middleware_may_hold_a_call_back_or_answer_it(self, chat):
        from langchain.agents.middleware import wrap_tool_call
        from langchain_core.messages import ToolMessage

        last_has_begun = threading.Event()

        @wrap_tool_call
        def meddle(request, handler):
            if (id := request.tool_call["id"]) == "b":
                return ToolMessage("not allowed", tool_call_id=id)
            last_has_begun.wait(30) if id == "a" else last_has_begun.set()
            return handler(request)

        chat.agent.middleware = [meddle]
        chat.say([("a", *KETTLE), ("b", "stock_reserve", {"sku": "gun"}), ("c", *MUG)])
        assert chat.ledger == ["reserve kettle", "reserve mug"]

    def test_two_calls_of_a_turn_may_share_an_id(self, chat):
        chat.say([("call_0", *MUG), ("call_0", *KETTLE)])
        assert chat.ledger == ["reserve mug", "reserve kettle"]


class TestOpenAIAgents:
    @pytest.fixture
    def chat(self, chat_on):
        return chat_on("openai_agents")

    @pytest.mark.parametrize(
        ("decision", "ledger"), [(True, ["refund 4471 90", "refund 4472 60"]), ("never", [])]
    )
    def test_a_decision_for_always_covers_later_calls(self, chat, decision, ledger):
        chat.say([("a", *LARGE)])
        assert chat.resume({"a": decision}, [("b", *OTHER)], always=True).paused == []
        assert (chat.requests, chat.ledger) == ([], ledger)

    def test_two_pauses_may_be_answered_one_at_a_time(self, chat):
        chat.say([("earlier", *MUG)])
        chat.say([("a", *LARGE), ("b", *OTHER)])
        assert chat.resume({"a": "a known fraud"}).paused == ["b"]
        assert [request.args for request in chat.requests] == [OTHER[1]]
        told, paused = chat.resume({"b": True})
        assert (paused, chat.requests, chat.ledger[1:]) == ([], [], ["refund 4472 60"])
        assert told["a"].startswith("Refused") and "refunded-60" in told["b"]

    def test_a_rejection_reaches_the_engine_after_a_handoff(self, chat):
        from agents import Agent
        from agents.extensions.handoff_filters import remove_all_tools
        from agents.handoffs import handoff

        def agent(model):
            billing = Agent("billing", model=model, tools=chat.agent.tools)
            passing = handoff(billing, input_filter=remove_all_tools)
            return Agent("front", model=model, handoffs=[passing])

        chat.agent.agent = agent
        chat.say([("a", "transfer_to_billing", {})], [("b", *LARGE), ("c", *OTHER)])
        chat.run.approve(chat.requests[1].id)
        told, _ = chat.resume({"b": "no", "c": "no"})
        assert (chat.requests, chat.ledger) == ([], ["refund 4472 60"])
        assert "refunded-60" in told["c"]

    def test_the_conversations_id_may_be_anywhere_in_the_context(self, chat):
        chat.agent.context = SimpleNamespace(conversation_id=chat.id)
        chat.say([("a", *MUG)])
        chat.agent.context = {"ticket": chat.id}
        chat.agent.tools = chat.desk.kit.openai_agents(conversation=lambda c: c.context["ticket"])
        chat.say([("b", *MUG), ("c", *KETTLE)])
        assert chat.ledger == ["reserve mug", "reserve kettle"]
        with pytest.raises(InvalidInput, match="takes a function"):
            chat.desk.kit.openai_agents(conversation=chat.id)

    def test_a_guardrail_that_would_come_too_late_is_an_error(self, chat):
        from agents import ToolGuardrailFunctionOutput, tool_input_guardrail

        rail = tool_input_guardrail(lambda data: ToolGuardrailFunctionOutput.raise_exception())
        chat.agent.tools[0].tool_input_guardrails = [rail]
        with pytest.raises(InvalidInput, match="stock_reserve can't have tool_input_guardrails"):
            chat.say([("a", *MUG)])
        assert chat.ledger == []

    def test_arguments_that_are_not_json_are_refused_even_if_approved(self, chat):
        assert chat.say([("a", "stock_reserve", '{"sku": "mu')]).paused == ["a"]
        assert "not JSON" in chat.resume({"a": True}).told["a"]
        assert chat.ledger == []
