"""Runs a handed-off call as a Celery task, with the signals and events that a message would get."""

import ctypes
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from celery.app import trace

from sagas.core.messages import CallMessage
from sagas.engine.call import CallResult
from sagas.engine.handoff import LONGEST_SECONDS
from sagas.engine.stopping import STOPPER
from sagas.engine.timeouts import Interruption
from sagas.engine.yielding import can_yield
from sagas.transport.messages import describe, identify, task_name
from sagas.transport.publish import Publisher

log = logging.getLogger("sagas")

STATE_HEADER = "sagas_terms"
HANDED_OFF_CALL = "sagas_work"
# Handed-off calls run under the first task's hard time limit. Their own may be this much longer.
_SPARE_SECONDS = 120
# A chain on the event loop holds one slot of hundreds, and at full load it waits for the CPU.
_LONGEST_ON_LOOP = 10.0


class WorkerState(NamedTuple):
    """What remote control can change, and so only a worker's main process knows."""

    sends_events: bool
    rate_limited: list[str]


def worker_state(consumer: Any) -> WorkerState:
    """Read the state in the main process, to send with a task to its pool process."""
    events = consumer.event_dispatcher
    return WorkerState(
        bool(events and events.enabled and (not events.groups or "task" in events.groups)),
        [name for name, bucket in consumer.task_buckets.items() if bucket],
    )


class StopFlag:
    """Set when the worker is stopping. It is shared with pool processes, forked or spawned."""

    def __init__(self, *, shared: bool = False) -> None:
        self._flag: Any = ctypes.c_byte()
        if shared:
            from billiard.sharedctypes import RawValue

            self._flag = RawValue(ctypes.c_byte)

    def set(self, *_: object, **__: object) -> None:
        self._flag.value = 1

    def __bool__(self) -> bool:
        return bool(self._flag.value)


class TaskRelay:
    """Runs the calls that follow one task, in that task's process and with no message."""

    def __init__(
        self,
        first: Any,
        queue: str,
        namespace: str,
        publisher: Publisher,
        stopping: StopFlag,
        interruption: Interruption,
    ) -> None:
        self._interruption = interruption
        self._first, self._request, self._queue = first, first.request, queue
        self._namespace, self._publisher, self._stopping = namespace, publisher, stopping
        self._worker = WorkerState(*getattr(self._request, STATE_HEADER))
        self._parent, self._broker_is_away = self._request.id, False
        self._stopper, self._on_loop = STOPPER.get(), can_yield()
        self.longest = _LONGEST_ON_LOOP if self._on_loop else LONGEST_SECONDS

    def accepts(self, message: CallMessage) -> bool:
        name = task_name(self._namespace, message.task)
        task = self._first.app.tasks.get(name)
        if task is None or self._stopping or self._broker_is_away:
            return False
        if name in self._worker.rate_limited or self._interruption.happened:
            return False
        if self._stopper and (self._stopper.stopped or task.runs_on_loop() is (not self._on_loop)):
            return False
        # `task_annotations` can remove a task's time limit, and then the pool's applies.
        limit, first_limit = task.time_limit, self._first.time_limit
        if not (limit and first_limit) or limit > first_limit + _SPARE_SECONDS:
            return False
        try:
            return self._publisher.route(message) == self._queue
        except Exception:
            return False

    def run(self, message: CallMessage, task: str, work: Callable[[], CallResult]) -> None:
        name, app = task_name(self._namespace, message.task), self._first.app
        request = {
            "id": task,
            "task": name,
            "root_id": message.run_id,
            "parent_id": self._parent,
            "hostname": self._request.hostname,
            "delivery_info": self._request.delivery_info,
            "argsrepr": describe(message),
            "kwargsrepr": identify(message),
            "headers": {},
            HANDED_OFF_CALL: lambda: (message, work()),
        }
        shown = self._worker.sends_events and app.tasks[name].send_events
        if shown:
            names = {"name": name, "args": request["argsrepr"], "kwargs": request["kwargsrepr"]}
            family = {"root_id": message.run_id, "parent_id": self._parent}
            self._send_event(
                "task-received", task, **names, **family, retries=0, eta=None, expires=None
            )
            self._send_event("task-started", task)
        tracer: Any = trace.trace_task
        try:
            result, failure, runtime, text = tracer(app.tasks[name], task, (), {}, request, app=app)
        except BaseException as ending:
            # The worker's main process will show only the first task as failed.
            if shown:
                self._send_event("task-failed", task, exception=f"{type(ending).__name__}()")
            raise
        if shown and failure:
            error = getattr(result.exception, "exc", result.exception)
            self._send_event("task-failed", task, exception=repr(error), traceback=result.traceback)
        elif shown:
            self._send_event("task-succeeded", task, result=text, runtime=runtime)
        self._parent = task

    def _send_event(self, kind: str, task: str, **fields: object) -> None:
        if self._broker_is_away:
            return
        try:
            self._publisher.send_event(kind, self._request.hostname, {"uuid": task, **fields})
        except Exception as error:
            # Each failure can take seconds of the call's lease, so send no more.
            self._broker_is_away = True
            log.warning("An event of task %s was not sent: %r", task, error)
