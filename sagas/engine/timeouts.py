"""Calling a step's function, and interrupting it at its timeout where Python allows.

Celery's soft time limit is not used: it could fire while the report is being stored.
"""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any


class StepTimeout(BaseException):
    """Not an `Exception`, so that a step's own retry loop can't swallow it."""

    def __init__(self) -> None:
        super().__init__("the call passed its timeout")


def call_within(function: Callable[[], Any], seconds: float, is_async: bool) -> Any:
    if is_async:
        return run_async(function, seconds)
    monkey = sys.modules.get("gevent.monkey")
    if monkey and monkey.is_module_patched("socket"):
        with sys.modules["gevent"].Timeout(seconds, StepTimeout()):
            return function()
    if threading.current_thread() is threading.main_thread() and hasattr(signal, "setitimer"):
        return _call_with_alarm(function, seconds)
    # A thread can't be interrupted. Its lease is renewed, and the run parks if it hangs.
    return function()


def _call_with_alarm(function: Callable[[], Any], seconds: float) -> Any:
    def expire(*_: object) -> None:
        raise StepTimeout

    previous = signal.signal(signal.SIGALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            return function()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, previous)


_loops: dict[int, asyncio.AbstractEventLoop] = {}


def _loop() -> asyncio.AbstractEventLoop:
    """One loop for the life of the process, so that steps can share clients and pools."""
    if os.getpid() not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(os.getpid(), loop) is loop:
            threading.Thread(target=loop.run_forever, name="sagas-async", daemon=True).start()
        else:
            loop.close()
    return _loops[os.getpid()]


def run_async(function: Callable[[], Any], seconds: float | None = None) -> Any:
    async def guarded() -> tuple[Any, BaseException | None]:
        limit = asyncio.timeout(seconds)
        try:
            async with limit:
                return await function(), None
        except BaseException as error:
            # Handed over as a value: SystemExit raised in a task would stop the loop.
            return None, StepTimeout() if limit.expired() else error

    future = asyncio.run_coroutine_threadsafe(guarded(), _loop())
    try:
        value, error = future.result()
    finally:
        future.cancel()
    if error is not None:
        raise error
    return value
