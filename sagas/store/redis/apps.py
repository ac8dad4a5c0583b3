"""A namespace's record of the apps that use it. `sharing.py` says which may be added."""

import secrets
from typing import Any, Literal, NamedTuple

import msgspec
import redis

from sagas.core.errors import StoreRefusal, StoreUnavailable
from sagas.store.redis import scripts
from sagas.store.redis.client import StoreClient
from sagas.store.redis.keys import Keys


class NamespaceConflict(StoreRefusal):
    """The namespace is another app's, or this app's runs are under another key prefix."""


class StepNote(msgspec.Struct, frozen=True, array_like=True):
    queue: str
    """Where the app sends its calls. Empty if a router function has no one answer."""
    code: str
    """A digest of its function's module and name. Empty if the library made the function."""
    remote: bool


class App(msgspec.Struct, frozen=True, kw_only=True):
    """What tells one app from another."""

    names: list[str]
    """Newest first. Its processes may each have another."""
    broker: str
    """The kind of broker, with its database or virtual host. Empty for one in memory."""
    queue: str
    """The default one."""
    routes: list[str]
    """The queues that `task_routes` names."""
    alert_queue: str
    has_handlers: bool
    step_without_queue: str
    """One of its steps that names no queue, if there is any."""
    sagas: dict[str, str]
    """Each with a digest of its plan."""
    steps: dict[str, StepNote]


class Member(msgspec.Struct, frozen=True):
    id: str
    app: App
    seen_at: int
    added_beside: list[str] = []
    """The ids of those that a person has let it share the namespace with."""


class AppRecord(msgspec.Struct, frozen=True):
    since: int
    inherited: bool
    """The namespace had runs before it had a record, so they may be any app's."""
    members: list[Member] = []
    unprefixed: Literal["", "moving", "moved", "left"] = ""
    """What a person has had done with the runs that were stored without the key prefix."""


class Seen(NamedTuple):
    version: bytes
    record: AppRecord | None


def read(store: StoreClient, keys: Keys) -> Seen:
    version, text = store.command("HMGET", keys.apps, "version", "record")
    return Seen(version or b"", msgspec.json.decode(text, type=AppRecord) if text else None)


def write(store: StoreClient, replaces: bytes, record: AppRecord) -> bytes | None:
    """Returns the new version, or `None` if another process wrote first."""
    version, text = secrets.token_hex(8).encode(), msgspec.json.encode(record)
    written = store.script(scripts.WRITE_APPS, [store.keys.apps], replaces, version, text)
    return version if written else None


def has_runs(store: StoreClient, keys: Keys) -> bool:
    """A start key counts, since it outlives a run that has left for the archive."""
    kept = (keys.all, keys.starts)
    return any(store.command("EXISTS", key) for key in kept) or _kind(store, keys.plans) == "hash"


def moved_to(store: StoreClient, keys: Keys) -> str | None:
    """The key prefix that these keys' runs were moved under (see `begin_move.lua`)."""
    if _kind(store, keys.plans) != "string":
        return None
    prefix: bytes | None = store.command("GET", keys.plans)
    return prefix.decode() if prefix else None


def is_out_of_reach(error: StoreUnavailable) -> bool:
    """An access list forbids the key or command, or the key is on another shard."""
    kinds = (redis.exceptions.NoPermissionError, redis.exceptions.AskError)
    return isinstance(error.__cause__, kinds)


def _kind(store: StoreClient, key: str) -> str:
    kind: Any = store.command("TYPE", key)
    return str(kind.decode() if isinstance(kind, bytes) else kind)
