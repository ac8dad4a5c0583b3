"""Stopping a task of the async pool, which has no process to signal."""

import ctypes
import math
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")


class TaskStopped(BaseException):
    """The task was terminated, or passed its hard time limit."""

    def __init__(self) -> None:
        super().__init__("its worker was told to end it")


class Stopper:
    """Raises an exception in the code that a task has marked as safe to interrupt.

    A thread gets it at its next line of Python, so not while it is blocked in a system call.
    """

    __slots__ = ("_lock", "_thread", "cancel", "deadline", "on_deadline", "stopped")

    def __init__(self) -> None:
        self.stopped: type[BaseException] | None = None
        """What it was told to raise, if anything."""
        self.deadline = math.inf
        """When `on_deadline` is due, by `time.monotonic`."""
        self.on_deadline: Callable[[], object] = tuple
        self.cancel: Callable[[], object] | None = None
        """Cancels the task's coroutine, while it has one. Any thread may call it."""
        self._thread: int | None = None
        self._lock = threading.RLock()

    def stop(self, kind: type[BaseException]) -> None:
        self.stopped = kind
        if cancel := self.cancel:
            cancel()
        self.raise_inside(kind)

    def enforce_deadline(self, now: float) -> None:
        # Under the lock, or it could strike the next call that is handed to the same task.
        with self._lock:
            if now >= self.deadline and self._thread is not None:
                self.deadline = math.inf
                self.on_deadline()

    def raise_inside(self, kind: type[BaseException]) -> None:
        with self._lock:
            if self._thread is not None:
                thread = ctypes.c_ulong(self._thread)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(kind))

    def call(self, function: Callable[[], T]) -> T:
        """Call a function in this thread, as code that may be interrupted."""
        try:
            try:
                self._thread = threading.get_ident()
                if self.stopped:
                    raise self.stopped
                return function()
            finally:
                self._leave()
        finally:
            # The exception may have struck the first try at leaving.
            self._leave()

    def _leave(self) -> None:
        with self._lock:
            self._thread, self.deadline = None, math.inf
        _take_pending()


def _take_pending() -> Any:
    """Entering any Python function raises an exception that is pending for its thread."""


STOPPER: ContextVar[Stopper | None] = ContextVar("sagas_stopper", default=None)
"""Set by the async pool, for a task that makes calls."""
