"""What a worker's main process does with a call's message: taking it, and seeing its call die."""

import logging
from functools import partial
from typing import Any

from celery.exceptions import NotRegistered, TimeLimitExceeded
from celery.worker import strategy
from celery.worker.request import Request

from sagas.engine.call import describe_error
from sagas.transport.handoff import TERMS, terms_of
from sagas.transport.reporter import Report

log = logging.getLogger("sagas")


class AttemptFailed(Exception):
    """Shows an attempt that did not land as a failed task. The engine already knows.

    It names the error's class and never quotes its text, which may hold a run's values.
    """


class CallRequest(Request):
    """Lives in the worker's main process, which outlives a pool process.

    A death may be reported twice, or after the call's own report. The store takes only the first.
    """

    _process: int | None = None

    def on_accepted(self, pid: Any, time_accepted: float) -> None:
        task: Any = self.task
        if task.reporter.has_pool_processes:
            self._process = pid
            task.reporter.watch(pid, self._death(f"its pool process, {pid}, died"))
        super().on_accepted(pid, time_accepted)

    def on_timeout(self, soft: bool, timeout: float) -> None:
        if not soft:
            task: Any = self.task
            report = self._death(f"its worker ended it at the hard time limit, {timeout:g} s")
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
            task.reporter.submit(self._death(describe_error(error)))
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
            request: Any = self
            request._on_ack(log, request._connection_errors)

    def _death(self, how: str) -> Report:
        task: Any = self.task
        return partial(task.report_death, self.args, self.id, how)


def receive(task: Any, app: Any, consumer: Any, **options: Any) -> Any:
    """Celery's strategy, less a stall of green pools.

    A greenlet acknowledges only once the consumer yields. A consumer that is then at its prefetch
    limit asks Redis for nothing, and sleeps for 2 s. So it acknowledges, once the pool has room.
    """
    default: Any = strategy.default
    handle = default(task, app, consumer, **options)
    if task.hands_off:
        handle = partial(_handle_with_terms, handle, consumer)
    if not consumer.pool.is_green:
        return handle

    def handle_green(message: Any, body: Any, ack: Any, reject: Any, callbacks: Any) -> None:
        started: list[Request] = []
        handle(message, body, ack, reject, [*callbacks, started.append])
        limit = getattr(message.channel, "qos", None)
        if started and limit and not limit.can_consume():
            started[0].acknowledge()

    return handle_green


def _handle_with_terms(handle: Any, consumer: Any, message: Any, *rest: Any) -> Any:
    message.headers[TERMS] = list(terms_of(consumer))
    return handle(message, *rest)
