"""A guard's sessions on a real store, with a list in place of the server."""

from concurrent.futures import Future

import pytest

from sagas.core.decide import session
from sagas.core.enums import Kind
from sagas.guard import registry
from sagas.guard.calls import ToolCall, perform
from sagas.guard.registry import GuardRegistry, Liveness
from sagas.guard.rules import Rules
from sagas.guard.sessions import ClientSessions
from sagas.guard.settings import GuardSettings, ServerAddress, plain_name
from sagas.guard.steps import ToolInfo
from sagas.guard.waiting import WaitingCalls
from sagas.guard.worker import SessionWorker
from sagas.mcp.declarations import Classification

ADDRESS = ServerAddress(command=("serve", "postgres://ada:secret@db"), folder="/srv")


def test_work_goes_on_in_a_new_session_when_one_is_full(post, monkeypatch):
    monkeypatch.setattr(session, "MAX_STEPS", 2)
    timeouts = dict.fromkeys(("approval_timeout", "call_timeout", "start_timeout"), 60)
    settings = GuardSettings(
        address=ADDRESS,
        rules=Rules("log"),
        saga=False,
        declared={},
        trusted=True,
        invocation="",
        **timeouts,
    )
    worker = SessionWorker(post.store._backend().engine, None, "guard-1", WaitingCalls(60))
    sessions, sent = ClientSessions(worker, None, settings), []

    def send(tool, arguments, seconds):
        sent.append(arguments["n"])
        return {}

    info = ToolInfo(Classification(Kind.IRREVERSIBLE, "block", ""))
    for n in range(3):
        call = ToolCall(tool="a", arguments={"n": n}, info=info, send=send, ask=Future, client="")
        assert perform(sessions, call).kind == "replied"
    assert sent == [0, 1, 2]
    reports = [run.report() for run in post.runs()]
    assert [(r.status, r.standing) for r in reports] == [
        ("completed", ["a", "a#2"]),
        ("open", ["a"]),
    ]
    assert "secret" not in post.sagas("history", reports[0].run_id, "--json")


def test_a_guard_whose_heartbeat_is_old_has_a_chance_to_renew_it(post, monkeypatch):
    sleeper, watcher = (GuardRegistry(post.store._backend().engine, ADDRESS.saga) for _ in range(2))
    sleeper.join()
    monkeypatch.setattr(registry, "_STALE_AFTER_MS", -1)
    assert watcher.liveness(sleeper.me) is Liveness.RUNNING
    monkeypatch.setattr(registry, "HEARTBEAT_SECONDS", -1)
    assert watcher.liveness(sleeper.me) is Liveness.SILENT


@pytest.mark.parametrize(("name", "same"), [(None, False), ("crm", True)])
def test_a_command_in_another_folder_is_another_server_unless_it_is_named(name, same):
    here, there = (
        ServerAddress(command=("serve",), folder=each, name=name) for each in ("/a", "/b")
    )
    assert (here.saga == there.saga) == same


def test_tool_names_that_differ_keep_different_step_names():
    tools = ["a b", "a/b", "a_b", "a#2", "", "@x", "-x", "x[0]", "y" * 200, "y" * 201]
    assert len({plain_name(tool) for tool in tools}) == len(tools)
