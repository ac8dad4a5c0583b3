"""The Redis commands that guards need: their heartbeats, and their sessions by status."""

from collections.abc import Collection

from sagas.store.redis.store import RedisStore


class GuardIndex:
    def __init__(self, store: RedisStore, saga: str) -> None:
        self._store, self._saga, self._key = store, saga, store.keys.guards(saga)

    def records(self) -> list[bytes]:
        return list(self._store.command("HVALS", self._key))

    def write(self, guard: str, record: bytes) -> None:
        self._store.command("HSET", self._key, guard, record)

    def erase(self, guards: Collection[str]) -> None:
        if guards:
            self._store.command("HDEL", self._key, *guards)

    def sessions(self, status: str) -> list[str]:
        """Return the ids of this server's sessions that have that status.

        Redis walks the smaller index, so an application's many runs cost a guard nothing.
        """
        keys = self._store.keys
        found = self._store.command("ZINTER", 2, keys.saga(self._saga), keys.status(status))
        return [run_id.decode() for run_id in found]
