"""Makes a killed Redis forget its newest writes, as a power cut does with a lazy fsync."""

import os
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

LOST_SECONDS = 1.0
"""What `appendfsync everysec` puts at risk."""


class _LogPosition(NamedTuple):
    at: float
    log: Path
    size: int


class PowerCuts:
    def __init__(self, redis_folder: Path) -> None:
        self._folder = redis_folder / "appendonlydir"
        self._marks: deque[_LogPosition] = deque()

    def note(self) -> None:
        """Remember how far the log has come. Call it often."""
        now, log = time.time(), self._newest_log()
        self._marks.append(_LogPosition(now, log, log.stat().st_size))
        while len(self._marks) > 1 and self._marks[1].at <= now - LOST_SECONDS:
            self._marks.popleft()

    def cut(self) -> tuple[float, float]:
        """Truncate a dead Redis's log. Returns the times between which its writes may be lost."""
        mark, log = self._marks[0], self._newest_log()
        # After a rewrite has begun, only the log that it opened is cut.
        os.truncate(log, mark.size if log == mark.log else 0)
        self._marks.clear()
        return mark.at, time.time()

    def _newest_log(self) -> Path:
        logs = self._folder.glob("appendonly.aof.*.incr.aof")
        return max(logs, key=lambda path: int(path.name.split(".")[2]))
