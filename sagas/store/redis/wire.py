"""A command on one of redis-py's connections, without its client.

The client's bookkeeping around a command costs more than Redis takes to run it.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import redis
from hiredis import pack_command

from sagas.store.redis.connection import take_connection

# Any longer idle, a connection goes through the pool, which checks that it is still open.
_TRUSTED_SECONDS = 0.05


class Wire:
    def __init__(self, pool: Any) -> None:
        self._pool = pool
        self._idle: dict[int, list[tuple[Any, float]]] = {}

    def send(self, words: tuple[Any, ...]) -> Any:
        [reply] = self.send_all([words])
        if isinstance(reply, redis.ResponseError):
            raise reply
        return reply

    def send_all(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        """In one round trip. A command that Redis refuses has its error as its reply."""
        request = b"".join(map(pack_command, commands))
        # A forked process must not share its parent's sockets.
        idle = self._idle.setdefault(os.getpid(), [])
        connection = self._take(idle)
        try:
            connection.send_packed_command((request,), check_health=False)
            replies = [_read(connection) for _ in commands]
        except BaseException:
            connection.disconnect()
            self._pool.release(connection)
            self.let_go()
            raise
        idle.append((connection, time.monotonic()))
        return replies

    def let_go(self) -> None:
        """Give the idle connections back to the pool."""
        idle = self._idle.get(os.getpid(), [])
        with suppress(IndexError):
            while True:
                self._pool.release(idle.pop()[0])

    def _take(self, idle: list[tuple[Any, float]]) -> Any:
        try:
            connection, used_at = idle.pop()
        except IndexError:
            return take_connection(self._pool)
        if time.monotonic() - used_at < _TRUSTED_SECONDS:
            return connection
        self._pool.release(connection)
        return take_connection(self._pool)


def _read(connection: Any) -> Any:
    try:
        return connection.read_response()
    except redis.ResponseError as error:
        return error
