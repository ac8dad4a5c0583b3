"""What a worker's main process tells the store, chiefly that a pool process has died.

Celery's event loop usually notices at once, but can be seconds late. A worker with no event loop
waits `worker_lost_wait` for a result in the pipe, though a call's result goes to the store.
"""

import atexit
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable

from sagas.engine.forks import between_forks

log = logging.getLogger("sagas")

_POLL_SECONDS = 0.05
_EXIT_SECONDS = 5

Report = Callable[[], None]


class Reporter:
    """One thread makes the reports, since the worker's own must never wait for the store."""

    def __init__(self) -> None:
        self.has_pool_processes = False
        self.after_death: Callable[[], object] = lambda: None
        self._watched: dict[int, Report] = {}
        self._due: deque[Report] = deque()
        self._threads: dict[int, threading.Thread] = {}

    def submit(self, report: Report) -> None:
        self._due.append(report)
        self._start()

    def watch(self, pid: int, report: Report) -> None:
        """Make this report when that process ends, in place of any earlier one.

        Celery tells a request class of no success, so the report may be of a call that is over.
        """
        self._watched[pid] = report
        self._start()

    def _start(self) -> None:
        if os.getpid() not in self._threads:
            thread = threading.Thread(target=self._run, name="sagas-reporter", daemon=True)
            if self._threads.setdefault(os.getpid(), thread) is thread:
                thread.start()
                atexit.register(self._finish, os.getpid())

    def _run(self) -> None:
        while True:
            self._look()
            if not self._due:
                time.sleep(_POLL_SECONDS)
                continue
            try:
                with between_forks():
                    self._due[0]()
            except Exception:
                log.exception("A report from the worker's main process was not stored.")
            self._due.popleft()

    def _look(self) -> None:
        for pid in list(self._watched):
            if _has_ended(pid) and (report := self._watched.get(pid)):
                # In this order, an exiting worker finds it in one place or the other.
                self._due.append(report)
                self._watched.pop(pid, None)
                self.after_death()

    def _finish(self, owner: int) -> None:
        """A worker that kills its pool on the way out still says so."""
        if owner != os.getpid():
            return
        self._look()
        give_up = time.monotonic() + _EXIT_SECONDS
        while self._due and time.monotonic() < give_up:
            time.sleep(_POLL_SECONDS)


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        # A pool that is draining, or has lost its broker, is slow to reap. WNOWAIT leaves it that.
        peek = getattr(os, "waitid", None)
        return bool(peek and peek(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))
    except ProcessLookupError:
        return True
    except OSError:
        # It is a fork server's child, or has changed its user.
        return False
