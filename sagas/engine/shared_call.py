"""A check that hundreds of callers may want at once, and that one of them makes for all."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

from sagas.core.errors import StoreRefusal, StoreUnavailable
from sagas.engine.yielding import can_yield, wait_for_job

E = TypeVar("E", bound=Exception)
Ending = bool | StoreUnavailable
"""Whether a call was made to its end, or else the store's failure."""


def own_copy(error: E) -> E:
    """For one of the callers that share a failure.

    Raising an error links it to the one that is being handled, which may hold a caller's secret.
    """
    copy = type(error).__new__(type(error), *error.args)
    copy.args = error.args
    vars(copy).update(vars(error))
    if isinstance(error.__cause__, Exception):
        copy.__cause__ = own_copy(error.__cause__)
    return copy


class SharedCall:
    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self._running: dict[int, Future[Ending]] = {}
        """By process, since a fork leaves its maker behind."""

    def make_if(self, is_needed: Callable[[], object]) -> None:
        """Return once it is not needed, or once a call that began after this one has ended."""
        is_first = True
        while is_needed():
            mine, pid = Future[Ending](), os.getpid()
            try:
                if (job := self._running.setdefault(pid, mine)) is mine:
                    return self._lead(pid, mine)
            except BaseException:
                self._end(pid, mine, False)
                raise
            ending = wait_for_job(job)
            if ending is True and not is_first:
                return None
            # A refusal from before this call is no answer to it.
            is_old_refusal = is_first and isinstance(ending, StoreRefusal)
            if isinstance(ending, StoreUnavailable) and not is_old_refusal:
                raise own_copy(ending)
            is_first = False
        return None

    def _lead(self, pid: int, job: Future[Ending]) -> None:
        if not can_yield():
            self._call(pid, job)
            return
        # Others must not wait on a loop that may be blocked, nor for a helper that waits for them.
        own: Future[None] = Future()

        def call() -> None:
            try:
                self._call(pid, job)
                own.set_result(None)
            except BaseException as error:
                own.set_exception(error)

        run = copy_context().run
        threading.Thread(target=run, args=(call,), name="sagas-check", daemon=True).start()
        wait_for_job(own)

    def _call(self, pid: int, job: Future[Ending]) -> None:
        try:
            self._function()
        except BaseException as error:
            # Any other error may be the caller's own, such as its time limit.
            self._end(pid, job, error if isinstance(error, StoreUnavailable) else False)
            raise
        self._end(pid, job, True)

    def _end(self, pid: int, job: Future[Ending], ending: Ending) -> None:
        if self._running.get(pid) is job:
            self._running.pop(pid, None)
        with suppress(InvalidStateError):
            job.set_result(ending)
