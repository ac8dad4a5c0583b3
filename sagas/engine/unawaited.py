"""Making sure that a user's function has really run by the time that it counts as returned.

A decorator can hide whether a function is async, so what decides is the value that it returns.
"""

import inspect
import sys
import warnings
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from functools import partial
from types import CodeType
from typing import Any

_DEEPEST = 8


class NeverAwaited(TypeError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name}() was called but never awaited, so it did not run. Await it.")


class _Watch:
    """Raises at the end of its block if the function dropped a coroutine inside it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.dropped: list[str] = []

    def __enter__(self) -> None:
        self._token = _watch.set(self)

    def __exit__(self, kind: object, *_: object) -> None:
        _watch.reset(self._token)
        if self.dropped and kind is None:
            raise NeverAwaited(self.dropped[0])


_watch: ContextVar[_Watch | None] = ContextVar("sagas_watch", default=None)


def call_fully(function: Callable[[Any], Any], argument: object) -> Any:
    """The function's value, or a coroutine that gives it once all that it returned is awaited."""
    with _Watch(function):
        value = function(argument)
    return _await_fully(function, value) if inspect.isawaitable(value) else _ran(function, value)


async def _await_fully(function: Callable[..., Any], pending: Awaitable[Any]) -> Any:
    with _Watch(function):
        # The models of some ORMs are awaitable, and give themselves.
        while inspect.isawaitable(value := await pending) and value is not pending:
            pending = value
    return _ran(function, value)


def _ran(function: Callable[..., Any], value: Any) -> Any:
    own = inspect.isgenerator(value) and value.gi_code in _code_of(function)
    if own or inspect.isasyncgen(value):
        raise TypeError(f"{value.__name__}() is a generator, so its body did not run. Use return.")
    return value


def find_unawaited(value: object, depth: int = _DEEPEST) -> NeverAwaited | None:
    """For an output such as `[send(each) for each in users]`."""
    if inspect.iscoroutine(value):
        waiting = inspect.getcoroutinestate(value) == inspect.CORO_CREATED
        return NeverAwaited(value.__qualname__) if waiting else None
    parts = list(value.values()) if isinstance(value, dict) else value
    if depth and isinstance(parts, list | tuple | set):
        return next(filter(None, (find_unawaited(part, depth - 1) for part in parts)), None)
    return None


def _code_of(function: Any) -> Iterator[CodeType]:
    """Of a function, and of all that it wraps."""
    for _ in range(_DEEPEST * 2):
        if function is None:
            return
        body = function if hasattr(function, "__code__") else type(function).__call__
        if code := getattr(body, "__code__", None):
            yield code
        inner = function.func if isinstance(function, partial) else None
        function = inner or getattr(function, "__wrapped__", None)


def _note_dropped(coroutine: Any) -> None:
    # Only the function's own: a library may drop a coroutine that it has no more use for.
    if watch := _watch.get():
        involved = {coroutine.cr_code, getattr(sys._getframe().f_back, "f_code", None)}
        if not involved.isdisjoint(_code_of(watch.function)):
            watch.dropped.append(coroutine.__qualname__)
    _warn(coroutine)


# Python calls this to say "never awaited". The warning itself is shown only once for each line.
_warn = vars(warnings)["_warn_unawaited_coroutine"]
vars(warnings)["_warn_unawaited_coroutine"] = _note_dropped
