"""Watches steps' functions: what they do with their `ctx`, and whether they return `Accepted`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sagas.core.context import CallState, Ctx
from sagas.core.enums import Operation
from sagas.core.readings import Reader
from sagas.engine.ports import ChildCode, StepCode

Factories = Mapping[Any, Callable[..., Any]]


class WatchedStep:
    """A step's code, whose function gets the `ctx` that `on_call` gives for the engine's own."""

    def __init__(
        self, code: StepCode, on_call: Callable[[Ctx], CallState], factories: Factories
    ) -> None:
        self._code, self._on_call, self._factories = code, on_call, factories

    def __getattr__(self, name: str) -> Any:
        return getattr(self._code, name)

    def bind(self, operation: Operation, probe: bool, *values: Any) -> Callable[[Ctx], Any]:
        return _with_state(self._code.bind(operation, probe, *values), self._on_call)

    def reader(self, args: bytes) -> Reader:
        def on_read(ctx: Ctx) -> CallState:
            ctx._call.factories = self._factories
            return ctx._call

        reader = self._code.reader(args)
        return reader._replace(function=_with_state(reader.function, on_read))


def _with_state(
    function: Callable[[Ctx], Any], state_for: Callable[[Ctx], CallState]
) -> Callable[[Ctx], Any]:
    def call(ctx: Ctx) -> Any:
        return function(replace(ctx, _call=state_for(ctx)))

    vars(call)["__wrapped__"] = function
    return call


class WatchedChild:
    """The code that starts a child. `on_start` is not called by a repeat that finds one."""

    def __init__(self, code: ChildCode, on_start: Callable[[], None]) -> None:
        self._code, self._on_start = code, on_start

    def __getattr__(self, name: str) -> Any:
        return getattr(self._code, name)

    def start_terms(self, args: bytes) -> Any:
        self._on_start()
        return self._code.start_terms(args)


class WatchedCall(CallState):
    """Stands between a step and its worker. The harness's clock stands still while a step runs, so
    `renew` is called whenever the step could tell that its lease had been renewed."""

    def __init__(
        self,
        live: CallState,
        factories: Factories,
        at_point: Callable[[str], None],
        renew: Callable[[], object],
    ) -> None:
        self._live, self._at_point, self._renew = live, at_point, renew
        self.factories, self.effects = factories, live.effects

    @property
    def cancelled(self) -> bool:
        self._at_point("check")
        self._renew()
        return self._live.cancelled

    @cancelled.setter
    def cancelled(self, value: bool) -> None:
        self._live.cancelled = value

    @property
    def progress(self) -> bytes | None:
        return self._live.progress

    @progress.setter
    def progress(self, value: bytes | None) -> None:
        self._live.progress = value
        self._renew()

    @property
    def began(self) -> bool:
        return self._live.began

    @began.setter
    def began(self, value: bool) -> None:
        self._live.began = value

    def begin(self) -> None:
        if not self._live.began:
            self._at_point("before_calling")
        self._live.begin()

    def close(self) -> bool:
        return self._live.close()
