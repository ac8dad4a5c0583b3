"""How the async pool's consumer takes messages: many at a time, and few more than it can run."""

import logging
import socket
from contextlib import suppress
from typing import Any

import redis
from celery import bootsteps

from sagas.transport import compat
from sagas.transport.pool import AsyncPool

log = logging.getLogger("sagas")

_AT_ONCE = 32


class IntakeStep(bootsteps.StartStopStep):
    """It starts with each connection to the broker."""

    name = "sagas.intake"
    requires = ("celery.worker.consumer.tasks:Tasks",)

    def __init__(self, parent: Any, **options: Any) -> None:
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)
        self._has_rung = False

    def start(self, parent: Any) -> None:
        pool: AsyncPool = parent.pool
        if parent.hub:
            parent.hub.add_reader(self._ear, self._hear, pool)
            pool.wake_consumer = self._ring
        if parent.connection.transport.driver_type == "redis":
            in_bulk = not parent.app.conf.get("worker_disable_prefetch")
            _Intake(parent.task_consumer.channel, pool, in_bulk=in_bulk)

    def _ring(self) -> None:
        if not self._has_rung:
            self._has_rung = True
            with suppress(OSError):
                self._bell.send(b".")

    def _hear(self, pool: AsyncPool) -> None:
        self._ear.recv(4_096)
        self._has_rung = False
        pool.call_back()


class _Intake:
    """Takes over a Redis channel's reading."""

    def __init__(self, channel: Any, pool: AsyncPool, *, in_bulk: bool) -> None:
        self._channel, self._read_one = channel, channel.handlers["BRPOP"]
        has_room = channel.qos.can_consume
        # Plain steps wait for a thread, and more of them would only be kept from other workers.
        channel.qos.can_consume = lambda: pool.waiting < _AT_ONCE and has_room()
        # With ack emulation, a crash must lose no more of the app's own tasks than it would now.
        if in_bulk and not channel.ack_emulation:
            channel.handlers["BRPOP"] = self._read_many

    def _read_many(self, **options: Any) -> Any:
        found, room = self._read_one(**options), self._channel.qos.can_consume_max_estimate()
        # Even if the pool now has enough, or the queues would not get equal shares.
        if room != 0:
            try:
                compat.take_more(self._channel, min(room or _AT_ONCE, _AT_ONCE))
            except redis.ResponseError as error:
                log.info("Messages are taken one at a time, since the broker says: %s", error)
                self._channel.handlers["BRPOP"] = self._read_one
        return found
