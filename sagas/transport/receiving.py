"""What a worker's main process does with a call: it receives the message, and reports a death."""

import atexit
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from celery.exceptions import NotRegistered, TimeLimitExceeded
from celery.worker import strategy
from celery.worker.request import Request

from sagas.engine.call import describe_error
from sagas.engine.forks import PerProcess, between_forks
from sagas.transport import compat
from sagas.transport.handoff import STATE_HEADER, worker_state

log = logging.getLogger("sagas")


_POLL_SECONDS = 0.05
_EXIT_SECONDS = 5

PendingReport = Callable[[], None]


class AttemptFailed(Exception):
    """Shows an attempt that did not land as a failed task. The engine already knows.

    It names the error's class and never quotes its text, which may hold a run's values.
    """


class CallRequest(Request):
    """Tells the store when a call's pool process dies or is killed.

    It lives in the worker's main process. A death may be reported twice, or after the call's own
    report, and the store takes only the first.
    """

    _process: int | None = None

    def on_accepted(self, pid: Any, time_accepted: float) -> None:
        task: Any = self.task
        if task.reporter.has_pool_processes:
            self._process = pid
            task.reporter.watch(pid, self._death_report(f"its pool process, {pid}, died"))
        super().on_accepted(pid, time_accepted)

    def on_timeout(self, soft: bool, timeout: float) -> None:
        if not soft:
            task: Any = self.task
            report = self._death_report(
                f"its worker ended it at the hard time limit, {timeout:g} s"
            )
            if self._process:
                # The process is killed only after this, and until then its call may go on.
                task.reporter.watch(self._process, report)
            else:
                task.reporter.submit(report)
        super().on_timeout(soft, timeout)

    def on_failure(
        self, exc_info: Any, send_failed_event: bool = True, return_ok: bool = False
    ) -> Any:
        task: Any = self.task
        error = getattr(exc_info.exception, "exc", exc_info.exception)
        if not return_ok and isinstance(error, NotRegistered):
            task.reporter.submit(partial(task.report_missing, self.args, self.hostname))
        elif not return_ok and not isinstance(error, TimeLimitExceeded):
            task.reporter.submit(self._death_report(describe_error(error)))
        return super().on_failure(exc_info, send_failed_event, return_ok)

    def send_event(self, type: str, **fields: Any) -> None:
        super().send_event(type, **fields)
        if type == "task-cancelled" or fields.get("terminated"):
            # To Celery a task that it cut short has not failed, but its call may have landed.
            error = AttemptFailed("unknown: its worker was told to end it")
            super().send_event("task-failed", exception=repr(error))

    def acknowledge(self) -> None:
        # Celery sets the flag after the broker's reply, and two greenlets may be here at once.
        if not self.acknowledged:
            self.acknowledged = True
            compat.send_ack(self)

    def _death_report(self, how: str) -> PendingReport:
        task: Any = self.task
        return partial(task.report_death, self.args, self.id, how)


def receive(task: Any, app: Any, consumer: Any, **options: Any) -> Any:
    """Celery's default task strategy, with hand-off's header and a fix for green pools.

    A greenlet acknowledges only once the consumer yields. A consumer that is then at its prefetch
    limit asks Redis for nothing, and sleeps for 2 s. So here the consumer acknowledges the message
    itself, once the pool has room.
    """
    default: Any = strategy.default
    handle = default(task, app, consumer, **options)
    if task.hands_off:
        handle = partial(_handle_with_state, handle, consumer)
    if not consumer.pool.is_green:
        return handle

    def handle_green(message: Any, body: Any, ack: Any, reject: Any, callbacks: Any) -> None:
        started: list[Request] = []
        handle(message, body, ack, reject, [*callbacks, started.append])
        limit = getattr(message.channel, "qos", None)
        if started and limit and not limit.can_consume():
            started[0].acknowledge()

    return handle_green


def _handle_with_state(handle: Any, consumer: Any, message: Any, *rest: Any) -> Any:
    message.headers[STATE_HEADER] = list(worker_state(consumer))
    return handle(message, *rest)


class Reporter:
    """Watches pool processes and writes reports on a thread, so the worker never waits for Redis.

    Celery's event loop usually notices a death at once, but can be seconds late. A worker with no
    event loop waits `worker_lost_wait` for a result in the pipe, though a call's result goes to the
    store.
    """

    def __init__(self) -> None:
        self.has_pool_processes = False
        self.after_death: Callable[[], object] = lambda: None
        self._watched: dict[int, PendingReport] = {}
        self._due: deque[PendingReport] = deque()
        self._thread = PerProcess(
            lambda: threading.Thread(target=self._run, name="sagas-reporter", daemon=True),
            self._start,
        )

    def submit(self, report: PendingReport) -> None:
        self._due.append(report)
        self._thread.get()

    def watch(self, pid: int, report: PendingReport) -> None:
        """Make this report when that process ends, in place of any earlier one.

        Celery does not tell a request class about success, so the call may be over by then.
        """
        self._watched[pid] = report
        self._thread.get()

    def _start(self, thread: threading.Thread) -> None:
        thread.start()
        atexit.register(self._finish, os.getpid())

    def _run(self) -> None:
        while True:
            self._check_processes()
            if not self._due:
                time.sleep(_POLL_SECONDS)
                continue
            try:
                with between_forks():
                    self._due[0]()
            except Exception:
                log.exception("A report from the worker's main process was not stored.")
            self._due.popleft()

    def _check_processes(self) -> None:
        for pid in list(self._watched):
            if _has_ended(pid) and (report := self._watched.get(pid)):
                # In this order, an exiting worker finds it in one place or the other.
                self._due.append(report)
                self._watched.pop(pid, None)
                self.after_death()

    def _finish(self, owner: int) -> None:
        """At exit, report the calls of any pool processes that the worker killed as it stopped."""
        if owner != os.getpid():
            return
        self._check_processes()
        give_up = time.monotonic() + _EXIT_SECONDS
        while self._due and time.monotonic() < give_up:
            time.sleep(_POLL_SECONDS)


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        # A pool that is draining, or has lost its broker, is slow to reap. WNOWAIT doesn't reap.
        peek = getattr(os, "waitid", None)
        return bool(peek and peek(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))
    except ProcessLookupError:
        return True
    except OSError:
        # It is a fork server's child, or has changed its user.
        return False
