"""The one event loop on which a process runs its async steps, so that they can share clients."""

import asyncio
import logging
import queue
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import Context
from functools import partial, wraps
from typing import Any

import greenlet

from sagas.engine import background_work, django_connections, yielding
from sagas.engine.django_connections import close_django_connections
from sagas.engine.forks import PerProcess

log = logging.getLogger("sagas")

Job = Callable[[], Any]

# Hundreds of async steps may share them, which asyncio's few were not meant for.
_THREADS = 32


def gevent_has_patched(module: str) -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_module_patched(module))


def run_on_loop(coroutine: Coroutine[Any, Any, Any], run_job: Callable[[Job], Any]) -> Any:
    """Wait for the coroutine. Meanwhile this thread runs, with `run_job`, its `sync_to_async`s.

    Django's async ORM is made of those. So it uses the task's own connections, which Celery
    closes between tasks, and on which the app's signal handlers may have set things up.
    """
    if yielding.can_yield():
        return _run_beside(coroutine, run_job)
    # Django refuses to work in a thread that has a loop running, as that of an async test has.
    asgiref = None if asyncio._get_running_loop() else sys.modules.get("asgiref.sync")
    caller = _CallingThread(run_job)

    async def main() -> Any:
        background_work.add_current_task()
        if asgiref:
            asgiref.AsyncToSync.executors.current = caller
            # This brings asgiref's locals, such as Django's language, over to the loop's thread.
            await asgiref.sync_to_async(lambda: None)()
        return await coroutine

    future = asyncio.run_coroutine_threadsafe(main(), _loop.get())
    try:
        if asgiref:
            caller.serve_until(future)
        return future.result()
    finally:
        future.cancel()
        if asgiref:
            # Or a later `async_to_sync` in this thread would take our loop for its own.
            asgiref.SyncToAsync.threadlocal.main_event_loop = None
            asgiref.SyncToAsync.threadlocal.task_context = None


def _run_beside(coroutine: Coroutine[Any, Any, Any], run_job: Callable[[Job], Any]) -> Any:
    """`run_on_loop`, from a greenlet of the loop. It borrows a thread if it comes to need one."""
    asgiref = sys.modules.get("asgiref.sync")
    borrowed = _BorrowedThread(run_job) if asgiref else None

    async def main() -> Any:
        background_work.add_current_task()
        if asgiref:
            asgiref.AsyncToSync.executors.current = borrowed
        return await coroutine

    try:
        return yielding.wait_for_task(yielding.current_loop().create_task(main()))
    finally:
        if borrowed:
            borrowed.give_back()


class _CallingThread(Executor):
    def __init__(self, run_job: Callable[[Job], Any]) -> None:
        self._run_job = run_job
        self._jobs: queue.Queue[tuple[Future[Any], Job] | None] = queue.Queue()
        self._serving = True

    def submit(self, function: Callable[..., Any], /, *args: Any, **named: Any) -> Future[Any]:
        if not self._serving:
            # From a background task that has outlived its step.
            spare = _Threads(1)
            try:
                return spare.submit(function, *args, **named)
            finally:
                spare.shutdown(wait=False)
        future: Future[Any] = Future()
        self._jobs.put((future, partial(function, *args, **named)))
        return future

    def serve_until(self, ending: Future[Any]) -> None:
        ending.add_done_callback(self._stop)
        self._serve()

    def _serve(self) -> None:
        while item := self._jobs.get():
            future, job = item
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(self._run_job(job))
                except BaseException as error:
                    future.set_exception(error)

    def _stop(self, _: object) -> None:
        self._serving = False
        self._jobs.put(None)


class _BorrowedThread(_CallingThread):
    """One thread, and so one database connection, from a call's first job to its end."""

    def __init__(self, run_job: Callable[[Job], Any]) -> None:
        super().__init__(run_job)
        self._loan: Future[Any] | None = None
        self._connections = django_connections.of_this_task()

    def _serve(self) -> None:
        with django_connections.using(self._connections):
            super()._serve()

    def submit(self, function: Callable[..., Any], /, *args: Any, **named: Any) -> Future[Any]:
        if self._serving and self._loan is None:
            # With no context, or the loan itself would count as work that the call left running.
            self._loan = Context().run(_for_loan.get().submit, self._serve)
        return super().submit(function, *args, **named)

    def give_back(self) -> None:
        """Wait for any job that is under way, since it may yet have an effect."""
        self._stop(None)
        if self._loan and not self._loan.cancel():
            yielding.wait_for_job(self._loan)


class _Threads(ThreadPoolExecutor):
    """For `asyncio.to_thread`. Celery closes only the connections of a task's own thread."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **named: Any) -> Future[Any]:
        @wraps(function)
        def job() -> Any:
            try:
                return function(*args, **named)
            finally:
                close_django_connections()

        return super().submit(job)


def _new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_Threads(_THREADS, "asyncio"))
    loop.set_task_factory(
        lambda loop, work, **named: background_work.Task(work, loop=loop, **named)
    )
    return loop


def _start_loop(loop: asyncio.AbstractEventLoop) -> None:
    threading.Thread(target=_serve, args=(loop,), name="sagas-async", daemon=True).start()


_loop = PerProcess(_new_loop, _start_loop)
_for_loan = PerProcess(lambda: _Threads(_THREADS, "sagas-orm"))


def shared_loop() -> asyncio.AbstractEventLoop:
    return _loop.get()


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    if gevent_has_patched("threading"):
        _hide_loop_from_other_greenlets()
    while True:
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt) as ending:
            # asyncio lets these two stop the loop. Whoever awaits the task still gets them.
            log.warning("A task or callback of an async step raised %s.", type(ending).__name__)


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
