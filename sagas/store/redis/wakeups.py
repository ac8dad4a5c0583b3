"""Waking those who wait for a run, when a commit publishes that it has settled.

A wake-up is only a hint to look. Whenever one may have been missed, the waiter is woken too: as its
subscription begins, and as it breaks.
"""

import asyncio
import logging
import os
import selectors
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import redis

from sagas.engine.forks import PerProcess, between_forks
from sagas.store.redis.connection import SOCKET_TIMEOUT
from sagas.store.redis.store import RedisStore

log = logging.getLogger("sagas")

# All in seconds.
_TICK = 1.0
_LINGER = 10.0
_QUIET_BEFORE_PING = 3.0
_PING_PATIENCE = SOCKET_TIMEOUT
_FIRST_RETRY, _LONGEST_RETRY, _RETRY_AFTER_REFUSAL = 0.05, 2.0, 30.0


class Subscription:
    """One waiter's interest in one run."""

    def __init__(self, channel: bytes, leave: Callable[["Subscription"], None]) -> None:
        self.channel, self._leave = channel, leave
        self.live = False
        """Whether the server has confirmed the subscription, so that news would arrive."""
        self._news: str | None = None
        self._woken = threading.Event()
        self._wake_loop: Callable[[], object] | None = None

    def wake(self, status: str | None = None) -> None:
        self._news = status or self._news
        self._woken.set()
        if wake := self._wake_loop:
            # The loop may have been closed under its waiter.
            with suppress(RuntimeError):
                wake()

    def take(self) -> str | None:
        """The status last published, if any. Call it before looking, so that no wake-up is lost."""
        self._woken.clear()
        news, self._news = self._news, None
        return news

    def sleep(self, seconds: float) -> None:
        self._woken.wait(seconds)

    async def sleep_async(self, seconds: float) -> None:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        timer = loop.call_later(seconds, woken.set)
        self._wake_loop = partial(loop.call_soon_threadsafe, woken.set)
        try:
            if not self._woken.is_set():
                await woken.wait()
        finally:
            self._wake_loop = None
            timer.cancel()

    def close(self) -> None:
        """It takes no lock and sends nothing, so an event loop or a finaliser may call it."""
        self._leave(self)


class Wakeups:
    """A store's subscriber. It has a thread and a connection only while it is being used."""

    def __init__(self, store: RedisStore) -> None:
        self._store = store
        self._subscriber = PerProcess(partial(_Subscriber, store))

    @property
    def connected(self) -> bool:
        subscriber = self._subscriber.peek()
        return bool(subscriber and subscriber.connected)

    def watch(self, run_id: str) -> Subscription:
        """Subscribe to a run. That wakes the waiter once, since the run may have settled."""
        return self._subscriber.get().watch(self._store.keys.run(run_id).encode())


class _Subscriber:
    """Waiters write to the connection themselves, which saves a hop. Only the thread reads it."""

    def __init__(self, store: RedisStore) -> None:
        self._store, self._pid = store, os.getpid()
        # It covers the connection too: TLS can't be read and written at once.
        self._lock = threading.Lock()
        self._watches: dict[bytes, set[Subscription]] = {}
        self._confirmed: set[bytes] = set()
        self._closed: deque[Subscription] = deque()
        self._connection: Any = None
        self._running = False
        self._wanted_at = 0.0
        self._retry = _FIRST_RETRY

    @property
    def connected(self) -> bool:
        return self._connection is not None

    def watch(self, channel: bytes) -> Subscription:
        watch = Subscription(channel, self._closed.append)
        with self._lock:
            self._wanted_at = time.monotonic()
            commands = [] if channel in self._watches else [("SUBSCRIBE", channel)]
            self._watches.setdefault(channel, set()).add(watch)
            try:
                if channel in self._confirmed:
                    watch.live = True
                    watch.wake()
                self._send([*commands, *self._tidy()])
                if not self._running:
                    self._start()
            except BaseException:
                watch.close()
                raise
        return watch

    def _start(self) -> None:
        # With no thread to be had, as when Python is exiting, waiters poll.
        with suppress(RuntimeError):
            threading.Thread(target=self._serve, name="sagas-wakeups", daemon=True).start()
            self._running = True

    def _tidy(self) -> list[tuple[Any, ...]]:
        """Unsubscribing is put off until now, so that it never delays an answer."""
        unwanted = []
        while self._closed:
            watch = self._closed.popleft()
            others = self._watches[watch.channel]
            others.remove(watch)
            if not others:
                del self._watches[watch.channel]
                self._confirmed.discard(watch.channel)
                unwanted.append(watch.channel)
        return [("UNSUBSCRIBE", *unwanted)] if unwanted else []

    def _send(self, commands: list[tuple[Any, ...]]) -> None:
        if not (commands and (connection := self._connection)):
            return
        try:
            connection.send_packed_command(connection.pack_commands(commands), check_health=False)
        except BaseException as error:
            self._drop()
            if not isinstance(error, redis.RedisError | OSError):
                raise

    def _drop(self) -> None:
        self._connection = None
        for channel in self._confirmed:
            for watch in self._watches[channel]:
                watch.live = False
                watch.wake()
        self._confirmed.clear()

    def _serve(self) -> None:
        retry_at = 0.0
        while self._goes_on():
            if (early := retry_at - time.monotonic()) > 0:
                time.sleep(min(early, _TICK))
                continue
            try:
                self._subscribe()
            except Exception as error:
                log.debug(
                    "Waiters poll until %s takes a subscriber: %r", self._store.address, error
                )
                refused = isinstance(error, redis.ResponseError)
                retry_at = time.monotonic() + (_RETRY_AFTER_REFUSAL if refused else self._retry)
                self._retry = min(self._retry * 2, _LONGEST_RETRY)

    def _goes_on(self) -> bool:
        if self._was_forked():
            return False
        with self._lock:
            self._tidy()
            self._running = self._is_wanted()
            return self._running

    def _was_forked(self) -> bool:
        """Under gevent the thread is a greenlet, and so lives on in a forked process."""
        return os.getpid() != self._pid

    def _is_wanted(self) -> bool:
        if self._watches:
            self._wanted_at = time.monotonic()
        return time.monotonic() - self._wanted_at < _LINGER

    def _subscribe(self) -> None:
        pool = self._store.client.connection_pool
        connection = pool.connection_class(**pool.connection_kwargs)
        try:
            with between_forks():
                connection.connect()
            if not self._was_forked():
                with self._lock:
                    self._tidy()
                    self._connection = connection
                    self._send([("SUBSCRIBE", *self._watches)] if self._watches else [])
                with selectors.DefaultSelector() as selector:
                    selector.register(connection._sock, selectors.EVENT_READ)
                    self._listen(connection, selector)
        finally:
            if not self._was_forked():
                with self._lock:
                    self._drop()
            connection.disconnect()

    def _listen(self, connection: Any, selector: selectors.BaseSelector) -> None:
        heard_at = tended_at = time.monotonic()
        pinged_at, readable = None, False
        while self._connection is connection:
            if not readable:
                # Not can_read(_TICK): an older redis-py reads there, unlocked and even in a fork.
                selector.select(_TICK)
            if self._was_forked():
                return
            with self._lock:
                now = time.monotonic()
                if readable := self._connection is connection and connection.can_read(0):
                    # With no channel left, the answer to a ping is a bare word.
                    if isinstance(reply := connection.read_response(), list):
                        self._hear(*reply)
                    heard_at, pinged_at = now, None
                if pinged_at is not None and now - pinged_at >= _PING_PATIENCE:
                    break
                if readable and now - tended_at < _TICK:
                    continue
                tended_at, commands = now, self._tidy()
                if not self._is_wanted():
                    return
                if self._watches and pinged_at is None and now - heard_at >= _QUIET_BEFORE_PING:
                    pinged_at = now
                    commands.append(("PING",))
                self._send(commands)
        raise ConnectionError("the link broke, or went silent")

    def _hear(self, kind: bytes, channel: bytes, *rest: Any) -> None:
        watches = self._watches.get(channel, ())
        if kind == b"message":
            for watch in watches:
                watch.wake(rest[0].decode(errors="replace"))
        elif kind == b"subscribe" and watches:
            self._retry = _FIRST_RETRY
            self._confirmed.add(channel)
            for watch in watches:
                watch.live = True
                watch.wake()
