"""The pool of `sagas worker`: hundreds of tasks at once, on one event loop and a few threads.

The task of an async step runs in a greenlet on the loop. Any other task runs whole in a thread, so
that its signal handlers and its code share their thread's connections, as on a stock pool.
"""

import gc
import logging
import math
import os
import queue
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from functools import partial
from itertools import count
from typing import Any

from billiard.einfo import ExceptionInfo
from celery.concurrency.base import BasePool
from celery.exceptions import SoftTimeLimitExceeded, WorkerLostError
from celery.worker import state

from sagas.engine import yielding
from sagas.engine.event_loop import shared_loop
from sagas.engine.stopping import STOPPER, Stopper, TaskStopped
from sagas.transport.loop_watch import LoopWatch

log = logging.getLogger("sagas")

THREADS_SETTING, DEFAULT_THREADS = "sagas_worker_threads", 32
_WATCH_SECONDS = 0.05
# For a cold shutdown: time for the calls that were stopped to report it.
_GRACE_SECONDS = 2.0
# Hundreds of calls in flight are many young objects, which the default would scan over and over.
_YOUNG_OBJECTS = 50_000


class Job:
    """One task. Celery keeps a weak reference to it, by which it terminates the task."""

    def __init__(self, run: Callable[[], Any], options: dict[str, Any], number: int) -> None:
        self.run, self.options, self.number = run, options, number
        self.request = options["accept_callback"].__self__
        side = getattr(self.request.task, "runs_on_loop", None)
        self.is_call, self.on_loop = side is not None, bool(side and side() is not False)
        self.stopper = Stopper()
        self.soft_at = self.hard_at = math.inf
        self.is_told_apart = self.has_ended = False

    def terminate(self, signum: int | None) -> None:
        # As on prefork, where this signal is the soft time limit's.
        soft = signum == getattr(signal, "SIGUSR1", -1)
        self.stopper.stop(SoftTimeLimitExceeded if soft else TaskStopped)


class AsyncPool(BasePool):
    body_can_be_buffer = True
    signal_safe = False
    limit: int
    app: Any

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._most_threads: int = self.app.conf.get(THREADS_SETTING, DEFAULT_THREADS)
        self.consumer: Any = None
        self.on_room: Callable[[], object] = tuple
        """Wakes the consumer, when a task that had to wait has begun."""
        self._lock, self._numbers = threading.Lock(), count()
        self._running: set[Job] = set()
        self._in_threads: set[Job] = set()
        self._waiting: dict[bool, deque[Job]] = {True: deque(), False: deque()}
        """By whether they are for the loop."""
        self._for_loop: deque[Job] = deque()
        self._for_threads: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._threads, self._loop_is_woken, self._closed = 0, False, False
        self._teller = ThreadPoolExecutor(1, "sagas-events")

    def on_start(self) -> None:
        self._loop = shared_loop()
        gc.freeze()
        gc.set_threshold(max(gc.get_threshold()[0], _YOUNG_OBJECTS))
        threading.Thread(target=self._watch, name="sagas-limits", daemon=True).start()

    @property
    def waiting(self) -> int:
        return len(self._waiting[True]) + len(self._waiting[False])

    def waiting_requests(self) -> list[Any]:
        with self._lock:
            return [job.request for line in self._waiting.values() for job in line]

    def on_apply(self, target: Any, args: Any, kwargs: Any, **options: Any) -> Job:  # type: ignore[override]
        job = Job(partial(target, *args, **kwargs), options, next(self._numbers))
        with self._lock:
            self._waiting[job.on_loop].append(job)
            ready = self._admit()
        self._begin(ready, from_loop=False)
        return job

    def _admit(self) -> list[Job]:
        """Take the oldest jobs that there is room for. Call it with the lock held."""
        ready: list[Job] = []
        for_loop, for_threads = self._waiting[True], self._waiting[False]
        while len(self._running) < self.limit and not self._closed:
            has_thread = for_threads and len(self._in_threads) < self._most_threads
            if has_thread and not (for_loop and for_loop[0].number < for_threads[0].number):
                self._in_threads.add(job := for_threads.popleft())
            elif for_loop:
                job = for_loop.popleft()
            else:
                break
            self._running.add(job)
            ready.append(job)
        while self._threads < len(self._in_threads):
            self._threads += 1
            name = f"sagas-task-{self._threads}"
            threading.Thread(target=self._serve, name=name, daemon=True).start()
        return ready

    def _begin(self, ready: list[Job], *, from_loop: bool) -> None:
        for job in ready:
            # It may have been revoked, or have expired, while it waited.
            if job.request.revoked():
                self._finish(job, from_loop=from_loop)
                continue
            self._tell(job, from_loop, "accept_callback", os.getpid(), time.monotonic())
            if not job.on_loop:
                self._for_threads.put(job)
                continue
            self._for_loop.append(job)
            if not self._loop_is_woken:
                self._loop_is_woken = True
                self._loop.call_soon_threadsafe(self._spawn_all)

    def _spawn_all(self) -> None:
        self._loop_is_woken = False
        for _ in range(len(self._for_loop)):
            yielding.spawn(self._loop, partial(self._run, self._for_loop.popleft()), Context())

    def _serve(self) -> None:
        while True:
            Context().run(self._run, self._for_threads.get())

    def _run(self, job: Job) -> None:
        try:
            self._report(job, "callback", self._call(job))
        except BaseException as error:
            try:
                raise WorkerLostError(f"the task raised {type(error).__name__}") from None
            except WorkerLostError:
                if not isinstance(error, TaskStopped):
                    self._report(job, "error_callback", ExceptionInfo())
        finally:
            self._finish(job, from_loop=job.on_loop)

    def _call(self, job: Job) -> Any:
        if job.is_call:
            # Only the step's own function is interrupted, so that its outcome is always stored.
            # Its time limit is its timeout: a hard one would free the slot of a call that goes on.
            STOPPER.set(job.stopper)
            return job.run()
        now, defaults = time.monotonic(), self.options
        for name in ("soft_timeout", "timeout"):
            job.options[name] = job.options[name] or defaults.get(name) or math.inf
        job.soft_at, job.hard_at = now + job.options["soft_timeout"], now + job.options["timeout"]
        return job.stopper.call(job.run)

    def _report(self, job: Job, callback: str, outcome: Any) -> None:
        with self._lock:
            late, job.has_ended = job.has_ended, True
        if not late:
            self._tell(job, job.on_loop, callback, outcome)

    def _finish(self, job: Job, *, from_loop: bool) -> None:
        with self._lock:
            self._running.discard(job)
            self._in_threads.discard(job)
            ready = self._admit()
        if ready:
            self._begin(ready, from_loop=from_loop)
            self.on_room()

    def _tell(self, job: Job, from_loop: bool, callback: str, *args: Any) -> None:
        """Call one of Celery's callbacks. Sending an event may block, which the loop must not."""
        events = self.consumer and self.consumer.event_dispatcher
        if job.is_told_apart or (from_loop and events and "task" in (events.groups or ["task"])):
            job.is_told_apart = True
            self._teller.submit(_call_back, job.options[callback], args)
        else:
            _call_back(job.options[callback], args)

    def _watch(self) -> None:
        """Enforce the threads' time limits, and look out for a step that blocks the loop."""
        loop_watch = LoopWatch(self._loop)
        while self._running or not self._closed:
            time.sleep(_WATCH_SECONDS)
            loop_watch.look()
            now = time.monotonic()
            for job in self._running.copy():
                if not job.on_loop or now >= job.stopper.deadline:
                    self._enforce_limits(job, now)

    def _enforce_limits(self, job: Job, now: float) -> None:
        stopper = job.stopper
        if now >= stopper.deadline:
            stopper.deadline = math.inf
            stopper.on_deadline()
        if now >= job.soft_at:
            job.soft_at = math.inf
            self._tell(job, False, "timeout_callback", True, job.options["soft_timeout"])
            stopper.raise_inside(SoftTimeLimitExceeded)
        if now >= job.hard_at:
            with self._lock:
                late, job.has_ended, job.hard_at = job.has_ended, True, math.inf
            if not late:
                stopper.stop(TaskStopped)
                self._tell(job, False, "timeout_callback", False, job.options["timeout"])

    def terminate_job(self, pid: int, signal: Any = None) -> None:
        """Celery goes on to call `Job.terminate`, which knows which task is meant."""

    def grow(self, n: int = 1) -> None:
        with self._lock:
            self.limit += n
            ready = self._admit()
        self._begin(ready, from_loop=False)

    def shrink(self, n: int = 1) -> None:
        if n >= self.limit:
            raise ValueError("the pool needs room for one task.")
        self.limit -= n

    def flush(self) -> None:
        """The broker's connection is lost, so the tasks that have not begun will be sent again."""
        with self._lock:
            for line in self._waiting.values():
                line.clear()

    def on_close(self) -> None:
        # Tasks that have not begun are not acknowledged, so they go back to the broker.
        self._closed = True

    def on_stop(self) -> None:
        self._closed = True
        while self._running and (state.should_terminate is None or state.should_terminate is False):
            time.sleep(_WATCH_SECONDS)
        self.on_terminate()
        self._teller.submit(tuple).result()

    def on_terminate(self) -> None:
        self._closed, give_up = True, time.monotonic() + _GRACE_SECONDS
        for job in self._running.copy():
            if not job.stopper.stopped:
                job.terminate(None)
        while self._running and time.monotonic() < give_up:
            time.sleep(_WATCH_SECONDS)

    @property
    def info(self) -> dict[str, Any]:
        counts = {"running": len(self._running), "waiting": self.waiting}
        return {**super().info, "max-threads": self._most_threads, **counts}


def _call_back(callback: Callable[..., object], args: tuple[Any, ...]) -> None:
    try:
        callback(*args)
    except BaseException:
        log.exception("Celery could not deal with a task's start or end.")
