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
from contextvars import Context
from functools import partial
from itertools import count
from typing import Any

from billiard.einfo import ExceptionInfo
from celery import signals
from celery.concurrency.base import BasePool
from celery.exceptions import SoftTimeLimitExceeded, WorkerLostError
from celery.worker import state

from sagas.engine import yielding
from sagas.engine.django_connections import kept_for_this_task
from sagas.engine.event_loop import shared_loop
from sagas.engine.stopping import STOPPER, Stopper, TaskStopped
from sagas.transport import compat
from sagas.transport.loop_watch import LoopWatch

log = logging.getLogger("sagas")

THREADS_SETTING, DEFAULT_THREADS = "sagas_worker_threads", 32
_WATCH_SECONDS = 0.05
_REFUSAL_SECONDS = 1.0
# For a cold shutdown: time for the calls that were stopped to report it.
_GRACE_SECONDS = 2.0
# Hundreds of calls in flight are many young objects, which the default would scan over and over.
_YOUNG_OBJECTS = 50_000


class Job:
    """One task. Celery keeps a weak reference to it, by which it terminates the task."""

    def __init__(self, run: Callable[[], Any], options: dict[str, Any], number: int) -> None:
        self.run, self.options, self.number = run, options, number
        self.request = compat.request_of(options)
        side = getattr(self.request.task, "runs_on_loop", None)
        self.is_call, self.on_loop = side is not None, bool(side and side() is not False)
        self.stopper = Stopper()
        self.soft_at = self.hard_at = math.inf
        self.has_ended = False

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
        self.wake_consumer: Callable[[], object] | None = None
        """Has the consumer's thread call `call_back`. It is unset if that has no event loop."""
        self._callbacks: deque[Callable[[], object]] = deque()
        self._consumer_thread, self._give_up = threading.get_ident(), math.inf
        self._lock, self._numbers = threading.Lock(), count()
        self._running: set[Job] = set()
        self._in_threads: set[Job] = set()
        self._waiting: dict[bool, deque[Job]] = {True: deque(), False: deque()}
        """By whether they are for the loop."""
        self._for_loop: deque[Job] = deque()
        self._for_threads: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._threads, self._loop_is_woken, self._closed = 0, False, False
        self._refused_until = 0.0
        """If the system refused the last thread that was asked for: when to ask again."""

    def on_start(self) -> None:
        self._loop = shared_loop()
        if self.options.get("maxtasksperchild") or self.options.get("max_memory_per_child"):
            log.warning("This worker has no child processes, so their limits do not apply.")
        # As on the solo pool. Apps set up their clients and their tracing on this signal.
        signals.worker_process_init.send(sender=self.options["initargs"][1])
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
        self._begin(ready)
        return job

    def _admit(self) -> list[Job]:
        """Take the oldest jobs that there is room for. Call it with the lock held."""
        ready: list[Job] = []
        for_loop, for_threads = self._waiting[True], self._waiting[False]
        while len(self._running) < self.limit and not self._closed:
            is_next = for_threads and not (for_loop and for_loop[0].number < for_threads[0].number)
            if is_next and self._find_thread():
                self._in_threads.add(job := for_threads.popleft())
            elif for_loop:
                job = for_loop.popleft()
            else:
                break
            self._running.add(job)
            ready.append(job)
        return ready

    def _find_thread(self) -> bool:
        """Whether a thread is free, or could be started. Call it with the lock held."""
        if len(self._in_threads) < self._threads:
            return True
        if self._threads >= self._most_threads or time.monotonic() < self._refused_until:
            return False
        name = f"sagas-task-{self._threads + 1}"
        try:
            threading.Thread(target=self._serve, name=name, daemon=True).start()
        except RuntimeError as error:
            if not self._refused_until:
                log.warning("Tasks wait, since the system gives no more threads: %s.", error)
            self._refused_until = time.monotonic() + _REFUSAL_SECONDS
            return False
        self._threads, self._refused_until = self._threads + 1, 0.0
        return True

    def _begin(self, ready: list[Job]) -> None:
        # The list grows, as jobs that are dropped make room for others.
        for job in ready:
            if _is_revoked(job):
                ready += self._release(job)
                continue
            self._tell(job, "accept_callback", os.getpid(), time.monotonic())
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
            # Such as the result backend's. A call's own might quote a secret.
            if isinstance(error, Exception) and not job.is_call:
                self._report(job, "error_callback", ExceptionInfo())
                return
            try:
                raise WorkerLostError(f"the task raised {type(error).__name__}") from None
            except WorkerLostError:
                if not isinstance(error, TaskStopped):
                    self._report(job, "error_callback", ExceptionInfo())
        finally:
            self._finish(job)

    def _call(self, job: Job) -> Any:
        if job.is_call:
            # Only the step's own function is interrupted, so that its outcome is always stored.
            # Its time limit is its timeout: a hard one would free the slot of a call that goes on.
            STOPPER.set(job.stopper)
            with kept_for_this_task():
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
            self._tell(job, callback, outcome)

    def _release(self, job: Job) -> list[Job]:
        with self._lock:
            self._running.discard(job)
            self._in_threads.discard(job)
            return self._admit()

    def _finish(self, job: Job) -> None:
        with self._lock:
            was_full = len(self._running) >= self.limit
            self._running.discard(job)
            self._in_threads.discard(job)
        if not self.wake_consumer:
            self._fill()
        # Otherwise the consumer has nothing to begin or fetch, and `_watch` wakes it soon.
        elif self.waiting or was_full or not job.is_call:
            self._wake()

    def _fill(self) -> None:
        """Begin the tasks that wait. That is the consumer's job, since it may be shutting down."""
        if self.waiting and not (self._closed or is_cold_shutdown()):
            with self._lock:
                ready = self._admit()
            self._begin(ready)

    def _tell(self, job: Job, callback: str, *args: Any) -> None:
        """Have the consumer's thread call one of Celery's callbacks, as it does on prefork.

        Celery's buffer of events and its sets of requests are not safe for other threads.
        """
        call = partial(_call_safely, job.options[callback], *args)
        if not self.wake_consumer or threading.get_ident() == self._consumer_thread:
            yielding.in_thread(call)
        else:
            self._callbacks.append(call)

    def _wake(self) -> None:
        if self.wake_consumer:
            self.wake_consumer()

    def call_back(self) -> None:
        for _ in range(len(self._callbacks)):
            # A cold shutdown's signal handler may have come in between, and emptied it.
            if self._callbacks:
                self._callbacks.popleft()()
        self._fill()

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
            # With no thread at all, no task will end and so begin those that wait.
            asks_again = 0 < self._refused_until <= now and self._waiting[False]
            if asks_again and not self.wake_consumer:
                self._fill()
            elif asks_again or self._callbacks:
                self._wake()

    def _enforce_limits(self, job: Job, now: float) -> None:
        stopper = job.stopper
        stopper.enforce_deadline(now)
        if now >= job.soft_at:
            job.soft_at = math.inf
            self._tell(job, "timeout_callback", True, job.options["soft_timeout"])
            stopper.raise_inside(SoftTimeLimitExceeded)
        if now >= job.hard_at:
            with self._lock:
                late, job.has_ended, job.hard_at = job.has_ended, True, math.inf
            if not late:
                stopper.stop(TaskStopped)
                self._tell(job, "timeout_callback", False, job.options["timeout"])

    def terminate_job(self, pid: int, signal: Any = None) -> None:
        """Celery goes on to call `Job.terminate`, which knows which task is meant."""

    def grow(self, n: int = 1) -> None:
        with self._lock:
            self.limit += n
            ready = self._admit()
        self._begin(ready)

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
        # Celery 5.5 also calls this in a cold shutdown, having only terminated the tasks.
        self._wait_for(
            lambda job: job.stopper.stopped is not TaskStopped and not is_cold_shutdown()
        )
        self.on_terminate()

    def on_terminate(self) -> None:
        self._closed = True
        self._give_up = min(self._give_up, time.monotonic() + _GRACE_SECONDS)
        for job in self._running.copy():
            if job.stopper.stopped is not TaskStopped:
                job.terminate(None)
        self._wait_for(lambda _: time.monotonic() < self._give_up)

    def _wait_for(self, is_awaited: Callable[[Job], bool]) -> None:
        while any(map(is_awaited, self._running.copy())):
            self.call_back()
            time.sleep(_WATCH_SECONDS)
        self.call_back()

    @property
    def info(self) -> dict[str, Any]:
        counts = {"running": len(self._running), "waiting": self.waiting}
        return {**super().info, "max-threads": self._most_threads, **counts}


def is_cold_shutdown() -> bool:
    # Celery keeps the exit status here, which may be 0.
    return state.should_terminate is not None and state.should_terminate is not False


def _is_revoked(job: Job) -> bool:
    """A task may be revoked, or expire, while it waits for room."""
    try:
        return bool(job.request.revoked())
    except Exception:
        log.exception("Celery could not record that a task was revoked.")
        return True


def _call_safely(callback: Callable[..., object], *args: Any) -> None:
    try:
        callback(*args)
    except BaseException:
        log.exception("Celery could not deal with a task's start or end.")
