"""Tracks which guards of a server are running, and which is responsible for a session."""

import os
import secrets
import socket
import time
from collections.abc import Collection
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from sagas.api.backend import Backend
from sagas.core.messages import GUARDED, PULLED
from sagas.core.plan import RunPlan
from sagas.engine.engine import Engine
from sagas.guard.surroundings import Surroundings, wanted_of_guard
from sagas.store.redis.guard_index import GuardIndex
from sagas.store.redis.store import RedisStore

HEARTBEAT_SECONDS = 2.0
_QUEUE = f"{PULLED}guard"
_STALE_AFTER_MS = 10_000
_FORGET_AFTER_MS = 3_600_000


class Liveness(Enum):
    RUNNING = auto()
    SILENT = auto()
    """It has left, or its heartbeat has stopped. It may yet wake and report a call."""
    DEAD = auto()
    """It ran on this machine, and its process is gone."""


class GuardRecord(msgspec.Struct, frozen=True):
    """What a guard writes to the store at each heartbeat. `at` is the store's time, in ms."""

    guard: str
    host: str
    pid: int
    pid_space: str
    at: int
    python: frozenset[str] = frozenset()
    """The names of its file of declarations in Python, and of its preset."""
    surroundings: Surroundings = Surroundings()


class UndoingGuard(NamedTuple):
    """The guard that will carry out an undo. If `pid` is `None`, it is the next to start."""

    server: str
    pid: int | None
    host: str | None

    @property
    def sentence(self) -> str:
        if self.pid is None:
            return f"No guard for {self.server} is running. The next one will carry it out."
        where = f"pid {self.pid} on {self.host}"
        return f"The running guard for {self.server} ({where}) will carry it out."


def queue_for(source: str | None) -> str:
    """The queue of the calls that need these declarations in Python, or that need none."""
    return f"{_QUEUE}:{source}" if source else _QUEUE


def source_of(queue: str | None) -> str | None:
    return (queue or "").partition(":")[2] or None


def sources_needed(plan: RunPlan) -> set[str]:
    """The declarations in Python that a session's undos and probes come from."""
    policies = (
        policy for each in plan.catalogue.values() for policy in (each.do, each.undo, each.remedy)
    )
    return {source for each in policies if each and (source := source_of(each.queue))}


def owner_of(key: str | None) -> str:
    """Return the guard that opened a session. The key is that guard's name and a number."""
    return (key or "").rpartition("-")[0]


def _pid_space() -> str:
    """Identify the pid namespace, since containers can share a host name but not their pids."""
    with suppress(OSError):
        return os.readlink("/proc/self/ns/pid")
    return ""


class GuardRegistry:
    """One guard's view of all the guards of its server, itself included."""

    def __init__(
        self,
        engine: Engine,
        saga: str,
        python: Collection[str] = (),
        surroundings: Surroundings | None = None,
    ) -> None:
        assert isinstance(engine.store, RedisStore)
        self.index, self._store = GuardIndex(engine.store, saga), engine.store
        self.me = f"guard-{secrets.token_hex(4)}"
        self._host, self._pid_space = socket.gethostname(), _pid_space()
        self._python, self._surroundings = frozenset(python), surroundings or Surroundings()
        self._stale_since: dict[GuardRecord, float] = {}

    def join(self) -> None:
        self.heartbeat()
        long_ago = self._store.now() - _FORGET_AFTER_MS
        self.index.erase([record.guard for record in self._records() if record.at < long_ago])

    def heartbeat(self) -> None:
        where = (self._host, os.getpid(), self._pid_space)
        record = GuardRecord(self.me, *where, self._store.now(), self._python, self._surroundings)
        self.index.write(self.me, msgspec.json.encode(record))

    def leave(self) -> None:
        self.index.erase([self.me])

    def running(self) -> list[GuardRecord]:
        fresh = self._store.now() - _STALE_AFTER_MS
        return [
            record for record in self._records() if record.at > fresh and not self._is_dead(record)
        ]

    def liveness(self, guard: str) -> Liveness:
        if guard == self.me:
            return Liveness.RUNNING
        record = next((record for record in self._records() if record.guard == guard), None)
        if record is None:
            return Liveness.SILENT
        if self._is_dead(record):
            return Liveness.DEAD
        if record.at > self._store.now() - _STALE_AFTER_MS:
            return Liveness.RUNNING
        # After an outage or a laptop's sleep every record is stale, so wait for a new heartbeat.
        noticed = self._stale_since.setdefault(record, time.monotonic())
        return (
            Liveness.SILENT
            if time.monotonic() - noticed > 2 * HEARTBEAT_SECONDS
            else Liveness.RUNNING
        )

    def _records(self) -> list[GuardRecord]:
        return [msgspec.json.decode(text, type=GuardRecord) for text in self.index.records()]

    def _is_dead(self, record: GuardRecord) -> bool:
        if (record.host, record.pid_space) != (self._host, self._pid_space):
            return False
        try:
            os.kill(record.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


def who_undoes(backend: Backend, run_id: str) -> UndoingGuard | None:
    """Find the guard that would undo a run. `None` if it is not a guard's run, or is redacted."""
    snapshot = backend.load(run_id, whole=False)
    header = snapshot.state.header
    if not header.saga.startswith(GUARDED) or header.redacted:
        return None
    about = backend.read(snapshot).value(header.input)
    server = about["server"]
    running = backend.engine.insist(GuardRegistry(backend.engine, header.saga).running)
    needed = sources_needed(snapshot.state.plan)
    chosen = responsible_guard(running, header.key, needed, about)
    if chosen and needed <= chosen.python:
        return UndoingGuard(server, chosen.pid, chosen.host)
    wanted = sorted(needed)
    if not chosen and (running or "surroundings" not in about):
        known = [each.surroundings for each in running] or [Surroundings()]
        differing = min((each.differences(header.key, about) for each in known), key=len)
        wanted.append(wanted_of_guard(header.key, differing))
    having = f" with {' and '.join(wanted)}" if wanted else ""
    return UndoingGuard(server + having, None, None)


def responsible_guard(
    running: list[GuardRecord], key: str | None, needed: set[str], about: object
) -> GuardRecord | None:
    """Choose which running guard looks after a session, whose input is `about`.

    The one that opened it comes first, since its server may hold the effects in memory. Next comes
    one that has the declarations in Python that are `needed`.
    """
    owner = owner_of(key)
    return min(
        (r for r in running if r.guard == owner or not r.surroundings.differences(key, about)),
        key=lambda record: (record.guard != owner, len(needed - record.python), record.guard),
        default=None,
    )
