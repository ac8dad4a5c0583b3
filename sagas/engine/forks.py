"""Keeping forks out of a background thread's work.

A forked process inherits every lock as it was, but not the thread that would release it. Celery
forks whenever it replaces a pool process, and takes locks even to read `app.amqp`.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Work that lasts longer is waiting for a server, and the pool must not wait with it.
_LONGEST_WAIT_SECONDS = 1.0
_POLL_SECONDS = 0.002

# Sets of thread ids, since a lock here would have the very problem that this solves.
_working: set[int] = set()
_forking: set[int] = set()


@contextmanager
def between_forks() -> Iterator[None]:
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
