"""Calling a step's function, and interrupting it at its timeout where Python allows.

Celery's soft time limit is not used: it could fire while the report is being stored.
"""

import asyncio
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import greenlet


class StepTimeout(BaseException):
    """Not an `Exception`, so that a step's own retry loop can't swallow it."""

    def __init__(self) -> None:
        super().__init__("the call passed its timeout")


def call_within(function: Callable[[], Any], seconds: float, is_async: bool) -> Any:
    if is_async:
        return run_async(function, seconds)
    if _gevent_has_patched("socket"):
        with sys.modules["gevent"].Timeout(seconds, StepTimeout()):
            return function()
    if threading.current_thread() is threading.main_thread() and hasattr(signal, "setitimer"):
        return _call_with_alarm(function, seconds)
    # A thread can't be interrupted. Its lease is renewed, and the run parks if it hangs.
    return function()


def _gevent_has_patched(module: str) -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_module_patched(module))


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
            threading.Thread(target=_serve, args=(loop,), name="sagas-async", daemon=True).start()
        else:
            loop.close()
    return _loops[os.getpid()]


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    if _gevent_has_patched("threading"):
        _hide_loop_from_other_greenlets()
    loop.run_forever()


def _hide_loop_from_other_greenlets() -> None:
    """asyncio keeps one running loop for each real thread, and under gevent all tasks share one.

    Seeing ours, `asyncio.run` and Django's ORM would refuse to work in any of them.
    """
    ours, earlier = greenlet.getcurrent(), greenlet.gettrace()
    hidden = asyncio._get_running_loop()
    asyncio._set_running_loop(None)

    def swap(event: Any, switch: tuple[greenlet.greenlet, greenlet.greenlet]) -> None:
        nonlocal hidden
        if (switch[0] is ours) != (switch[1] is ours):
            shown, hidden = hidden, asyncio._get_running_loop()
            asyncio._set_running_loop(shown)
        if earlier:
            earlier(event, switch)

    greenlet.settrace(swap)


def run_async(function: Callable[[], Any], seconds: float | None = None) -> Any:
    began = time.monotonic()

    async def guarded() -> tuple[Any, BaseException | None]:
        # Another step may have blocked the loop, and a call must not begin after its deadline.
        left = None if seconds is None else seconds - (time.monotonic() - began)
        if left is not None and left <= 0:
            return None, StepTimeout()
        limit = asyncio.timeout(left)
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
