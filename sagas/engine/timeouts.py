"""Calling a step's function, and interrupting it at its timeout where Python allows.

Celery's soft time limit is not used: it could fire while the report is being stored.
"""

import asyncio
import inspect
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import greenlet

from sagas.engine.background_work import BackgroundWork, errors_behind
from sagas.engine.event_loop import Job, gevent_has_patched, run_on_loop
from sagas.engine.stopping import STOPPER, Stopper, TaskStopped


class StepTimeout(BaseException):
    """Not an `Exception`, so that a step's own retry loop can't swallow it."""

    def __init__(self) -> None:
        super().__init__("the call passed its timeout")


class StepInterrupted(BaseException):
    def __init__(self, stop: BaseException) -> None:
        super().__init__(f"the call was stopped by {type(stop).__name__}")


@dataclass
class Interruption:
    """Whether a call was cut short at an arbitrary line, perhaps in the middle of a query."""

    kinds: tuple[type[BaseException], ...]
    """What the pool raises in a task, to stop it."""
    own_process: bool
    """The process runs nothing but this task, and the pool will replace it."""
    happened: bool = False


_interruption: ContextVar[Interruption | None] = ContextVar("sagas_interruption", default=None)
_STOPS = (SystemExit, KeyboardInterrupt, greenlet.GreenletExit)
_GRACE_SECONDS = 1.0
_STOP_SIGNALS = [
    int(getattr(signal, name))
    for name in ("SIGTERM", "SIGINT", "SIGQUIT", "SIGUSR1")
    if hasattr(signal, name)
]
# `signal` wraps these functions in look-ups of enums, which cost ten times as much as they do.
_signal: Any = import_module("_signal")


@contextmanager
def noting_interruption(
    *kinds: type[BaseException], own_process: bool = False
) -> Iterator[Interruption]:
    """Note whether any call that is made inside the block is interrupted."""
    token = _interruption.set(noted := Interruption((*_STOPS, TaskStopped, *kinds), own_process))
    try:
        yield noted
    finally:
        _interruption.reset(token)


def call_within(function: Job, seconds: float, is_async: bool) -> Any:
    """Call a function with a timeout. A coroutine that it returns is awaited within that too."""
    deadline = _Deadline(seconds)
    try:
        if is_async:
            return _run_async(function, deadline)
        value = deadline.call(function)
        return _run_async(lambda: value, deadline) if inspect.iscoroutine(value) else value
    except BaseException as error:
        stop, stopper = _stop_behind(error), deadline.stopper
        if stopper and stopper.stopped and not stop:
            # A coroutine is stopped by cancelling it.
            stop = stopper.stopped()
        if stop and (noted := _interruption.get()):
            noted.happened = True
        if isinstance(error, (StepTimeout, *_STOPS)):
            raise
        # An error of the clean-up says nothing about the call, whatever its class declares.
        if deadline.struck:
            raise StepTimeout from error
        if stop:
            raise StepInterrupted(stop) from error
        raise
    finally:
        if deadline.struck and (noted := _interruption.get()):
            noted.happened = True


def has_alarm() -> bool:
    """Whether a function that never yields can be interrupted here."""
    in_main = threading.current_thread() is threading.main_thread()
    return in_main and hasattr(signal, "setitimer") and not gevent_has_patched("socket")


@contextmanager
def interrupting_spins(seconds: float) -> Iterator[None]:
    """On gevent, interrupt a workflow's function that never yields, which no gevent timer can."""
    if not gevent_has_patched("socket") or not hasattr(signal, "setitimer"):
        yield
        return
    caller = greenlet.getcurrent()

    def strike(*_: object) -> None:
        # If the function did yield, the alarm may find another task running.
        if greenlet.getcurrent().parent is caller:
            raise StepTimeout

    with ExitStack() as stack:
        # Only the main thread may set a handler.
        with suppress(ValueError):
            stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, strike))
            stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
        yield


@contextmanager
def unswallowable_stops() -> Iterator[None]:
    """If a signal's handler raises inside the block, raise that at its end even if it was caught.

    A workflow's function that caught it would go a way that no replay would.
    """
    raised: list[BaseException] = []

    def note(number: int, frame: object) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as error:
            raised.append(error)
            raise

    found = ((number, _signal.getsignal(number)) for number in _STOP_SIGNALS)
    handlers = {number: handler for number, handler in found if callable(handler)}
    # Only the main thread may set a handler, and only there do handlers run.
    with suppress(ValueError):
        for number in handlers:
            _signal.signal(number, note)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            # A handler may have put another in its own place, as Celery's for Ctrl-C does.
            with suppress(ValueError):
                if _signal.getsignal(number) is note:
                    _signal.signal(number, handler)
    if raised:
        raise raised[0]
    if (stopper := STOPPER.get()) and stopper.stopped:
        raise StepInterrupted(stopper.stopped())


def run_async(function: Job, seconds: float | None = None) -> Any:
    return _run_async(function, _Deadline(seconds))


def wait_out(work: BackgroundWork, error: BaseException, deadline: float) -> bool:
    """Wait for what a call left at work when it raised, and say whether there was any.

    The lease is renewed meanwhile, so the run parks as `hung` if this takes too long.
    """
    work.add_threads_behind(error)
    if not work.at_work:
        return False
    noted, stop = _interruption.get(), _stop_behind(error)
    stops = noted.kinds if noted else ()
    while True:
        ending = stop is not None and noted is not None and noted.own_process
        try:
            work.wait(deadline, _GRACE_SECONDS if ending else math.inf)
            break
        except stops as later:
            stop = later
    if ending and work.at_work:
        # Only this stops a thread. The pool's parent reports the death, once it is a fact.
        os._exit(1)
    if isinstance(stop, _STOPS) and stop is not _stop_behind(error):
        raise stop
    return True


def _stop_behind(error: BaseException) -> BaseException | None:
    kinds = noted.kinds if (noted := _interruption.get()) else _STOPS
    return next((each for each in errors_behind(error) if isinstance(each, kinds)), None)


class _Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._at = None if seconds is None else time.monotonic() + seconds
        self.struck = False
        self.stopper = STOPPER.get()

    def left(self) -> float | None:
        return None if self._at is None else self._at - time.monotonic()

    def call(self, function: Job) -> Any:
        """Call the function in this thread, and interrupt it at the deadline if possible."""
        if (left := self.left()) is None:
            return function()
        # To a timer, zero means never.
        left = max(left, 1e-6)
        if gevent_has_patched("socket"):
            return self._call_in_greenlet(function, left)
        if has_alarm():
            return self._call_with_alarm(function, left)
        if self.stopper:
            return self._call_with_stopper(function, self.stopper, left)
        # The threads pool interrupts nothing. The lease is renewed, and the run parks if it hangs.
        return function()

    def _strike(self, *_: object) -> None:
        self.struck = True
        raise StepTimeout

    def _call_with_stopper(self, function: Job, stopper: Stopper, seconds: float) -> Any:
        def strike() -> None:
            self.struck = True
            stopper.raise_inside(StepTimeout)

        stopper.on_deadline, stopper.deadline = strike, time.monotonic() + seconds
        return stopper.call(function)

    def _call_in_greenlet(self, function: Job, seconds: float) -> Any:
        caller = greenlet.getcurrent()

        def strike() -> None:
            self.struck = True
            caller.throw(StepTimeout())

        with sys.modules["gevent"].get_hub().loop.timer(seconds) as timer:
            timer.start(strike, update=True)
            return function()

    def _call_with_alarm(self, function: Job, seconds: float) -> Any:
        previous = signal.signal(signal.SIGALRM, self._strike)
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            try:
                return function()
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        finally:
            signal.signal(signal.SIGALRM, previous)


def _run_async(function: Job, deadline: _Deadline) -> Any:
    async def guarded() -> tuple[Any, BaseException | None]:
        # Another step may have blocked the loop, and a call must not begin after its deadline.
        left = deadline.left()
        if left is not None and left <= 0:
            return None, StepTimeout()
        limit, stopper = asyncio.timeout(left), deadline.stopper
        try:
            async with limit:
                if stopper and (task := asyncio.current_task()):
                    stopper.cancel = partial(task.get_loop().call_soon_threadsafe, task.cancel)
                    # A step that this one calls on, or a thread of its, is not the pool's to stop.
                    STOPPER.set(None)
                    if stopper.stopped:
                        raise stopper.stopped
                return await function(), None
        except BaseException as error:
            # Handed over as a value, so that SystemExit is raised in the caller's thread.
            if not limit.expired():
                return None, error
            timeout = StepTimeout()
            timeout.__cause__ = error
            return None, timeout
        finally:
            deadline.struck |= limit.expired()
            if stopper:
                stopper.cancel = None

    def run_job(job: Job) -> Any:
        # What the step asks for once it is cancelled is clean-up, which may finish.
        left = deadline.left()
        return job() if left is not None and left <= 0 else deadline.call(job)

    value, error = run_on_loop(guarded(), run_job)
    if error is not None:
        raise error
    return value
