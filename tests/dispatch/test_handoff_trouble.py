"""Celery's own tracer runs each message here, with no worker, on a real Redis."""

import base64
import json
from contextlib import contextmanager
from typing import Annotated

import pytest
from celery.app import trace
from cryptography.fernet import Fernet
from pydantic import AfterValidator, SecretStr

from sagas import Ctx, Plan
from sagas.engine import handoff
from sagas.engine.heartbeat import Heartbeat
from sagas.store.redis import client as store_client
from sagas.transport.handoff import STATE_HEADER
from sagas.transport.publish import Publisher
from tests.dispatch.line import Line


@pytest.fixture
def line(server, monkeypatch):
    # So that the time a test takes is not what ends a chain of hand-offs.
    monkeypatch.setattr(handoff, "FRESH_SECONDS", 600)
    monkeypatch.setattr(handoff, "LONGEST_SECONDS", 600)
    made = Line(server.url)
    made.redis.flushall()
    made.events = []

    def show(_, kind, worker, fields):
        made.events.append((kind, fields))

    monkeypatch.setattr(Publisher, "send_event", show)
    return made


def serve_one(line):
    envelope = json.loads(line.redis.rpop("celery"))
    headers, body = envelope["headers"], json.loads(base64.b64decode(envelope["body"]))
    request = headers | {"hostname": "here", STATE_HEADER: [True, []]}
    task = line.app.tasks[headers["task"]]
    trace.trace_task(task, headers["id"], body[0], {}, request, app=line.app)


def before(line, name, act):
    line.app.tasks[f"sagas.{name}"].__class__.before_start = staticmethod(act)


def raising(error):
    def act(*_):
        raise error

    return act


def outcomes(run):
    return [(e.step_id, e.data["outcome"]) for e in run.journal() if "outcome" in e.data]


def test_a_claim_that_no_replica_confirms_makes_no_call(line, monkeypatch):
    monkeypatch.setattr(store_client, "_REPLICA_WAIT_MS", 1)
    run, note = line.plain.start({}), line._note

    def lose_the_replica(*args):
        line.shop._store.min_replicas = 1
        note(*args)

    line._note = lose_the_replica
    serve_one(line)
    assert (line.ledger(run), outcomes(run)) == (["a"], [("a", "landed"), ("b", "unavailable")])
    assert (run.report().unknown, run.verify()) == ([], [])


def test_an_interrupt_just_after_a_report_gives_the_next_claim_back(line, monkeypatch):
    @contextmanager
    def interrupted(*_):
        yield
        raise SystemExit

    monkeypatch.setattr(Heartbeat, "holding", interrupted)
    run = line.plain.start({})
    with pytest.raises(SystemExit):
        serve_one(line)
    assert (line.ledger(run), outcomes(run)) == (["a"], [("a", "landed"), ("b", "unavailable")])


def test_a_task_that_does_not_start_gives_its_claim_back(line):
    before(line, "b", raising(RuntimeError("no database")))
    run = line.plain.start({})
    serve_one(line)
    assert (line.ledger(run), outcomes(run)) == (["a"], [("a", "landed"), ("b", "unavailable")])
    assert line.events[-1][0] == "task-failed"


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
def test_an_exit_before_a_task_starts_leaves_no_doubt(line, error):
    before(line, "b", raising(error()))
    run = line.plain.start({})
    with pytest.raises(error):
        serve_one(line)
    assert (line.ledger(run), outcomes(run)) == (["a"], [("a", "landed"), ("b", "unavailable")])


def then(line, step, **args):
    def saga(plan: Plan, job: dict[str, str]) -> None:
        plan.do(line.a, job=job, after="")
        plan.do(step, **args)

    return line.shop.saga("then")(saga).start({})


def test_a_later_call_that_exits_shows_as_failed(line):
    @line.shop.readonly("leave")
    def leave(ctx: Ctx) -> None:
        raise SystemExit("a value of the run")

    run = then(line, leave)
    with pytest.raises(SystemExit):
        serve_one(line)
    assert outcomes(run) == [("a", "landed"), ("leave", "unknown")]
    assert [kind for kind, _ in line.events] == ["task-received", "task-started", "task-failed"]
    assert "a value of the run" not in repr(line.events)


class Stop(BaseException):
    pass


@pytest.mark.parametrize("error", [SystemExit, Stop])
def test_the_next_steps_validator_cannot_cost_a_call_its_report(line, error):
    armed = []

    def check(value):
        if armed:
            raise error
        return value

    @line.shop.readonly("checked")
    def checked(ctx: Ctx, amount: Annotated[int, AfterValidator(check)]) -> None:
        pass

    run = then(line, checked, amount=1)
    armed.append(True)
    with pytest.raises(error):
        serve_one(line)
    assert [step.state for step in run.report().steps] == ["landed", "queued"]
    assert line.redis.llen("celery") == 1


@pytest.mark.parametrize("unlimited", ["sagas.a", "sagas.b", "*"])
def test_a_task_whose_time_limit_the_app_has_lifted_takes_a_message(server, line, unlimited):
    line = Line(server.url, conf={"task_annotations": {unlimited: {"time_limit": None}}})
    run = line.plain.start({})
    serve_one(line)
    assert [step.state for step in run.report().steps] == ["landed", "queued", "pending"]


def test_secrets_cross_a_hand_off_in_a_loop_too_large_to_load_whole(server, line):
    line, given = Line(server.url, secret_keys=[Fernet.generate_key().decode()]), []

    @line.shop.readonly("mint")
    def mint(ctx: Ctx, name: str) -> SecretStr:
        return SecretStr(f"hush-{name[:2]}")

    @line.shop.readonly("spend")
    def spend(ctx: Ctx, token: SecretStr) -> None:
        given.append(token.get_secret_value())

    @line.shop.saga("tokens")
    def tokens(plan: Plan, names: list[str]) -> None:
        minted = plan.map(names, lambda name: plan.do(mint, name=name), concurrency=3)
        plan.map(minted, lambda token: plan.do(spend, token=token))

    run, messages = tokens.start([f"{number:02}" * 2_000 for number in range(20)]), 0
    while line.redis.llen("celery"):
        serve_one(line)
        messages += 1
    assert (run.report().status, run.verify()) == ("completed", [])
    assert (given, messages) == ([f"hush-{number:02}" for number in range(20)], 3)
    assert "hush" not in repr(line.redis.hgetall(line.shop._store.keys.run(run.id)))
