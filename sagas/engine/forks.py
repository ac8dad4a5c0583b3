"""Living with forks: values that each process has its own of, and work that no fork may split.

A forked process inherits every lock and socket as it was, but none of its parent's threads. Celery
forks whenever it replaces a pool process, and takes locks even to read `app.amqp`.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")

# Work that lasts longer is waiting for a server, and the pool must not wait with it.
_LONGEST_WAIT_SECONDS = 1.0
_POLL_SECONDS = 0.002

# Sets of thread ids, since a lock here would have the very problem that this solves.
_working: set[int] = set()
_forking: set[int] = set()


class PerProcess(Generic[T]):
    """A value that each process makes for itself, at first use.

    It takes no lock, so two threads may both `make` one. Only the one that is kept is given to
    `start`. A parent's value is never touched in its child, since closing it could harm the parent.
    """

    def __init__(
        self, make: Callable[[], T], start: Callable[[T], object] = lambda value: None
    ) -> None:
        self._make, self._start = make, start
        self._values: dict[int, T] = {}

    def get(self) -> T:
        if (pid := os.getpid()) in self._values:
            return self._values[pid]
        made = self._make()
        if (kept := self._values.setdefault(pid, made)) is made:
            self._start(made)
        return kept

    def peek(self) -> T | None:
        """This process's value, if it has been made."""
        return self._values.get(os.getpid())

    def pop(self) -> T | None:
        """Forget this process's value, and return it."""
        return self._values.pop(os.getpid(), None)


@contextmanager
def between_forks() -> Iterator[None]:
    """Hold up other threads' forks until the block ends, so no child inherits a lock of its."""
    me = threading.get_ident()
    _working.add(me)
    while _forking:
        _working.discard(me)
        time.sleep(_POLL_SECONDS)
        _working.add(me)
    try:
        yield
    finally:
        _working.discard(me)


def _before() -> None:
    me, give_up = threading.get_ident(), time.monotonic() + _LONGEST_WAIT_SECONDS
    _forking.add(me)
    while _working - {me} and time.monotonic() < give_up:
        time.sleep(_POLL_SECONDS)


def _after_in_parent() -> None:
    _forking.discard(threading.get_ident())


def _after_in_child() -> None:
    _working.clear()
    _forking.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child
    )
