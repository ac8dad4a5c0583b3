import base64
import json

import pytest
from celery import Celery, signals
from kombu import Exchange, Queue

from sagas.core.messages import decode_message
from sagas.engine.ports import SendReceipt
from sagas.transport.publish import Publisher
from tests.dispatch.line import Line


@pytest.fixture
def published(server, monkeypatch):
    """Each message that went by the publish path. No worker runs."""
    sent, send = [], Publisher.send
    monkeypatch.setattr(Publisher, "send", lambda *args: sent.append(args[1]) or send(*args))
    Line(server.url).redis.flushall()
    return sent


def take(line, destination):
    envelope = json.loads(line.redis.rpop(destination))
    return envelope | {"body": json.loads(base64.b64decode(envelope["body"]))}


@pytest.mark.parametrize(
    ("conf", "destination"),
    [
        ({}, "celery"),
        ({"task_default_queue": "mine"}, "mine"),
        ({"task_routes": {"sagas.*": {"queue": "routed"}}}, "routed"),
        ({"task_default_delivery_mode": "transient"}, "celery"),
        ({"broker_transport_options": {"global_keyprefix": "app:"}}, "app:celery"),
    ],
)
def test_the_commit_pushes_what_kombu_would_have(server, published, conf, destination):
    line = Line(server.url, conf=conf)
    for key in ("the pattern", 'Zoë\'s "key" \\ 😀'):
        run = line.plain.start({}, key=key)
        ours = take(line, destination)
    assert published == []
    _, text, *receipt = ours["body"][0]
    assert decode_message(text).run_id == run.id
    line.shop._publisher.send(decode_message(text), SendReceipt(*receipt))
    kombus = take(line, destination)
    for envelope in (ours, kombus):
        assert envelope["headers"].pop("id") == envelope["properties"].pop("correlation_id")
        assert envelope["properties"].pop("delivery_tag")
    assert ours == kombus


def test_every_message_has_its_own_id_and_tag(server, published):
    line = Line(server.url)
    line.plain.start_many({str(number): {} for number in range(3)})
    taken = [take(line, "celery") for _ in range(3)]
    assert len({each["headers"]["id"] for each in taken}) == 3
    assert len({each["properties"]["delivery_tag"] for each in taken}) == 3


@pytest.mark.parametrize(
    "conf",
    [
        {"task_serializer": "yaml"},
        {"task_compression": "gzip"},
        {"task_default_priority": 5},
        {"task_send_sent_event": True},
        {"task_protocol": 1},
        {"task_routes": [lambda *args, **kwargs: {"queue": "chosen"}]},
        {"task_routes": {"sagas.a": {"queue": "celery", "priority": 9}}},
        {"task_queues": [Queue("celery", Exchange("events", "topic"), "celery")]},
        {"task_queues": [Queue("celery", expires=60)]},
    ],
)
def test_a_message_that_is_not_plain_is_published(server, published, conf):
    run = Line(server.url, conf=conf).plain.start({})
    assert [mail.run_id for mail in published] == [run.id]


def test_a_receiver_of_the_publish_signals_sees_every_message(server, published):
    def stamp(headers, **_):
        headers["tenant"] = "north"

    line = Line(server.url)
    line.plain.start({})
    signals.before_task_publish.connect(stamp)
    try:
        line.plain.start({})
    finally:
        signals.before_task_publish.disconnect(stamp)
    assert [take(line, "celery")["headers"].get("tenant") for _ in "12"] == [None, "north"]


def test_an_app_with_its_own_send_task_is_used(server, published, monkeypatch):
    line, seen = Line(server.url), []
    line.app.send_task = lambda *args, **kw: seen.append(Celery.send_task(line.app, *args, **kw))
    line.plain.start({})
    assert (len(seen), line.redis.llen("celery")) == (1, 1)


def test_a_store_in_another_database_is_no_broker(server, published):
    line = Line(server.url, store=server.url.removesuffix("/0") + "/1")
    line.plain.start({})
    assert (len(published), line.redis.llen("celery")) == (1, 1)


def test_a_push_that_fails_leaves_the_run_whole_and_its_message_owed(server, published):
    line = Line(server.url)
    line.redis.set("celery", "not a list")
    run = line.plain.start({})
    assert (run.verify(), list(line.shop._store.waiting_queues())) == ([], ["celery"])


def test_a_commit_that_is_sent_twice_pushes_once(server, published, monkeypatch):
    line = Line(server.url)
    commit = line.shop._store.commit
    monkeypatch.setattr(line.shop._store, "commit", lambda made: commit(made) and commit(made))
    line.plain.start({})
    assert line.redis.llen("celery") == 1
