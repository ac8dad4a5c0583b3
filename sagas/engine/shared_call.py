"""A check that hundreds of callers may want at once, and that one of them makes for all."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import copy_context

from sagas.core.errors import StoreRefusal, StoreUnavailable
from sagas.engine.yielding import can_yield, wait_for_job


class SharedCall:
    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self._running: dict[int, Future[bool]] = {}
        """By process, since a fork leaves its maker behind. Each says if it was made to its end."""

    def make_if(self, is_needed: Callable[[], object]) -> None:
        """Return once it is not needed, or once a call that began after this one has ended."""
        is_first = True
        while is_needed():
            mine, pid = Future[bool](), os.getpid()
            try:
                if (job := self._running.setdefault(pid, mine)) is mine:
                    return self._lead(pid, mine)
            except BaseException:
                self._end(pid, mine, None)
                raise
            try:
                if wait_for_job(job) and not is_first:
                    return None
            except StoreRefusal:
                # A refusal from before this call is no answer to it.
                if not is_first:
                    raise
            is_first = False
        return None

    def _lead(self, pid: int, job: Future[bool]) -> None:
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

    def _call(self, pid: int, job: Future[bool]) -> None:
        try:
            self._function()
        except BaseException as error:
            # Any other error may be the caller's own, such as its time limit.
            self._end(pid, job, error if isinstance(error, StoreUnavailable) else None)
            raise
        self._end(pid, job, None, made=True)

    def _end(
        self, pid: int, job: Future[bool], error: Exception | None, *, made: bool = False
    ) -> None:
        if self._running.get(pid) is job:
            self._running.pop(pid, None)
        with suppress(InvalidStateError):
            if error:
                job.set_exception(error)
            else:
                job.set_result(made)
