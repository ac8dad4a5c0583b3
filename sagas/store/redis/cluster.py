"""Redis Cluster: connections that lead to the master of the namespace's slot.

All of a namespace's keys are in one slot, so to the rest of the store its master is the only
server. A new connection asks whether it has reached a cluster, and follows MOVED until it is at
that master. Later, any redirection is a broken connection, and the engine sends the command again.

ASK is never followed. While a slot is being moved its keys are on two servers, and a script needs
them on one, so the store waits for the move to end.
"""

import copy
import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import redis
from redis import exceptions
from redis.crc import key_slot

from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.store.redis.connection import Address, StoreUrl
from sagas.store.redis.scripts import Script

_MOVING = "its slot is being moved to another shard"
# In this order, since a MovedError is an AskError.
_REFUSALS = {
    "MOVED": (exceptions.MovedError, "its slot has a new master"),
    "ASK": (exceptions.AskError, _MOVING),
    "TRYAGAIN": (exceptions.TryAgainError, _MOVING),
    "CLUSTERDOWN": (exceptions.ClusterDownError, "the cluster is down"),
}


class Redirected(redis.ConnectionError):
    """The node did not run the command."""

    master: Address | None = None


class Shard:
    """`key` is any key of the namespace. `refusal` is what to say if no cluster will do."""

    def __init__(self, location: StoreUrl, key: str, refusal: str | None) -> None:
        self._seeds, self._shown = location.nodes, location.shown
        self._refusal = refusal
        self.slot = key_slot(key.encode())
        self.probe = ("EXISTS", key)
        """Only the slot's master answers it."""
        self._absent = f"{key}:absent"
        self.in_cluster = False
        self._master: Address | None = None
        self._known: list[Address] = []
        self._failed_at: dict[Address, float] = {}

    def steer(self, pool: Any) -> None:
        secure = issubclass(pool.connection_class, redis.SSLConnection)
        pool.connection_class = _SecureConnection if secure else _PlainConnection
        pool.connection_kwargs["shard"] = self

    def prepare(self, script: Script, keys: Sequence[str]) -> tuple[Script, Sequence[str]]:
        """In a cluster, a script also names a key that never exists.

        Redis then refuses it for as long as the slot is being moved. Otherwise it could begin,
        empty a key, and fail half done when it next touched that key.
        """
        return (
            (_with_spare_key(script), (*keys, self._absent)) if self.in_cluster else (script, keys)
        )

    def lead(self, connection: Any, connect: Callable[[], None]) -> None:
        """Any node can name the master. Those that have failed are asked last."""
        nodes = dict.fromkeys(filter(None, (self._master, *self._seeds, *self._known)))
        errors: dict[Address, Exception] = {}
        for first in sorted(nodes, key=lambda node: self._failed_at.get(node, 0)):
            node, visited = first, set[Address]()
            while node not in errors and node not in visited:
                visited.add(node)
                try:
                    master = self._visit(connection, node, connect)
                except (redis.ConnectionError, redis.TimeoutError) as error:
                    errors[node], self._failed_at[node] = error, time.monotonic()
                    break
                if master is None:
                    self._master = node
                    self._failed_at.pop(node, None)
                    return
                node = master
            if node != first:
                # The master is down, or this node's news is old. The next try asks another.
                self._failed_at[first] = time.monotonic()
                raise errors.get(node) or Redirected("its nodes disagree on who is master")
        raise next(iter(errors.values()))

    def _visit(self, connection: Any, node: Address, connect: Callable[[], None]) -> Address | None:
        """Returns where to go next, or `None` with the connection open."""
        connection.host, connection.port = node
        try:
            connect()
            if self._is_cluster(connection, node):
                self._learn_nodes(connection)
                _call(connection, *self.probe)
        except BaseException as error:
            connection.disconnect()
            if isinstance(error, Redirected) and error.master:
                return error.master
            raise
        return None

    def _is_cluster(self, connection: Any, node: Address) -> bool:
        # Every user may send HELLO, whatever its ACL. A proxy may not know the command.
        try:
            hello = _call(connection, "HELLO")
        except redis.ResponseError:
            hello = {}
        facts = (
            hello if isinstance(hello, dict) else dict(zip(hello[::2], hello[1::2], strict=True))
        )
        if facts.get(b"mode") == b"cluster":
            if self._refusal:
                raise InvalidPlan(self._refusal)
            self.in_cluster = True
        elif self._seeds == [node]:
            self.in_cluster, self._known = False, []
        elif self.in_cluster:
            raise redis.ConnectionError(f"{node[0]}:{node[1]} is no longer in the cluster")
        else:
            raise InvalidInput(
                f"the store URL {self._shown!r} lists several servers, as for a Redis Cluster, but "
                f"{node[0]}:{node[1]} is not in one. Name one server, or use a sentinel:// URL."
            )
        return self.in_cluster

    def _learn_nodes(self, connection: Any) -> None:
        """So that there is someone to ask when the node in the URL is down."""
        with suppress(redis.ResponseError):
            ranges = _call(connection, "CLUSTER", "SLOTS")
            listed = (node for _, _, *nodes in ranges for node in nodes)
            found = (
                _address(connection, (host or b"").decode(), port) for host, port, *_ in listed
            )
            self._known = list(dict.fromkeys(found)) or self._known


@cache
def _with_spare_key(script: Script) -> Script:
    variant = copy.copy(script)
    variant.source = script.source.replace("\n", "\ntable.remove(KEYS)\n", 1)
    variant.sha = hashlib.sha1(variant.source.encode(), usedforsecurity=False).hexdigest()
    return variant


def _call(connection: Any, *words: str) -> Any:
    connection.send_command(*words, check_health=False)
    return connection.read_response()


def _address(connection: Any, host: str, port: int | str) -> Address:
    """A node that doesn't know another's host means the one by which it was reached itself."""
    return connection.host if host in ("", "?") else host, int(port)


# The base class is redis-py's, with or without TLS.
_Mixin: Any = object


class _Following(_Mixin):  # type: ignore[misc]
    def __init__(self, *, shard: Shard, **settings: Any) -> None:
        super().__init__(**settings)
        self._shard = shard

    def connect(self) -> None:
        if not self._sock:
            self._shard.lead(self, super().connect)

    def send_packed_command(self, *args: Any, **options: Any) -> None:
        # redis-py would open a closed connection again without calling `connect`.
        self.connect()
        super().send_packed_command(*args, **options)

    def read_response(self, *args: Any, **options: Any) -> Any:
        try:
            return super().read_response(*args, **options)
        except redis.ResponseError as error:
            # Older versions of redis-py leave the code in the text.
            codes = (code for code, (kind, _) in _REFUSALS.items() if isinstance(error, kind))
            if (code := next(codes, str(error).partition(" ")[0])) not in _REFUSALS:
                raise
            redirected = Redirected(_REFUSALS[code][1])
            if code in ("MOVED", "ASK"):
                slot, node = str(error).split()[-2:]
                if int(slot) != self._shard.slot:
                    # The key is not the namespace's, so this says nothing of its master.
                    raise exceptions.AskError(f"{slot} {node}") from None
                if code == "MOVED":
                    redirected.master = _address(self, *node.rsplit(":", 1))
            self.disconnect()
            raise redirected from None


_PlainConnection = type("Connection", (_Following, redis.Connection), {})
_SecureConnection = type("SSLConnection", (_Following, redis.SSLConnection), {})
