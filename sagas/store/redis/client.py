"""Sending commands and scripts to the Redis that holds a namespace."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import redis

from sagas.core.errors import StoreUnavailable
from sagas.engine.elapsed import elapsed
from sagas.engine.ports import NotReplicated
from sagas.engine.shared_call import own_copy
from sagas.engine.yielding import off_loop
from sagas.store.redis.cluster import Redirected, Shard
from sagas.store.redis.connection import locate, open_client
from sagas.store.redis.keys import Keys
from sagas.store.redis.round_trips import Clock, Command, Confirmation, RoundTrips
from sagas.store.redis.scripts import READ_CLOCK, Script

# A Sentinel that is down would otherwise cost every claim a timeout.
_SHUN_SECONDS = 10
_CHANGING = ("failover_in_progress", "o_down")


class SentinelCheck:
    """Asks the Sentinels whether the server that confirmed a write is still the master.

    `WAIT` alone can't tell. A master that is being replaced while it is up keeps its other replicas
    for a moment, and they confirm writes that the promoted one will never get.
    """

    def __init__(self, pool: Any) -> None:
        self._pool = pool
        self._sentinels = tuple(pool.sentinel_manager.sentinels)
        self._needed = (len(self._sentinels) + 1) // 2
        self._shunned: dict[int, float] = {}

    def require_master(self, address: tuple[str, int]) -> None:
        """Call it after the write: a failover that begins later starts from a log that has it."""
        views = self._views()
        if len(views) < self._needed:
            self._shunned.clear()
            raise redis.ConnectionError(
                f"only {len(views)} of {len(self._sentinels)} Sentinels say who is master"
            )
        # Only the Sentinel that leads a failover knows of it, so each one's word counts.
        changing = any(flag in view["flags"] for view in views for flag in _CHANGING)
        newest = max(views, key=lambda view: int(view["config-epoch"]))
        if changing or (newest["ip"], newest["port"]) != address:
            # New connections ask Sentinel again.
            self._pool.disconnect(inuse_connections=False)
            raise redis.ConnectionError("Sentinel is replacing the master")

    def _views(self) -> list[dict[str, Any]]:
        views = []
        for number, sentinel in enumerate(self._sentinels):
            if self._shunned.get(number, 0) > time.monotonic():
                continue
            try:
                views.append(sentinel.sentinel_master(self._pool.service_name))
            except (redis.RedisError, OSError):
                self._shunned[number] = time.monotonic() + _SHUN_SECONDS
        return views


_REPLICA_WAIT_MS = 2_000
_MAY_PUSH = Script("may_push", "flags=no-writes")
_ASK_AGAIN_SECONDS = 60
# They name no key, so any node of a cluster would answer them.
_KEYLESS = ("TIME", "INFO", "CONFIG GET")


# A slower reading says too little of when it was made.
_QUICK_SECONDS = 0.03
_WRITTEN = (b"committed", b"key_taken")


class ClockTrip(NamedTuple):
    """What Redis said of its clock, between two moments of `elapsed`."""

    reply: list[int]
    asked: float
    heard: float


class StoreClient:
    """Runs commands and scripts. Whatever goes wrong is raised as `StoreUnavailable`."""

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
        self._sentinel_check = SentinelCheck(self.client.connection_pool) if watched else None
        # Under Sentinel, the pool has to see each connection, to drop those to an old master.
        pool, keeps = self.client.connection_pool, not watched
        clock = Clock(lambda: self._by_hash(READ_CLOCK, [self.keys.server]), self._note_clock)
        self._plain = RoundTrips(pool, clock, keeps_connections=keeps)
        # WAIT speaks only for the writes of its own connection, so the two travel together.
        wait = Confirmation(lambda: ("WAIT", self.min_replicas, _REPLICA_WAIT_MS), self._confirm)
        self._replicated = RoundTrips(pool, clock, wait, keeps_connections=keeps)
        self._carried: ClockTrip | None = None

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
            self._let_go()
            self.client.connection_pool.disconnect(inuse_connections=False)
        return StoreUnavailable(
            f"the store at {self.address} is unavailable: {str(error).rstrip('.')}."
        )

    def command(self, *words: Any) -> Any:
        with self._reaching():
            return self._execute(words)

    def read(self, *words: Any) -> Any:
        """`command`, for one that names a key and whose reply needs no parsing."""
        with self._reaching():
            return self._send(words)

    @off_loop
    def _execute(self, words: tuple[Any, ...]) -> Any:
        if not (self._shard.in_cluster and words[0] in _KEYLESS):
            return self.client.execute_command(*words)
        with self.client.pipeline(transaction=False) as pipeline:
            return pipeline.execute_command(*self._shard.probe).execute_command(*words).execute()[1]

    def script(self, script: Script, keys: Sequence[str], *args: Any) -> Any:
        return self._run(script, keys, *args)

    def _by_hash(self, script: Script, keys: Sequence[str], *args: Any) -> Command:
        script, keys = self._shard.prepare(script, keys)
        return ("EVALSHA", script.sha, len(keys), *keys, *args)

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

    def _send(self, words: Command) -> Any:
        if self._shard.in_cluster and words[0] in _KEYLESS:
            return self._execute(words)
        [reply] = self._plain.send_all([words])
        if isinstance(reply, redis.ResponseError):
            raise reply
        return reply

    def _note_clock(self, reply: Any, asked: float) -> None:
        # If Redis lacks the script, whoever next needs the time asks for it, which loads that.
        if isinstance(reply, list) and (heard := elapsed()) - asked < _QUICK_SECONDS:
            self._carried = ClockTrip(reply, asked, heard)

    def _confirm(self, replicas: Any, replies: list[Any], connection: Any) -> int | Exception:
        """How many replicas have the trip's writes, or why they can't be relied on."""
        if self._sentinel_check and any(reply in _WRITTEN for reply in replies):
            try:
                self._sentinel_check.require_master((connection.host, connection.port))
            except redis.ConnectionError as error:
                return error
        return replicas if isinstance(replicas, int) else 0

    def _send_and_wait(self, words: Command) -> Any:
        reply, confirmed = self._replicated.send_all([words])
        if isinstance(reply, Exception):
            raise reply
        if reply not in _WRITTEN:
            return reply
        if isinstance(confirmed, Exception):
            # As after a lost reply, the engine sends this commit again, to whoever is master then.
            raise own_copy(confirmed)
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
        self._let_go()
        self.client.close()

    def _let_go(self) -> None:
        self._plain.let_go()
        self._replicated.let_go()
