"""Every use of a private name of Celery, kombu or billiard.

Any release of theirs may change these names. So each function and class here has a test in
`tests/matrix/test_contracts.py`, which runs it against the real library.
"""

import logging
import os
import selectors
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress
from importlib import import_module
from typing import Any

import redis
from celery import _state
from kombu.utils import json

log = logging.getLogger("sagas")

_DETACHED = "_SAGAS_DETACHED"

# The real base class is kombu's, and is chosen by the broker's URL.
Mixin: Any = object


def task_stack() -> Any:
    """Return the stack that `celery.current_task` is read from."""
    return vars(_state)["_task_stack"]


def unproxied(task: object) -> Any:
    """Return the task behind the lazy proxy that `@app.task` gives, and anything else as it is."""
    return getattr(task, "_get_current_object", lambda: task)()


def send_ack(request: Any) -> None:
    """Acknowledge a request's message, whatever its `acknowledged` flag says."""
    request._on_ack(log, request._connection_errors)


def request_of(options: dict[str, Any]) -> Any:
    """Return the request that is giving a pool its task, with these options."""
    return options["accept_callback"].__self__


def run_worker_command(app: Any, flags: Sequence[str], again: Sequence[str]) -> int:
    """Run `celery worker` on this app. To detach, it starts Python afresh with `again`."""
    command: Any = import_module("celery.bin.worker")
    root: Any = import_module("celery.bin.celery").celery
    detach = command.detach

    def detach_again(python: str, _: object, **options: Any) -> Any:
        if options["uid"] or options["gid"]:
            # The new process changes its user, which then has to own these files.
            options.update(uid=None, gid=None, logfile=None, pidfile=None)
        os.environ[_DETACHED] = "1"
        return detach(python, list(again), **options)

    # The flag can't be taken out of the arguments, since it may be joined to another, as in -ED.
    if os.environ.pop(_DETACHED, None):
        [flag] = (each for each in command.worker.params if each.name == "detach")
        flag.callback = lambda *_: False
    command.detach = detach_again
    # Or a variable named APP would replace the app.
    root.params[0].envvar = None
    return int(app.start(["worker", *flags]) or 0)


def install_django_fixup(app: Any) -> None:
    """Connect the handlers with which Celery closes Django's connections around each task."""
    for fixup in app._fixups:
        if django := getattr(fixup, "worker_fixup", None):
            django.install()


def exit_after_result() -> None:
    """End this pool process once the task's result is sent, as `max_tasks_per_child` would.

    Exiting any sooner would fail the task. The pool gives the next task to another process.
    """
    from billiard import current_process
    from billiard.pool import EX_RECYCLE

    process: Any = current_process()
    results = process._target.outq

    def send_and_exit(payload: bytes) -> None:
        del results.send_payload
        results.send_payload(payload)
        sys.exit(EX_RECYCLE)

    results.send_payload = send_and_exit


class RecordingProducer:
    """Stands in for a producer and its connection, and keeps what `send_task` would publish."""

    _reraise_as_library_errors = nullcontext

    def __init__(self) -> None:
        self.connection = self

    def publish(self, body: Any, **options: Any) -> None:
        self.body, self.options = body, options


def release_channel(channel: Any) -> None:
    """Do the part of closing a Redis channel that needs no server."""
    channel.closed = True
    if channel._qos is not None:
        channel._qos._on_collect.cancel()
    transport = channel.connection
    for release in (channel._disconnect_pools, channel._close_clients):
        with suppress(Exception):
            release()
    if transport is not None:
        transport.cycle.discard(channel)
        transport.close_channel(channel)


def take_more(channel: Any, most: int) -> None:
    """Deliver up to so many messages from the list that the channel's next BRPOP would take from.

    The queues are not rotated. That BRPOP does it, so each queue in turn gets one such share.
    """
    queues = channel._queue_cycle.consume(len(channel.active_queues))
    prefix = channel.global_keyprefix or ""
    lists = {
        (prefix + channel._q_for_pri(queue, priority)).encode(): queue
        for priority in channel.priority_steps
        for queue in queues
    }
    if not lists:
        return
    connection = channel.client.connection
    connection.send_command("LMPOP", len(lists), *lists, "RIGHT", "COUNT", most)
    name, items = connection.read_response() or (b"", ())

    def deliver(item: bytes) -> None:
        channel.connection._deliver(json.loads(item.decode()), lists[name])

    # These have left the broker, so an error in one is raised only once all have had their turn.
    with ExitStack() as deliveries:
        for item in reversed(items):
            deliveries.callback(deliver, item)


class RefusesWhenClosed(Mixin):  # type: ignore[misc]
    """Makes a closed Redis channel raise a connection error, not an `AttributeError`.

    A message can be acknowledged long after its channel closed. Celery expects that error.
    """

    def _connparams(self, asynchronous: bool = False) -> Any:
        if self.connection is None or self.connection.client is None:
            raise redis.ConnectionError("the channel is closed")
        return super()._connparams(asynchronous)


class WatchesBrpop(Mixin):  # type: ignore[misc]
    """Lets a Redis channel notice that its BRPOP will never be answered.

    The worker only waits for that socket to be readable, so no socket timeout applies.
    """

    _in_poll: Any
    _brpop_began = 0.0

    def _brpop_start(self, *args: Any, **options: Any) -> None:
        self._brpop_began = time.monotonic()
        super()._brpop_start(*args, **options)

    def require_brpop_answered(self) -> None:
        """Raise a connection error if the answer is more than `health_check_interval` late."""
        waits, connection = getattr(self, "brpop_timeout", 1), self._in_poll
        if not (connection and connection._sock and waits and self.health_check_interval):
            return
        if time.monotonic() - self._brpop_began < waits + self.health_check_interval:
            return
        # A busy worker leaves the answer unread. `can_read` would take it out of the socket.
        with selectors.DefaultSelector() as selector:
            selector.register(connection._sock, selectors.EVENT_READ)
            if selector.select(0):
                return
        # Or closing the channel would wait for the answer too.
        self._in_poll = None
        connection.disconnect()
        raise redis.ConnectionError("the broker has not answered a BRPOP")
