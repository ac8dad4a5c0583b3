"""Group commit: the commands that a process has ready go to Redis in one round trip.

Redis syncs its log once for all that it reads together. A caller who is alone sends its own
command. The others queue theirs for one thread, so no caller's interruption can fail another's.
"""

import math
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import redis
from hiredis import pack_command

from sagas.engine.elapsed import elapsed
from sagas.engine.forks import PerProcess
from sagas.engine.shared_call import own_copy
from sagas.engine.yielding import Pause, can_yield, wake
from sagas.store.redis.connection import take_connection

Command = tuple[Any, ...]

# Any longer idle, a connection goes through the pool, which checks that it is still open.
_TRUSTED_SECONDS = 0.05
_LINGER_SECONDS = 5.0
# A trip that is out for longer may be on a dead connection, and a lease must not wait for it.
_STUCK_SECONDS = 0.25
# Redis serves nobody else while it runs a group, and must answer before the socket times out.
_MOST_COMMANDS, _MOST_BYTES = 250, 1_000_000


class Clock(NamedTuple):
    """A command that goes first with each group, so that its callers need not ask the time."""

    command: Callable[[], Command]
    heard: Callable[[Any, float], None]
    """Takes its reply, and when it was sent."""


class Confirmation(NamedTuple):
    """A command that goes last in every round trip, and speaks for all of it."""

    command: Callable[[], Command]
    heard: Callable[[Any, list[Any], Any], Any]
    """Takes its reply, the others, and the connection. Each caller gets its result last."""


class _Request:
    __slots__ = ("count", "error", "packed", "pause", "replies")
    pause: Pause

    def __init__(self, commands: Sequence[Command]) -> None:
        self.packed, self.count = b"".join(map(pack_command, commands)), len(commands)
        self.replies: list[Any] = []
        self.error: Exception | None = None


class _Line:
    """One process's connections, and the requests that wait for the next round trip."""

    def __init__(self) -> None:
        self.idle: list[tuple[Any, float]] = []
        self.waiting: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self.under_way: set[_Request] = set()
        """Only a hint. If it is wrong, a request just goes the other way."""
        self.served, self.lock, self.pid = False, threading.Lock(), os.getpid()
        self.left_at = math.inf
        """When the thread's trip began, while it has one."""

    @property
    def is_busy(self) -> bool:
        return bool(self.under_way) and time.monotonic() - self.left_at < _STUCK_SECONDS


class RoundTrips:
    """Sends commands on redis-py's connections, without its client.

    The client's bookkeeping around a command costs more than Redis takes to run it.
    """

    def __init__(
        self, pool: Any, clock: Clock, last: Confirmation | None = None, *, keeps_connections: bool
    ) -> None:
        self._pool, self._clock, self._last, self._keeps = pool, clock, last, keeps_connections
        self._line = PerProcess(_Line)

    def send_all(self, commands: Sequence[Command]) -> list[Any]:
        """A command that Redis refuses has its error as its reply."""
        request, line = _Request(commands), self._line.get()
        if (can_yield() or line.is_busy) and self._has_thread(line):
            request.pause = Pause()
            line.under_way.add(request)
            line.waiting.put(request)
            # The thread may have just found nothing to do.
            self._has_thread(line)
            request.pause.wait()
            if request.error:
                raise request.error
        else:
            try:
                line.under_way.add(request)
                self._exchange(line, [request], with_clock=False)
            finally:
                line.under_way.discard(request)
        return request.replies

    def let_go(self) -> None:
        """Give the idle connections back to the pool."""
        idle = self._line.get().idle
        with suppress(IndexError):
            while True:
                self._pool.release(idle.pop()[0])

    def _has_thread(self, line: _Line) -> bool:
        if not line.served:
            # There is no thread to be had while Python is exiting.
            with line.lock, suppress(RuntimeError):
                if not line.served:
                    serve = threading.Thread(
                        target=self._serve, args=(line,), name="sagas-redis", daemon=True
                    )
                    serve.start()
                    line.served = True
        return line.served

    def _serve(self, line: _Line) -> None:
        failures = 0
        while group := self._next_group(line):
            line.left_at = time.monotonic()
            try:
                # Under gevent this is a greenlet, and so lives on in a forked process.
                if line.pid != os.getpid():
                    raise redis.ConnectionError("the connection is the parent process's")
                self._exchange(line, group, with_clock=True)
                failures = 0
            except Exception as error:
                if (failures := failures + 1) > 1:
                    # It is not one bad connection, and a long queue must not time out in turns.
                    group += _take_waiting(line)
                # A commit may be sent again, so each caller deals with this as with its own.
                for request in group:
                    request.error = own_copy(error)
            line.left_at = math.inf
            line.under_way.difference_update(group)
            wake([request.pause for request in group])
            del group

    def _next_group(self, line: _Line) -> list[_Request]:
        """It is empty if the thread is to end."""
        try:
            group = [line.waiting.get(timeout=_LINGER_SECONDS)]
        except queue.Empty:
            with line.lock:
                line.served = False
                if line.waiting.empty():
                    return []
                line.served = True
            return self._next_group(line)
        count, size, more = group[0].count, len(group[0].packed), _take_waiting(line)
        while count < _MOST_COMMANDS and size < _MOST_BYTES and (request := next(more, None)):
            group.append(request)
            count, size = count + request.count, size + len(request.packed)
        return group

    def _exchange(self, line: _Line, group: list[_Request], *, with_clock: bool) -> None:
        connection, packed = self._take(line.idle), [request.packed for request in group]
        try:
            if with_clock:
                packed.insert(0, pack_command(self._clock.command()))
            if self._last:
                packed.append(pack_command(self._last.command()))
            asked = elapsed() if with_clock else 0
            connection.send_packed_command((b"".join(packed),), check_health=False)
            if with_clock:
                self._clock.heard(_read(connection), asked)
            for request in group:
                request.replies = [_read(connection) for _ in range(request.count)]
            if self._last:
                replies = [reply for request in group for reply in request.replies]
                said = self._last.heard(_read(connection), replies, connection)
                for request in group:
                    request.replies.append(said)
        except BaseException:
            connection.disconnect()
            self._pool.release(connection)
            self.let_go()
            raise
        if self._keeps:
            line.idle.append((connection, time.monotonic()))
        else:
            self._pool.release(connection)

    def _take(self, idle: list[tuple[Any, float]]) -> Any:
        try:
            connection, used_at = idle.pop()
        except IndexError:
            return take_connection(self._pool)
        if time.monotonic() - used_at < _TRUSTED_SECONDS:
            return connection
        self._pool.release(connection)
        return take_connection(self._pool)


def _take_waiting(line: _Line) -> Iterator[_Request]:
    # It never blocks: a caller who is interrupted as it starts the thread may leave two of them.
    with suppress(queue.Empty):
        while True:
            yield line.waiting.get_nowait()


def _read(connection: Any) -> Any:
    try:
        return connection.read_response()
    except redis.ResponseError as error:
        return error
