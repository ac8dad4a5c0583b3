"""Django keeps its database connections by thread, and the tasks on an event loop share one.

A signal handler may set a connection up for its task, as when it chooses a tenant's schema. So each
such task takes the connections away while it waits, and lends them to the thread of its queries.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from sagas.engine.yielding import around_waits, can_yield

_taken: ContextVar[Sequence[Any]] = ContextVar("sagas_django_connections", default=())


def close_django_connections() -> None:
    """Those of this thread. Django opens new ones when they are next needed."""
    if db := sys.modules.get("django.db"):
        # Django may be imported and have no settings.
        with suppress(Exception):
            db.connections.close_all()


@contextmanager
def kept_for_this_task() -> Iterator[None]:
    """Enter it around the whole task, with its signal handlers."""
    if "django.db" not in sys.modules or not can_yield():
        yield
        return
    taken: list[Any] = []

    @contextmanager
    def away() -> Iterator[None]:
        taken[:] = _take()
        try:
            yield
        finally:
            _drop()
            _put(taken)

    token = _taken.set(taken)
    try:
        with around_waits(away):
            yield
    finally:
        _taken.reset(token)
        _drop()


def of_this_task() -> Sequence[Any]:
    return _taken.get()


@contextmanager
def using(connections: Sequence[Any]) -> Iterator[None]:
    """Make these the connections of this thread, and close them afterwards."""
    connections = [*connections]
    for each in connections:
        each.inc_thread_sharing()
    _put(connections)
    try:
        yield
    finally:
        _drop()
        for each in connections:
            each.dec_thread_sharing()


def _drop() -> None:
    close_django_connections()
    _take()


def _take() -> list[Any]:
    taken: list[Any] = []
    # Django may be missing, or have no settings.
    with suppress(Exception):
        handler = sys.modules["django.db"].connections
        for each in handler.all(initialized_only=True):
            del handler[each.alias]
            taken.append(each)
    return taken


def _put(connections: Sequence[Any]) -> None:
    for each in connections:
        sys.modules["django.db"].connections[each.alias] = each
