"""What the design takes Redis, its client and Celery to do. An upgrade that differs fails here."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import kombu
import pytest
import redis
from celery import Celery, current_task
from celery.contrib.testing.mocks import TaskMessage
from celery.worker.request import Request, create_request_cls
from kombu.transport import TRANSPORT_ALIASES

from sagas.store.redis.connection import connect
from sagas.store.redis.local import LOOPBACK, LocalRedis
from sagas.transport import channels, compat
from tests.api.processes import eventually
from tests.matrix.link import Link
from tests.matrix.servers import Servers, client, url
from tests.matrix.site import Site, open_site


def await_death(site: Site, cause: str) -> None:
    eventually(lambda: "Unrecoverable error" in site.processes.log("w"))
    last_words = site.processes.log("w").partition("Unrecoverable error")[2]
    assert cause in last_words


def test_a_script_has_no_rollback(server: LocalRedis) -> None:
    admin = client(server.port)
    with pytest.raises(redis.ResponseError):
        admin.eval("#!lua\nredis.call('SET', KEYS[1], 'x'); redis.call('INCR', KEYS[1])", 1, "k")
    assert admin.get("k") == "x"


def test_only_a_shebang_makes_a_full_redis_refuse_a_script_whole(server: LocalRedis) -> None:
    admin, script = client(server.port), "redis.call('DEL', KEYS[1]); redis.call('SET', KEYS[1], 2)"
    admin.set("k", 1)
    admin.config_set("maxmemory", 1)
    with pytest.raises(redis.ResponseError, match="maxmemory"):
        admin.eval(f"#!lua\n{script}", 1, "k")
    assert admin.get("k") == "1"
    admin.eval(script, 1, "k")
    assert admin.get("k") == "2"


def test_a_restart_forgets_scripts(server: LocalRedis) -> None:
    sha = client(server.port).script_load("return 1")
    server.kill()
    server.start()
    with pytest.raises(redis.exceptions.NoScriptError):
        client(server.port).evalsha(sha, 0)


def test_json_does_not_survive_lua(server: LocalRedis) -> None:
    text = "[12345678901234567890]"
    assert client(server.port).eval("return cjson.encode(cjson.decode(ARGV[1]))", 0, text) != text


def test_an_eviction_policy_drops_keys_that_have_no_ttl(server: LocalRedis) -> None:
    admin = client(server.port)
    admin.set("k", 1)
    admin.config_set("maxmemory-policy", "allkeys-lru", "maxmemory", 1)
    assert admin.get("k") is None


def test_the_stock_client_repeats_a_command_whose_reply_was_lost_and_ours_does_not(
    server: LocalRedis,
) -> None:
    with Link(server.port) as link:
        link.lose_reply_to(b"stock")
        with suppress(redis.ConnectionError):
            redis.Redis(LOOPBACK, link.port).incr("stock")
        link.lose_reply_to(b"ours")
        with pytest.raises(redis.ConnectionError):
            connect(url(link.port)).incr("ours")
    # The stock client has done so since redis-py 6.
    assert client(server.port).mget("stock", "ours") == ["2" if redis.VERSION >= (6,) else "1", "1"]


def test_wait_speaks_only_for_its_own_connection(servers: Servers) -> None:
    master = servers.master()
    replica = servers.replica_of(master)
    writer, other = client(master), client(master)
    other.set("early", 1)
    writer.set("early", 2)
    servers.processes.until("the replica to confirm", lambda: writer.wait(1, 100))
    os.kill(servers.processes.pid(str(replica)), signal.SIGSTOP)
    writer.set("late", 1)
    assert writer.wait(1, 200) == 0
    assert other.wait(1, 200) == 1


def test_celery_has_no_transport_for_redis_cluster() -> None:
    assert [name for name in TRANSPORT_ALIASES if "cluster" in name] == []


@pytest.mark.filterwarnings("ignore:Task name .contract.kept. is already registered")
def test_an_unshared_task_stays_in_its_app_and_the_first_of_a_name_wins() -> None:
    first: Any = Celery(set_as_current=False)
    for number in (1, 2):

        @first.task(name="contract.kept", shared=False)
        def kept(number: int = number) -> int:
            return number

    assert first.tasks["contract.kept"].run() == 1
    assert "contract.kept" not in Celery(set_as_current=False).tasks


def test_the_redis_transport_loses_a_message_that_it_popped_and_could_not_note(
    server: LocalRedis,
) -> None:
    admin = client(server.port)
    with Celery(broker=server.url, set_as_current=False).connection() as connection:
        queue = connection.SimpleQueue("q")
        queue.put("hello")
        admin.config_set("maxmemory", 1)
        with pytest.raises(redis.ResponseError):
            queue.get_nowait()
        admin.config_set("maxmemory", 0)
        assert (admin.llen("q"), admin.hlen("unacked")) == (0, 0)


def test_the_redis_transport_delivers_an_unacknowledged_message_again(server: LocalRedis) -> None:
    options = {"visibility_timeout": -1}
    app = Celery(broker=server.url, set_as_current=False)
    with app.connection(transport_options=options) as connection:
        queue = connection.SimpleQueue("q")
        queue.put("hello")
        assert queue.get_nowait().payload == "hello"
        queue.channel.qos.restore_visible(interval=1)
        assert queue.get_nowait().payload == "hello"


def test_since_kombu_5_7_a_stock_worker_dies_when_redis_does(
    server: LocalRedis, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    """When this fails, kombu has been mended, and `transport/channels.py` can go."""
    monkeypatch.setenv("TILL_UNPROTECTED", "1")
    with open_site(tmp_path, server.url) as site:
        site.start_worker()
        site.prefetch_behind_full_slots()
        server.kill()
        if kombu.VERSION >= (5, 7):
            await_death(site, "AttributeError(\"'NoneType' object has no attribute 'hostname'")
        else:
            eventually(lambda: "Trying again in" in site.processes.log("w"))


def test_a_worker_with_no_setting_dies_when_redis_is_full(
    server: LocalRedis, tmp_path: Path
) -> None:
    with open_site(tmp_path, server.url) as site:
        site.sell()
        client(server.port).config_set("maxmemory", 1)
        site.spawn_worker()
        await_death(site, "OutOfMemory")


# One test for each use of a private name, in `transport/compat.py`.


def run_python(script: str) -> str:
    """In a process of its own, for what would change this one for good."""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_current_task_is_the_top_of_the_task_stack() -> None:
    compat.task_stack().push(Mock(label="on top"))
    try:
        assert current_task.label == "on top"
    finally:
        compat.task_stack().pop()


def test_a_lazy_task_resolves_to_the_task_itself() -> None:
    app: Any = Celery(set_as_current=False)

    @app.task(name="contract.lazy", shared=False)
    def lazy() -> None: ...

    task = compat.unproxied(lazy)
    assert task is not lazy and task is app.tasks["contract.lazy"]
    assert compat.unproxied(task) is task


def test_a_request_can_be_acknowledged_after_its_flag_is_set() -> None:
    app: Any = Celery(set_as_current=False)

    @app.task(name="contract.acked", shared=False)
    def task() -> None: ...

    message, ack = TaskMessage(task.name), Mock()
    request = Request(message, on_ack=ack, app=app, task=task, connection_errors=(OSError,))
    request.acknowledged = True
    compat.send_ack(request)
    [(_, errors)] = [call.args for call in ack.call_args_list]
    assert errors == (OSError,)


def test_a_pool_can_tell_which_request_gives_it_a_task() -> None:
    app: Any = Celery(set_as_current=False)

    @app.task(name="contract.given", shared=False)
    def task() -> None: ...

    pool = Mock()
    for kind in (Request, create_request_cls(Request, task, pool, "w", None, app=app)):
        request = kind(TaskMessage(task.name), app=app, task=task)
        request.execute_using_pool(pool)
        assert compat.request_of(pool.apply_async.call_args.kwargs) is request


def test_the_worker_command_keeps_its_app_and_detaches_into_the_command_given() -> None:
    script = """
import os
from celery import Celery
from sagas.transport import compat
os.environ.update(APP="no_such_module", C_FAKEFORK="1")
compat.run_worker_command(Celery(broker="memory://"), ["--detach"], ["-c", "print('again')"])
"""
    assert run_python(script) == "again"


def test_more_messages_are_taken_from_the_list_that_is_next(server: LocalRedis) -> None:
    received: list[str] = []
    with kombu.Connection(server.url, transport_options={"global_keyprefix": "p:"}) as connection:
        channel, queue = connection.default_channel, kombu.Queue("q", no_ack=True)
        kombu.Consumer(
            channel, [queue], callbacks=[lambda body, _: received.append(body)]
        ).consume()
        for body, priority in [("low", 9), ("first", 0), ("a", 3), ("b", 3), ("c", 3)]:
            kombu.Producer(channel).publish(body, routing_key="q", priority=priority)
        connection.drain_events(timeout=60)
        compat.take_more(channel, 2)
    assert received == ["first", "a", "b"]


def test_the_django_fixup_can_be_installed_without_a_worker() -> None:
    script = """
import os, sys, types
sys.modules["contract_settings"] = types.ModuleType("contract_settings")
os.environ["DJANGO_SETTINGS_MODULE"] = "contract_settings"
from celery import Celery, signals
from sagas.transport import compat
app = Celery()
before = bool(signals.task_postrun.receivers)
compat.install_django_fixup(app)
print(before, bool(signals.task_postrun.receivers))
"""
    assert run_python(script) == "False True"


def test_a_pool_process_can_be_replaced_without_failing_its_task() -> None:
    script = """
import os
import billiard
from sagas.transport import compat
def last_task():
    compat.exit_after_result()
    return os.getpid()
pool = billiard.get_context("fork").Pool(1)
pids = [pool.apply_async(work).get(60) for work in (os.getpid, last_task, os.getpid)]
print(pids[0] == pids[1], pids[1] == pids[2])
pool.terminate()
"""
    assert run_python(script) == "True False"


def test_send_task_publishes_to_a_recording_producer() -> None:
    app: Any = Celery(broker="memory://", set_as_current=False)
    recorder = compat.RecordingProducer()
    app.send_task("contract.sent", (1, 2), queue="q", producer=recorder, ignore_result=True)
    assert recorder.body[0] == (1, 2)
    assert recorder.options["routing_key"] == "q"
    assert recorder.options["headers"]["task"] == "contract.sent"


def test_a_redis_channel_can_be_released_with_no_server(server: LocalRedis) -> None:
    connection: Any = kombu.Connection(server.url)
    channel, transport = connection.channel(), connection.transport
    restore_at_exit = channel.qos._on_collect
    assert restore_at_exit.still_active() and channel in transport.channels
    server.kill()
    compat.release_channel(channel)
    assert channel.closed and not restore_at_exit.still_active()
    assert channel not in transport.channels
    assert channel._pool is None
    connection.collect()


def test_a_closed_redis_channel_raises_a_connection_error(server: LocalRedis) -> None:
    app: Any = Celery(broker=server.url, set_as_current=False)
    channels.protect(app)
    with app.connection_for_read() as connection:
        channel = connection.channel()
        assert isinstance(channel, compat.RefusesWhenClosed)
        channel.close()
        with pytest.raises(redis.ConnectionError, match="the channel is closed"):
            channel.queue_declare("q", passive=True)


def test_a_consumer_with_no_event_loop_notices_that_its_link_is_silent(server: LocalRedis) -> None:
    options, received = {"health_check_interval": 1, "socket_timeout": 1}, []
    with Link(server.port) as link:
        app: Any = Celery(
            broker=url(link.port), broker_transport_options=options, set_as_current=False
        )
        channels.protect(app)
        connection, queue = app.connection_for_read(), kombu.Queue("silent", no_ack=True)
        kombu.Consumer(connection, [queue], on_message=received.append).consume()
        with pytest.raises(TimeoutError):
            connection.drain_events(timeout=0.1)
        link.silence()
        link.mend()

        def gave_up_or_was_served() -> bool:
            try:
                connection.drain_events(timeout=0.2)
            except TimeoutError:
                with kombu.Connection(server.url) as direct:
                    direct.Producer().publish("hello", routing_key="silent")
                return False
            except redis.ConnectionError as error:
                # The worker then connects again. A newer kombu does that itself.
                return "has not answered" in str(error)
            return bool(received)

        eventually(gave_up_or_was_served)
        connection.collect()
