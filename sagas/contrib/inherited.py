"""A client that was used before a fork has connections which its parent and siblings also hold."""

import os
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from sagas.engine.forks import PerProcess

# A worker imports its steps before it forks.
_IMPORTED_BY = os.getpid()
_seen = PerProcess(lambda: (threading.Lock(), WeakSet[Any]()))


def once_after_fork(client: object, drop_connections: Callable[[], object]) -> None:
    """Call the function the first time that a forked process meets this client."""
    if os.getpid() != _IMPORTED_BY:
        lock, seen = _seen.get()
        with lock:
            if client not in seen:
                drop_connections()
                seen.add(client)
