"""Sending commands and scripts to the Redis that holds a namespace."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import redis

from sagas.core.errors import StoreUnavailable
from sagas.engine.ports import NotReplicated
from sagas.store.redis.cluster import Redirected, Shard
from sagas.store.redis.connection import locate, open_client, take_connection
from sagas.store.redis.fence import Fence
from sagas.store.redis.keys import Keys
from sagas.store.redis.scripts import Script
from sagas.store.redis.wire import Wire

_REPLICA_WAIT_MS = 2_000
_MAY_PUSH = Script("may_push", "flags=no-writes")
_ASK_AGAIN_SECONDS = 60
# They name no key, so any node of a cluster would answer them.
_KEYLESS = ("TIME", "INFO", "CONFIG GET")


class StoreClient:
    def __init__(
        self, url: str, namespace: str, min_replicas: int, options: Mapping[str, Any] | None
    ) -> None:
        options = dict(options or {})
        refusal = options.pop("cluster_refusal", None)
        location = locate(url, options)
        self.address = location.shown
        self.keys = Keys(namespace, location.global_keyprefix)
        self.min_replicas = min_replicas
        self.client: Any = open_client(location)
        self.connects = 0
        """How many connections have been made. A new one may lead to another server."""
        self.client.connection_pool.connection_kwargs["redis_connect_func"] = self._on_connect
        self._shard = Shard(location, self.keys.server, refusal)
        self._pushes: dict[str, tuple[bool, float]] = {}
        watched = bool(location.master_name)
        if location.nodes and not watched:
            self._shard.steer(self.client.connection_pool)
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
        if isinstance(error, redis.exceptions.NoPermissionError):
            self._pushes.clear()
        if isinstance(error, redis.TimeoutError | redis.ReadOnlyError | Redirected):
            # The idle connections lead the same way: into silence, or to a demoted master.
            if self._wire:
                self._wire.let_go()
            self.client.connection_pool.disconnect(inuse_connections=False)
        return StoreUnavailable(
            f"the store at {self.address} is unavailable: {str(error).rstrip('.')}."
        )

    def command(self, *words: Any) -> Any:
        with self._reaching():
            return self._execute(words)

    def _execute(self, words: tuple[Any, ...]) -> Any:
        if not (self._shard.in_cluster and words[0] in _KEYLESS):
            return self.client.execute_command(*words)
        with self.client.pipeline(transaction=False) as pipeline:
            return pipeline.execute_command(*self._shard.probe).execute_command(*words).execute()[1]

    def script(self, script: Script, keys: Sequence[str], *args: Any) -> Any:
        return self._run(script, keys, *args)

    def _run(self, script: Script, keys: Sequence[str], *args: Any, wait: bool = False) -> Any:
        send = self._send_and_wait if wait else self._send
        script, keys = self._shard.prepare(script, keys)
        try:
            try:
                return send(("EVALSHA", script.sha, len(keys), *keys, *args))
            except redis.exceptions.NoScriptError:
                return send(("EVAL", script.source, len(keys), *keys, *args))
        except (redis.RedisError, OSError) as error:
            raise self._unavailable(error) from error

    def _send(self, words: tuple[Any, ...]) -> Any:
        if self._wire and not (self._shard.in_cluster and words[0] in _KEYLESS):
            return self._wire.send(words)
        return self._execute(words)

    def _send_and_wait(self, words: tuple[Any, ...]) -> Any:
        # WAIT speaks only for the writes of its own connection, so the two travel together.
        with self.client.pipeline(transaction=False) as pipeline:
            if self._fence:
                pipeline.connection = take_connection(self.client.connection_pool)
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
            cause = error.__cause__
            if not isinstance(cause, redis.ResponseError) or str(cause).startswith("BUSY"):
                raise
            return {}

    def may_push(self, key: str) -> bool:
        """Whether a commit may name this list. Redis would refuse the whole commit otherwise."""
        allowed, until = self._pushes.get(key, (False, -math.inf))
        if time.monotonic() < until:
            return allowed
        try:
            allowed = bool(self.script(_MAY_PUSH, [key]))
        except StoreUnavailable as error:
            if not isinstance(error.__cause__, redis.ResponseError):
                return False
        self._pushes[key] = allowed, math.inf if allowed else time.monotonic() + _ASK_AGAIN_SECONDS
        return allowed

    def close(self) -> None:
        if self._wire:
            self._wire.let_go()
        self.client.close()
