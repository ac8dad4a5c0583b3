"""Which guards of a server are running, and which of them answers for a session."""

import os
import secrets
import socket
import time
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from sagas.api.backend import Backend
from sagas.core.messages import GUARDED
from sagas.engine.engine import Engine
from sagas.store.redis.guard_index import GuardIndex
from sagas.store.redis.store import RedisStore

BEAT_SECONDS = 2.0
_LASTS = 10_000
_FORGOTTEN_AFTER = 3_600_000


class Life(Enum):
    RUNNING = auto()
    SILENT = auto()
    """It has left, or says nothing. It may yet wake and report a call."""
    DEAD = auto()


class Note(msgspec.Struct, frozen=True):
    guard: str
    host: str
    pid: int
    pid_space: str
    at: int


class Carrier(NamedTuple):
    """The guard that will carry an undo out. With no pid, the next one to start."""

    server: str
    pid: int | None
    host: str | None

    @property
    def sentence(self) -> str:
        if self.pid is None:
            return f"No guard for {self.server} is running. The next one will carry it out."
        where = f"pid {self.pid} on {self.host}"
        return f"The running guard for {self.server} ({where}) will carry it out."


def owner_of(key: str | None) -> str:
    """A session's key is its guard's name and a number."""
    return (key or "").rpartition("-")[0]


def _pid_space() -> str:
    """Containers can share a host name, and not their pids."""
    with suppress(OSError):
        return os.readlink("/proc/self/ns/pid")
    return ""


class Roster:
    def __init__(self, engine: Engine, saga: str) -> None:
        assert isinstance(engine.store, RedisStore)
        self.index, self._store = GuardIndex(engine.store, saga), engine.store
        self.me = f"guard-{secrets.token_hex(4)}"
        self._host, self._pid_space = socket.gethostname(), _pid_space()
        self._lapsed: dict[Note, float] = {}

    def join(self) -> None:
        self.beat()
        long_ago = self._store.now() - _FORGOTTEN_AFTER
        self.index.erase([note.guard for note in self._notes() if note.at < long_ago])

    def beat(self) -> None:
        note = Note(self.me, self._host, os.getpid(), self._pid_space, self._store.now())
        self.index.write(self.me, msgspec.json.encode(note))

    def leave(self) -> None:
        self.index.erase([self.me])

    def running(self) -> list[Note]:
        fresh = self._store.now() - _LASTS
        return [note for note in self._notes() if note.at > fresh and not self._is_dead(note)]

    def life(self, guard: str) -> Life:
        if guard == self.me:
            return Life.RUNNING
        note = next((note for note in self._notes() if note.guard == guard), None)
        if note is None:
            return Life.SILENT
        if self._is_dead(note):
            return Life.DEAD
        if note.at > self._store.now() - _LASTS:
            return Life.RUNNING
        # After an outage or a laptop's sleep every note is old, so its writer gets a chance.
        noticed = self._lapsed.setdefault(note, time.monotonic())
        return Life.SILENT if time.monotonic() - noticed > 2 * BEAT_SECONDS else Life.RUNNING

    def _notes(self) -> list[Note]:
        return [msgspec.json.decode(text, type=Note) for text in self.index.notes()]

    def _is_dead(self, note: Note) -> bool:
        if (note.host, note.pid_space) != (self._host, self._pid_space):
            return False
        try:
            os.kill(note.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


def who_undoes(backend: Backend, run_id: str) -> Carrier | None:
    """`None` for a run that is no guard's, or that can no longer be undone."""
    snapshot = backend.load(run_id, whole=False)
    header = snapshot.state.header
    if not header.saga.startswith(GUARDED) or header.redacted:
        return None
    server = backend.read(snapshot).value(header.input)["server"]
    running = backend.engine.insist(Roster(backend.engine, header.saga).running)
    chosen = heir(running, owner_of(header.key))
    return Carrier(server, chosen.pid, chosen.host) if chosen else Carrier(server, None, None)


def heir(running: list[Note], owner: str) -> Note | None:
    """The session's own guard comes first: its server may hold the effects in memory."""
    return min(running, key=lambda note: (note.guard != owner, note.guard), default=None)
