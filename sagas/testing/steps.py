"""Watches steps' functions: what they do with their `ctx`, and whether they return `Accepted`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from sagas.authoring.definition import Definition
from sagas.authoring.provide import Provide
from sagas.core.context import CallState, Ctx
from sagas.core.enums import Operation
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.readings import Reader
from sagas.engine.ports import ChildCode, StepCode

Factories = Mapping[Any, Callable[..., Any]]


def require_override(steps: Collection[Definition], factory: object, replacement: object) -> None:
    """An override that matched nothing would leave the real client in place."""
    actions = (action for step in steps for action in step.actions.values())
    functions = [each for action in actions for each in (action.function, action.probe) if each]
    functions += (step.before.function for step in steps if step.before)
    users = [
        function.signature
        for function in functions
        if any(each.factory == factory for each in function.signature.provided.values())
    ]
    if not users:
        raise InvalidInput(f"no step under test has Provide({factory!r:.80}).")
    if not callable(replacement):
        raise InvalidInput("override takes a function that makes the value: lambda: fake.")
    try:
        is_async = Provide(replacement).is_async
    except InvalidPlan as error:
        raise InvalidInput(str(error)) from None
    if is_async and not all(each.is_async for each in users):
        raise InvalidInput("the replacement is async, and a step that would get it is not.")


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
