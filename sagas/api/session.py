"""`Session`: a run whose caller adds steps as it goes.

`Session` and `AsyncSession` are thin wrappers. The logic is in `session_driver.py`.
"""

from collections.abc import Coroutine, Generator
from typing import Any, ParamSpec, Self, TypeVar, Unpack, overload

from sagas.api.decisions import UndoDecisionOptions
from sagas.api.run import Run
from sagas.api.session_driver import AsyncSubmitted, SessionDriver, Submitted
from sagas.api.waiting import run_async, run_blocking
from sagas.authoring.step import Step
from sagas.core.context import Duration
from sagas.reports.models import Report

P = ParamSpec("P")
R = TypeVar("R")


class Session:
    """A run to which you add steps as you go. Get one from `shop.session(key)`.

    A `with` block closes the session when it ends. If the block raises, the session's steps are
    undone instead, except that `Pending` leaves it open. The block itself raises `Refused` if the
    session went idle, or someone else cancelled or abandoned it.

    Args:
        driver: This caller's side of the session.
    """

    def __init__(self, driver: SessionDriver) -> None:
        self._driver = driver

    @property
    def run(self) -> Run[None]:
        """The session's run, for reading its report and making decisions on it."""
        return self._driver.join()

    @property
    def aio(self) -> "AsyncSession":
        """The same methods as coroutines, which don't block the event loop."""
        return AsyncSession(self._driver)

    def __repr__(self) -> str:
        return f"<Session {self._driver.key!r}>"

    @overload
    def do(self, step: Step[P, Coroutine[Any, Any, R]], /, *a: P.args, **k: P.kwargs) -> R: ...

    @overload
    def do(self, step: Step[P, R], /, *a: P.args, **k: P.kwargs) -> R: ...

    def do(self, step: Step[..., Any], /, *a: Any, **k: Any) -> Any:
        """Run a step on a worker, and wait for its output.

        Args:
            step: The step. In a rejoined session, give it an id with `step.named("...")` unless it
                is readonly, so that a repeated request can't run it twice.
            *a: The step's positional arguments, without `ctx`.
            **k: The step's keyword arguments.

        Returns:
            What the step returned.

        Raises:
            StepFailed: The step is certainly not in effect. The session stays open.
            Pending: There is no outcome yet: it is unknown, the step awaits approval, or the
                session's `timeout` passed.
            Refused: The session has ended or is waiting for a person, or the step needs an id.
            Conflict: The id was used with another step or other arguments.
            InvalidInput: The step is not this app's, or its arguments are not valid.
            StoreUnavailable: The store can't be reached.
        """
        return run_blocking(self._driver.host, self._driver.do(step, a, k))

    @overload
    def submit(
        self, step: Step[P, Coroutine[Any, Any, R]], /, *a: P.args, **k: P.kwargs
    ) -> "Submitted[R]": ...

    @overload
    def submit(self, step: Step[P, R], /, *a: P.args, **k: P.kwargs) -> "Submitted[R]": ...

    def submit(self, step: Step[..., Any], /, *a: Any, **k: Any) -> "Submitted[Any]":
        """Begin a step beside the session's other operations, and return without its outcome.

        A step that waits for approval holds up no other. Effects are undone in the reverse order
        of their calls.

        Args:
            step: The step, with an id as for `do`.
            *a: The step's positional arguments, without `ctx`.
            **k: The step's keyword arguments.

        Returns:
            A handle, whose `result` waits for the outcome.

        Raises:
            Refused: The session has ended or is waiting for a repair, or the step needs an id.
            Conflict: The id was used with another step or other arguments.
            InvalidInput: The step is not this app's, or its arguments are not valid.
            StoreUnavailable: The store can't be reached.
        """
        return run_blocking(self._driver.host, self._driver.submit(step, a, k))

    def keep(self, *, id: str | None = None) -> None:
        """Keep all that is in effect now. If the session unwinds later, it stops here.

        Earlier pivots then block nothing. It waits its turn, as `do` does.

        Args:
            id: Its id in the run. A rejoined session needs one, and a repeat does nothing.

        Raises:
            Pending: The session's `timeout` passed before its turn came.
            Refused: The session has ended or is waiting for a person, or this needs an id.
        """
        run_blocking(self._driver.host, self._driver.keep(id))

    def sleep(self, duration: Duration, *, id: str | None = None) -> None:
        """Wait for a time. The session does not go idle meanwhile.

        Args:
            duration: Seconds or a timedelta.
            id: Its id in the run. A rejoined session needs one, and a repeat waits for the rest.

        Raises:
            Pending: The session's `timeout` passed first, or it is waiting for a repair.
            StepFailed: The session was closed or cancelled meanwhile.
        """
        run_blocking(self._driver.host, self._driver.sleep(duration, id))

    def wait_for(
        self,
        name: str,
        model: type[R],
        *,
        timeout: Duration,
        about: str | None = None,
        id: str | None = None,
    ) -> R | None:
        """Wait for `run.signal(name, value)`, and return the value, or `None` if none comes.

        Args:
            name: One of the `signals` that the session was opened with.
            model: That signal's type.
            timeout: How long to wait, in seconds or as a timedelta.
            about: Take only a signal that is sent with the same `about`.
            id: Its id in the run. A rejoined session needs one, and a repeat gives the same value.

        Returns:
            The signal's value, or `None` if the time ran out.

        Raises:
            StepFailed: The session was closed or cancelled meanwhile.
            Pending: The session's own `timeout` passed first, or it is waiting for a repair.
        """
        waiting = self._driver.wait_for(name, model, timeout, about, id)
        return run_blocking(self._driver.host, waiting)

    def undo(self, **options: Unpack[UndoDecisionOptions]) -> Report[None]:
        """Undo steps that are still in effect, newest first, and wait for that to finish.

        By default, it undoes all of them.

        Args:
            last: Undo only this many of the newest steps that are still in effect.
            to: Undo back to and including the step with this id. Give `last` or `to`, not both.
            only: Undo just the steps with these ids, in place of `last` or `to`.
            key: Your name for this undo. A repeat with the same key does nothing.
            force: Go past a step that has no undo or remedy, and leave it in effect. With `only`,
                also leave in effect the later steps that may depend on those.
            by: Who decided. The default is the login name.
            reason: Why, for the journal.
            if_version: Decide only if the run is still at this version, taken from a report.

        Returns:
            The session's report, once the undo is over or needs a person.

        Raises:
            Pending: The session's `timeout` passed first.
            Refused: The undo is not possible now. `session.run.preview_undo` says why.
            NotFound: The session has no step with an id in `to` or `only`.
            Conflict: The key was used for a different undo, or the run is not at `if_version`.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached.
        """
        return run_blocking(self._driver.host, self._driver.undo(**options))

    def close(self) -> Report[None]:
        """End the session, and leave its steps in effect. Closing it twice is harmless.

        Returns:
            The session's report.

        Raises:
            StoreUnavailable: The store can't be reached.
        """
        return self._driver.close()

    def __enter__(self) -> Self:
        self._driver.join()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        run_blocking(self._driver.host, self._driver.exit_block(error))

    async def __aenter__(self) -> "AsyncSession":
        return await self.aio

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await self.aio.__aexit__(kind, error, trace)


class AsyncSession:
    """A `Session` for async code. Await it to open it, or use it in `async with`.

    Args:
        driver: This caller's side of the session.
    """

    def __init__(self, driver: SessionDriver) -> None:
        self._driver = driver

    @property
    def run(self) -> Run[None]:
        """`Session.run`, for async code."""
        return self._driver.join()

    @property
    def aio(self) -> Self:
        """`Session.aio`, for async code."""
        return self

    @overload
    async def do(
        self, step: Step[P, Coroutine[Any, Any, R]], /, *a: P.args, **k: P.kwargs
    ) -> R: ...

    @overload
    async def do(self, step: Step[P, R], /, *a: P.args, **k: P.kwargs) -> R: ...

    async def do(self, step: Step[..., Any], /, *a: Any, **k: Any) -> Any:
        """`Session.do`, for async code."""
        return await run_async(self._driver.host, self._driver.do(step, a, k))

    @overload
    async def submit(
        self, step: Step[P, Coroutine[Any, Any, R]], /, *a: P.args, **k: P.kwargs
    ) -> "AsyncSubmitted[R]": ...

    @overload
    async def submit(
        self, step: Step[P, R], /, *a: P.args, **k: P.kwargs
    ) -> "AsyncSubmitted[R]": ...

    async def submit(self, step: Step[..., Any], /, *a: Any, **k: Any) -> "AsyncSubmitted[Any]":
        """`Session.submit`, for async code."""
        return AsyncSubmitted(await run_async(self._driver.host, self._driver.submit(step, a, k)))

    async def keep(self, *, id: str | None = None) -> None:
        """`Session.keep`, for async code."""
        await run_async(self._driver.host, self._driver.keep(id))

    async def sleep(self, duration: Duration, *, id: str | None = None) -> None:
        """`Session.sleep`, for async code."""
        await run_async(self._driver.host, self._driver.sleep(duration, id))

    async def wait_for(
        self,
        name: str,
        model: type[R],
        *,
        timeout: Duration,
        about: str | None = None,
        id: str | None = None,
    ) -> R | None:
        """`Session.wait_for`, for async code."""
        waiting = self._driver.wait_for(name, model, timeout, about, id)
        return await run_async(self._driver.host, waiting)

    async def undo(self, **options: Unpack[UndoDecisionOptions]) -> Report[None]:
        """`Session.undo`, for async code."""
        return await run_async(self._driver.host, self._driver.undo(**options))

    async def close(self) -> Report[None]:
        """`Session.close`, for async code."""
        return await self._driver.host.call_async(self._driver.close)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._driver.host.call_async(self._driver.join)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await run_async(self._driver.host, self._driver.exit_block(error))
