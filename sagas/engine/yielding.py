"""Running the engine's blocking code on an event loop, in greenlets that yield where it would wait.

So the engine is written once. Whatever waits must go through here: for Redis with a `Pause`, for
time with `sleep`, and for anything else with `off_loop`. Outside such a greenlet, each just blocks.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import Context, copy_context
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from greenlet import getcurrent, greenlet

from sagas.core import user_code
from sagas.engine.forks import PerProcess

P = ParamSpec("P")
T = TypeVar("T")
Loop = asyncio.AbstractEventLoop

_HELPERS = 32
_MOST_SPARE = 1_000
_LOCK_POLL_SECONDS = 0.001


class _Here(threading.local):
    running: tuple[Loop, greenlet] | None = None
    """While one of our greenlets runs in this thread: its loop, and the greenlet of that loop."""

    def __init__(self) -> None:
        self.spare: list[greenlet] = []
        """A new greenlet costs a mapping of memory, so those that have finished are kept."""
        self.around_waits: dict[greenlet, Callable[[], AbstractContextManager[None]]] = {}


_here = _Here()
_helpers = PerProcess(lambda: ThreadPoolExecutor(_HELPERS, "sagas-blocking"))


def can_yield() -> bool:
    # The greenlet's own code may have started another loop.
    return _here.running is not None and asyncio._get_running_loop() is None


def _resume(loop: Loop, paused: greenlet, value: object = None) -> None:
    # The loop is hidden meanwhile, or Django would refuse to serve Celery's signal handlers.
    earlier, _here.running = _here.running, (loop, getcurrent())
    asyncio._set_running_loop(None)
    try:
        paused.switch(value)
    finally:
        _here.running = earlier
        asyncio._set_running_loop(loop)


def _yield() -> Any:
    assert _here.running
    if _here.around_waits and (around := _here.around_waits.get(getcurrent())):
        with around():
            return _here.running[1].switch()
    return _here.running[1].switch()


@contextmanager
def around_waits(around: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    """Until the block ends, each wait of this greenlet's happens inside `around()`."""
    registered, current = _here.around_waits, getcurrent()
    registered[current] = around
    try:
        yield
    finally:
        del registered[current]


def spawn(loop: Loop, function: Callable[[], object], context: Context) -> None:
    """Begin a function that must not raise. Call it from one of the loop's own callbacks."""
    spare = _here.spare
    worker = spare.pop() if spare else greenlet(_work)
    worker.gr_context = context
    _resume(loop, worker, [function])


def _work(given: list[Callable[[], object]]) -> None:
    # The list is emptied, so that a spare greenlet keeps nothing of its last function alive.
    while True:
        given.pop()()
        if len(_here.spare) >= _MOST_SPARE:
            return
        getcurrent().gr_context = None
        _here.spare.append(getcurrent())
        given = _yield()


async def in_greenlet(function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, with a thread only for the user's own code.

    If this is cancelled, the function goes on.
    """
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[Callable[[], T]] = loop.create_future()
    left: list[tuple[asyncio.Event, AsyncIterator[None]]] = []
    is_over = False

    def run() -> None:
        nonlocal is_over
        user_code.RUNNER.set(in_loops_thread)
        try:
            outcome: Callable[[], T] = partial(lambda value: value, function())
        except BaseException as error:
            outcome = partial(_raise, error)
        # A greenlet that is collected ends like this too, perhaps after its loop has closed.
        is_over = True
        if loop.is_closed():
            return
        if not ended.done():
            ended.set_result(outcome)
        for over, _ in left:
            over.set()

    # Not a spare one, which would outlive this loop.
    worker = greenlet(lambda _: run())
    worker.gr_context = copy_context()
    loop.call_soon(_resume, loop, worker)
    del worker
    try:
        outcome = await ended
    except asyncio.CancelledError:
        if not is_over:
            left.append((over := asyncio.Event(), holder := _hold_loop_open(over)))
            await anext(holder)
        raise
    return outcome()


async def _hold_loop_open(over: asyncio.Event) -> AsyncIterator[None]:
    """`asyncio.run` finishes its async generators before it closes, as it does its threads.

    Otherwise a cancelled call would be left halfway, perhaps holding a lock.
    """
    try:
        yield
    finally:
        await over.wait()


def _raise(error: BaseException) -> Any:
    raise error


class Pause:
    """One wait, which any thread may end with `wake`."""

    __slots__ = ("_lock", "_loop", "_paused")

    def __init__(self) -> None:
        self._loop: Loop | None = None
        self._paused: greenlet | None = None
        if (running := _here.running) and can_yield():
            self._loop, self._paused = running[0], getcurrent()
        else:
            self._lock = threading.Lock()
            self._lock.acquire()

    def wait(self) -> None:
        if self._loop:
            _yield()
        else:
            self._lock.acquire()


def wake(pauses: Iterable[Pause]) -> None:
    """Each loop is woken once, however many of its greenlets are to go on."""
    by_loop: dict[Loop, list[greenlet]] = {}
    for pause in pauses:
        if pause._loop and pause._paused:
            by_loop.setdefault(pause._loop, []).append(pause._paused)
            # If its loop has closed, nothing must keep the greenlet from being collected.
            pause._paused = None
        else:
            pause._lock.release()
    for loop, paused in by_loop.items():
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(_resume_all, loop, paused)


def _resume_all(loop: Loop, paused: list[greenlet]) -> None:
    for each in paused:
        _resume(loop, each)


def current_loop() -> Loop:
    assert _here.running
    return _here.running[0]


def wait_for_task(task: "asyncio.Future[T]") -> T:
    """From one of our greenlets, on that task's loop."""
    task.add_done_callback(partial(_resume, current_loop(), getcurrent()))
    _yield()
    return task.result()


def wait_for_job(job: "Future[T]") -> T:
    pause = Pause()
    job.add_done_callback(lambda _: wake([pause]))
    pause.wait()
    return job.result()


def sleep(seconds: float) -> None:
    if not can_yield():
        time.sleep(seconds)
        return
    current_loop().call_later(seconds, _resume, current_loop(), getcurrent())
    _yield()


def in_thread(function: Callable[[], T], threads: Executor | None = None) -> T:
    """Call a function that blocks. If that would block a loop, another thread calls it."""
    if not can_yield():
        return function()
    return wait_for_job((threads or _helpers.get()).submit(copy_context().run, function))


def in_loops_thread(function: Callable[[], T]) -> T:
    """`in_thread`, in the threads of `asyncio.to_thread`. Slow work there holds up no commit."""
    if not can_yield():
        return function()
    return wait_for_task(current_loop().run_in_executor(None, copy_context().run, function))


def off_loop(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function so that it is always called by way of `in_thread`."""

    @wraps(function)
    def call(*args: P.args, **named: P.kwargs) -> T:
        return in_thread(partial(function, *args, **named))

    return call


class Lock:
    """A lock that may be held across a wait. A plain one would stop its holder's loop."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        while not self._lock.acquire(blocking=not can_yield()):
            sleep(_LOCK_POLL_SECONDS)

    def __exit__(self, *_: object) -> None:
        self._lock.release()
