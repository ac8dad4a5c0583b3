"""Under Sentinel, whether the server that confirmed a write is still the master.

`WAIT` alone can't tell. A master that is being replaced while it is up keeps its other replicas
for a moment, and they confirm writes that the promoted one will never get.
"""

import time
from typing import Any

import redis

# A Sentinel that is down would otherwise cost every claim a timeout.
_SHUN_SECONDS = 10
_CHANGING = ("failover_in_progress", "o_down")


class Fence:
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
