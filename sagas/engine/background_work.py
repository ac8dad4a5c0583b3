"""The threads and tasks that a call leaves at work when it raises.

Cancelling `asyncio.to_thread` does not stop its thread, and one error in `asyncio.gather` does not
stop the rest. Any of them may yet send the request, so the attempt ends only when they have.

Only work that is meant to finish is waited for. A client's background thread or task never would.
"""

import asyncio
import math
import socket
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import cache, wraps
from typing import Any, TypeVar

from sagas.engine import telemetry, yielding

T = TypeVar("T")

_POLL_SECONDS = 0.02
# The functions that wait for one thread, by module and name, and what each calls that thread.
_WAITS_FOR = {
    ("threading", "join"): "self",
    ("anyio._backends._asyncio", "run_sync_in_worker_thread"): "worker",
}


class BackgroundWork:
    def __init__(self) -> None:
        self._jobs: set[Future[Any]] = set()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._gathered: set[asyncio.Task[Any]] = set()
        self._threads: set[threading.Thread] = set()
        self._open = True

    def add_job(self, job: Future[Any]) -> None:
        if self._open:
            self._jobs.add(job)
            job.add_done_callback(self._jobs.discard)

    def add_task(self, task: asyncio.Task[Any], *, gathered: bool = False) -> None:
        if self._open:
            self._tasks.add(task)
            if gathered:
                self._gathered.add(task)
            task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._gathered.discard(task)

    def has(self, task: asyncio.Task[Any] | None) -> bool:
        return task in self._tasks

    def add_threads_behind(self, error: BaseException) -> None:
        """Add the threads that the call was waiting for when it raised."""
        for each in errors_behind(error):
            for frame, _ in traceback.walk_tb(each.__traceback__):
                name = _WAITS_FOR.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name))
                if name and isinstance(thread := frame.f_locals.get(name), threading.Thread):
                    self._threads.add(thread)

    def close(self) -> None:
        self._open = False

    @property
    def at_work(self) -> bool:
        # Before Python 3.13, a thread whose `join` was interrupted says that it is not alive.
        alive = self._threads and not self._threads.isdisjoint(threading.enumerate())
        return bool(alive) or self._has_tasks or not all(job.done() for job in self._jobs.copy())

    @property
    def _has_tasks(self) -> bool:
        return not all(task.done() for task in self._tasks.copy())

    def wait(self, deadline: float, patience: float = math.inf) -> None:
        """Wait for the work to end. Gathered tasks are cancelled at the call's deadline."""
        until = time.monotonic() + patience
        while self._has_tasks and time.monotonic() < until:
            for task in self._gathered.copy() if time.monotonic() >= deadline else ():
                self._gathered.discard(task)
                task.get_loop().call_soon_threadsafe(task.cancel)
            yielding.sleep(_POLL_SECONDS)
        # Or a client that polls in the background, with the call's context, would never let it end.
        self.close()
        while self.at_work and time.monotonic() < until:
            yielding.sleep(_POLL_SECONDS)


_current: ContextVar[BackgroundWork | None] = ContextVar("sagas_background_work", default=None)


@contextmanager
def collecting(work: BackgroundWork | None) -> Iterator[None]:
    """Note in `work` what the block starts. Give `None` for a call that has no effect."""
    _watch_executors()
    token = _current.set(work)
    try:
        yield
    finally:
        _current.reset(token)


def errors_behind(error: BaseException) -> Iterator[BaseException]:
    """The error, its causes and contexts, and a group's members, nearest first."""
    queue, seen = deque([error]), set()
    while queue:
        if id(each := queue.popleft()) not in seen:
            seen.add(id(each))
            yield each
            queue += (link for link in (each.__cause__, each.__context__) if link is not None)
            queue += each.exceptions if isinstance(each, BaseExceptionGroup) else ()


def as_job(function: Callable[[], T]) -> Callable[[], T]:
    """Count a function as the call's work until it has run, as one given to a thread would be."""
    if (work := _current.get()) is None:
        return function
    work.add_job(job := Future[None]())

    def run() -> T:
        try:
            return function()
        finally:
            job.set_result(None)

    return run


def add_current_task() -> None:
    if (work := _current.get()) and (task := asyncio.current_task()):
        work.add_task(task)


class Task(asyncio.Task[Any]):
    """Counts as a call's background work once one of the call's own tasks gathers or shields it."""

    def __init__(self, *args: Any, **named: Any) -> None:
        self._work, self.subject = _current.get(), telemetry.SUBJECT.get()
        super().__init__(*args, **named)

    def add_done_callback(
        self, callback: Callable[[Any], object], /, *, context: Context | None = None
    ) -> None:
        super().add_done_callback(callback, context=copy_context() if context is None else context)
        waiter = getattr(callback, "__qualname__", "").partition(".")[0]
        work = self._work if waiter in ("gather", "shield") else None
        if work and work.has(asyncio.current_task(self.get_loop())):
            work.add_task(self, gathered=waiter == "gather")


@cache
def _watch_executors() -> None:
    """Done at the first call, so that a process which runs no step is left as it was."""
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @wraps(submit)
    def submit_and_note(pool: Any, function: Any, /, *args: Any, **named: Any) -> Future[Any]:
        job = submit(pool, function, *args, **named)
        if (work := _current.get()) and not _is_lookup(function):
            work.add_job(job)
        return job

    # `to_thread`, `run_in_executor`, `sync_to_async` and a step's own pool all come through here.
    ThreadPoolExecutor.submit = submit_and_note  # type: ignore[method-assign]


def _is_lookup(function: object) -> bool:
    """asyncio resolves names in a thread. One that is slow sends no request."""
    return getattr(function, "__wrapped__", function) is socket.getaddrinfo
