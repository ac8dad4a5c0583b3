"""Each framework's real agent, with a scripted model, on a real worker."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sagas import InvalidInput
from tests.agents.scripted import FRAMEWORKS, agent_of
from tests.agents.support import KETTLE, LARGE, MUG, OTHER, WRITE


@pytest.fixture(params=FRAMEWORKS)
def chat(request, chat_on):
    return chat_on(request.param)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def either_chat(request, chat, chat_on):
    """LangChain's whole run is synchronous, and its streamed one is async."""
    return chat_on(chat.framework, streamed=request.param)


def test_parallel_calls_wait_for_no_approval_and_another_process_resumes(chat):
    turn = [("a", *KETTLE), ("b", *LARGE), ("c", "weather", {"city": "Oslo"}), ("d", *MUG)]
    assert chat.say(turn).paused == ["b"]
    assert chat.ledger == ["reserve kettle", "reserve mug"]
    assert [request.args for request in chat.requests] == [LARGE[1]]

    told, paused = chat.elsewhere("resume", {"b": True})
    assert chat.ledger == ["reserve kettle", "reserve mug", "refund 4471 90"]
    assert (paused, chat.requests, told["c"]) == ([], [], "sunny in Oslo")
    assert "held-kettle" in told["a"] and "refunded-90" in told["b"] and "held-mug" in told["d"]
    assert chat.run.verify() == []


def test_a_denial_in_the_framework_reaches_the_engine(either_chat):
    chat = either_chat
    assert chat.say([("a", *LARGE), ("b", *MUG)]).paused == ["a"]
    told, paused = chat.resume({"a": "not our fault"})
    assert (paused, chat.requests, chat.ledger) == ([], [], ["reserve mug"])
    assert [kind for kind, _ in chat.decisions] == ["denied"]
    assert "not our fault" in told["a"] and "not our fault" in repr(list(chat.run.journal()))


def test_two_pauses_in_one_turn_each_get_their_own_decision(either_chat):
    chat = either_chat
    assert chat.say([("a", *LARGE), ("b", *OTHER)]).paused == ["a", "b"]
    told, paused = chat.resume({"a": "no", "b": True})
    assert (paused, chat.requests, chat.ledger) == ([], [], ["refund 4472 60"])
    assert "refunded-60" in told["b"] and "refunded" not in told["a"]


def test_a_denial_on_the_command_line_wins_over_a_later_approval(chat):
    chat.say([("a", *LARGE)])
    command = [Path(sys.executable).with_name("sagas"), "deny", chat.run.id, chat.requests[0].id]
    command += ["--by", "grace", "--reason", "a known fraud"]
    subprocess.run(command, env=chat.desk.env | {"SAGAS_STORE": chat.desk.url}, check=True)
    told, paused = chat.resume({"a": True})
    assert (paused, chat.ledger, chat.decisions) == ([], [], [("denied", "grace")])
    assert "a known fraud" in told["a"]


@pytest.mark.parametrize("later", [True, "too late"])
def test_the_model_is_told_of_an_approval_that_came_first(either_chat, later):
    chat = either_chat
    chat.say([("a", *LARGE)])
    chat.run.approve(chat.requests[0].id, by="grace")
    told, paused = chat.resume({"a": later})
    assert (paused, chat.ledger) == ([], ["refund 4471 90"])
    assert chat.decisions == [("approved", "grace")]
    assert "refunded-90" in told["a"]


def test_an_agent_that_is_killed_mid_refund_and_run_again_refunds_once(chat):
    refund = ("payment_refund", {"order_id": "slow", "amount": 20})
    chat.spawn("say", [("first", *refund)])
    chat.until("the refund to begin", lambda: chat.ledger)
    chat.desk.processes.kill(chat.id)

    def again(told):
        chat.file("go").touch()
        return [("second", *refund)]

    told, paused = chat.say(again)
    assert (paused, chat.ledger) == ([], ["refund slow 20"])
    assert "repeats" in told["second"] and "refunded-20" in told["second"]


def test_a_refund_whose_worker_was_killed_is_unknown_and_is_not_made_again(chat):
    refund = ("payment_refund", {"order_id": "fatal", "amount": 20})
    assert "unknown" in chat.say([("first", *refund)]).told["first"].lower()
    assert "unknown" in chat.say([("second", *refund)]).told["second"].lower()
    assert chat.ledger == ["refund fatal 20"]


def lose_the_history(chat):
    for ending in ("json", "sqlite"):
        chat.file(ending).unlink(missing_ok=True)


@pytest.mark.parametrize(("decision", "ledger"), [(True, ["refund 4471 90"]), ("no", [])])
def test_an_agent_that_lost_its_pause_is_paused_for_the_same_request(chat, decision, ledger):
    chat.say([("first", *LARGE)])
    (request,) = chat.requests
    lose_the_history(chat)
    assert chat.say([("second", *LARGE)]).paused == ["second"]
    assert [each.id for each in chat.requests] == [request.id]
    assert chat.resume({"second": decision}).paused == []
    assert (chat.requests, chat.ledger) == ([], ledger)


def test_a_denial_also_wins_over_the_approval_of_a_re_run(chat):
    chat.say([("first", *LARGE)])
    lose_the_history(chat)
    chat.say([("second", *LARGE)])
    chat.run.deny(chat.requests[0].id, reason="a known fraud")
    told, paused = chat.resume({"second": True})
    assert (paused, chat.requests, chat.ledger) == ([], [], [])
    assert "a known fraud" in told["second"]


def pause_and_ask_again_with_another_diff(chat):
    chat.file("note").write_text("old")
    chat.say([("a", *WRITE)])
    chat.file("note").write_text("someone else's")
    chat.run.approve(chat.requests[0].id)
    chat.until("a new request", lambda: chat.requests)


def test_a_denial_covers_a_newer_request(chat):
    pause_and_ask_again_with_another_diff(chat)
    assert chat.resume({"a": "no"}).paused == []
    assert (chat.requests, chat.ledger) == ([], [])


def test_an_approval_does_not_cover_a_diff_that_the_framework_never_showed(chat):
    pause_and_ask_again_with_another_diff(chat)
    # That SDK pauses a call only once, so there the model has to send it again.
    again = [[("b", *WRITE)]] if chat.framework == "openai_agents" else []
    _, paused = chat.resume({"a": True}, *again)
    assert (len(paused), chat.ledger) == (1, [])
    assert [request.diff for request in chat.requests] == ["-someone else's\n+new"]
    assert chat.resume({paused[0]: True}).paused == []
    assert chat.ledger == ["write new"]


def test_an_approval_that_is_given_again_after_a_crash_covers_no_newer_diff(chat):
    chat.file("note").write_text("old")
    chat.say([("a", *WRITE)])
    chat.file("note").write_text("someone else's")
    saved = {
        path: path.read_bytes() for path in map(chat.file, ("json", "sqlite")) if path.exists()
    }
    for _ in "12":
        chat.resume({"a": True})
        # The agent dies before it has saved anything more.
        for path, content in saved.items():
            path.write_bytes(content)
    assert chat.ledger == []
    assert [request.diff for request in chat.requests] == ["-someone else's\n+new"]


def test_cancel_the_mug_and_keep_the_kettle(chat):
    def cancel_the_mug(told):
        (line,) = (line for line in told["c"].splitlines() if "mug" in line)
        return [("d", "sagas_undo", {"steps": [re.search(r"stock\.reserve-\w+", line)[0]]})]

    chat.say([("a", *MUG), ("b", *KETTLE)])
    chat.say([("c", "sagas_changes", {})], cancel_the_mug)
    assert chat.ledger == ["reserve mug", "reserve kettle", "release mug"]
    assert len(chat.run.report().standing) == 1


def test_a_turns_calls_are_recorded_in_the_models_order(either_chat):
    skus = [f"cup-{number}" for number in (7, 3, 9, 1, 8, 2, 6, 0, 5, 4)]
    turn = [(f"functions.stock_reserve:{sku}", "stock_reserve", {"sku": sku}) for sku in skus]
    told, _ = either_chat.say([*turn[:5], ("count", "stock_count", {}), *turn[5:]])
    assert either_chat.ledger == [f"reserve {sku}" for sku in skus]
    assert "5 effects" in told["count"]


def test_any_spelling_of_a_call_id_works(chat):
    ids = ["a b", "A b", "a_b", "#", "呼び出し/😀", "x" * 500, "x" * 501]
    told, _ = chat.say([(id, "stock_reserve", {"sku": f"s{n}"}) for n, id in enumerate(ids)])
    assert chat.ledger == [f"reserve s{n}" for n in range(len(ids))]
    assert all(f"held-s{n}" in told[id] for n, id in enumerate(ids))


def test_a_provider_may_use_one_id_in_every_turn(chat):
    count = [("call_0", "stock_count", {})]
    assert "0 effects" in chat.say(count).told["call_0"]
    assert chat.say([("call_0", *LARGE)]).paused == ["call_0"]
    chat.resume({"call_0": "not yet"})
    assert chat.say([("call_0", *LARGE)]).paused == ["call_0"]
    chat.resume({"call_0": True})
    assert "1 effects" in chat.say(count).told["call_0"]
    assert chat.ledger == ["refund 4471 90"]


@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain"])
def test_a_provider_may_use_one_id_in_every_turn_of_one_run(chat_on, framework):
    chat = chat_on(framework)

    def undo(told):
        return [("call_0", "sagas_undo", {"steps": chat.run.report().standing})]

    chat.say([("call_0", *MUG)], undo, [("call_0", *MUG)])
    assert chat.ledger == ["reserve mug", "release mug", "reserve mug"]


def test_a_refusal_and_bad_arguments_are_text_and_the_run_goes_on(chat):
    turn = [("a", "stock_reserve", {"sku": "unicorn"}), ("b", "stock_reserve", {"qty": 1})]
    told, _ = chat.say([*turn, ("c", *MUG)])
    assert "out of stock" in told["a"] and "qty" in told["b"]
    assert chat.ledger == ["reserve mug"]


def test_an_imported_mcp_tool_is_called_and_undone(chat):
    def effects():
        lines = (chat.desk.folder / "directory.jsonl").read_text().splitlines()
        return [json.loads(line)["tool"] for line in lines]

    told, _ = chat.say([("a", "crm_create_user", {"name": chat.id})])
    assert "u-" in told["a"] and effects()[-1] == "create_user"
    chat.say([("b", "sagas_undo", {"steps": chat.run.report().standing})])
    assert effects()[-2:] == ["create_user", "delete_user"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_conversation_with_no_id_is_an_error(desk, framework):
    before = len(list(desk.shop.runs()))
    with pytest.raises(InvalidInput, match=r"conversation_id|thread_id"):
        agent_of(framework, desk.kit, desk.folder, None).say([("a", *MUG)])
    assert len(list(desk.shop.runs())) == before


@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain"])
def test_an_edited_approval_makes_only_the_edited_call(chat_on, framework):
    chat = chat_on(framework)
    chat.say([("a", *LARGE)])
    told, paused = chat.resume({"a": {"order_id": "4471", "amount": 70}})
    assert (paused, chat.requests, chat.ledger) == ([], [], ["refund 4471 70"])
    assert "refunded-70" in told["a"]


@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain"])
@pytest.mark.parametrize(("first", "ledger"), [("approve", ["refund 4471 90"]), ("deny", [])])
def test_an_edit_comes_too_late_after_another_decision(chat_on, framework, first, ledger):
    chat = chat_on(framework)
    chat.say([("a", *LARGE)])
    getattr(chat.run, first)(chat.requests[0].id)
    told, paused = chat.resume({"a": {"order_id": "4471", "amount": 70}})
    assert (paused, chat.requests, chat.ledger) == ([], [], ledger)
    assert ("refunded-90" if ledger else "denied") in told["a"]


@pytest.mark.parametrize(("decision", "undone"), [(True, ["release mug"]), ("it has left", [])])
def test_an_undo_through_a_wall_pauses_for_approval(chat, decision, undone):
    chat.say([("a", *MUG), ("b", "order_ship", {})])
    undo = {"steps": chat.run.report().standing[:1]}
    assert chat.say([("c", "sagas_undo", undo)]).paused == ["c"]
    assert chat.ledger == ["reserve mug", "ship"]
    told, paused = chat.resume({"c": decision})
    assert (paused, chat.requests, chat.ledger[2:]) == ([], [], undone)
    assert ("undone" if undone else decision) in told["c"]


def test_a_steps_arguments_may_have_names_that_a_framework_uses(either_chat):
    either_chat.say([("a", "order_ship", {"config": "x", "runtime": "y", "self": "z"})])
    assert either_chat.ledger == ["ship xyz"]


@pytest.mark.parametrize(
    ("method", "package", "extra"),
    [
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("langchain", "langgraph", "langchain"),
        ("openai_agents", "agents", "openai-agents"),
    ],
)
def test_a_missing_extra_is_named(desk, monkeypatch, method, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=re.escape(f"celery-sagas[{extra}]")):
        getattr(desk.kit, method)()
