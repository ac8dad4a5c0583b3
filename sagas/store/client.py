"""Sending commands and scripts to the Redis that holds a namespace."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import redis

from sagas.core.errors import StoreUnavailable
from sagas.engine.ports import NotReplicated
from sagas.store.connection import connect, masked
from sagas.store.fence import Fence
from sagas.store.keys import Keys
from sagas.store.scripts import Script
from sagas.store.wire import Wire

_REPLICA_WAIT_MS = 2_000


class StoreClient:
    def __init__(
        self, url: str, namespace: str, min_replicas: int, options: Mapping[str, Any] | None
    ) -> None:
        self.address = masked(url)
        self.keys = Keys(namespace, (options or {}).get("global_keyprefix", ""))
        self.min_replicas = min_replicas
        self.client: Any = connect(url, options)
        self.connects = 0
        """How many connections have been made. A new one may lead to another server."""
        self.client.connection_pool.connection_kwargs["redis_connect_func"] = self._on_connect
        watched = url.startswith("sentinel://")
        self._fence = Fence(self.client.connection_pool) if watched else None
        # Under Sentinel, the pool has to see each connection, to drop those to an old master.
        self._wire = None if watched else Wire(self.client.connection_pool)

    def _on_connect(self, connection: Any) -> None:
        connection.on_connect()
        self.connects += 1

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError) as error:
            raise self._unavailable(error) from error

    def _unavailable(self, error: Exception) -> StoreUnavailable:
        if not isinstance(error, redis.ResponseError):
            # The next command reconnects as it is sent, which is too late to check the server.
            self.connects += 1
        if isinstance(error, redis.TimeoutError | redis.ReadOnlyError):
            # The idle connections lead the same way: into silence, or to a demoted master.
            if self._wire:
                self._wire.let_go()
            self.client.connection_pool.disconnect(inuse_connections=False)
        return StoreUnavailable(
            f"the store at {self.address} is unavailable: {str(error).rstrip('.')}."
        )

    def command(self, *words: Any) -> Any:
        with self._reaching():
            return self.client.execute_command(*words)

    def script(self, script: Script, keys: Sequence[str], *args: Any) -> Any:
        return self._run(script, keys, *args)

    def _run(self, script: Script, keys: Sequence[str], *args: Any, wait: bool = False) -> Any:
        send = self._send_and_wait if wait else self._send
        try:
            try:
                return send(("EVALSHA", script.sha, len(keys), *keys, *args))
            except redis.exceptions.NoScriptError:
                return send(("EVAL", script.source, len(keys), *keys, *args))
        except (redis.RedisError, OSError) as error:
            raise self._unavailable(error) from error

    def _send(self, words: tuple[Any, ...]) -> Any:
        return self._wire.send(words) if self._wire else self.client.execute_command(*words)

    def _send_and_wait(self, words: tuple[Any, ...]) -> Any:
        # WAIT speaks only for the writes of its own connection, so the two travel together.
        with self.client.pipeline(transaction=False) as pipeline:
            if self._fence:
                pipeline.connection = self.client.connection_pool.get_connection()
                address = (pipeline.connection.host, pipeline.connection.port)
            pipeline.execute_command(*words)
            pipeline.execute_command("WAIT", self.min_replicas, _REPLICA_WAIT_MS)
            reply, replicas = pipeline.execute(raise_on_error=False)
        if isinstance(reply, Exception):
            raise reply
        if reply not in (b"committed", b"key_taken"):
            return reply
        if self._fence:
            # As after a lost reply, the engine sends this commit again, to whoever is master then.
            self._fence.require_master(address)
        confirmed = replicas if isinstance(replicas, int) else 0
        if confirmed < self.min_replicas:
            raise NotReplicated(
                f"the store at {self.address} took the change, but only {confirmed} of "
                f"{self.min_replicas} replicas confirmed it, so a failover could lose it."
            )
        return reply

    def ask(self, *words: str) -> dict[str, Any]:
        """The answer to INFO or CONFIG GET, which is empty if the server hides the command."""
        try:
            return dict(self.command(*words))
        except StoreUnavailable as error:
            if not isinstance(error.__cause__, redis.ResponseError):
                raise
            return {}

    def close(self) -> None:
        if self._wire:
            self._wire.let_go()
        self.client.close()
