"""Gives the engine a tool's functions in Python, bound to a call as the guard has recorded it."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from sagas.core.context import Ctx, NotLanded, Rejected, Unavailable
from sagas.core.enums import Operation, Outcome
from sagas.core.errors import InvalidInput
from sagas.core.plan import Declaration, Policy
from sagas.core.readings import Reader
from sagas.guard.steps import OMITTED, PythonStep, Send, ToolCode


class PythonCode(ToolCode):
    """A call that needs a tool's functions. The guard still sends the client's own call itself."""

    def __init__(self, declaration: Declaration, send: Send, python: PythonStep | None) -> None:
        """`python` is `None` if the file has been edited since, and no longer has the tool."""
        super().__init__(declaration, send)
        self._python = python

    def reader(self, args: bytes) -> Reader:
        try:
            python = self._having("before function", lambda found: found.before)
            return python.step._definition.reader(_named(python, args))
        except InvalidInput as error:
            # Trying again would not mend the client's arguments.
            raise Rejected(str(error)) from None

    def bind(
        self,
        operation: Operation,
        probe: bool,
        args: bytes,
        result: bytes | None,
        before: bytes | None = None,
    ) -> Callable[[Ctx], Any]:
        if operation is Operation.DO and not probe:
            return super().bind(operation, probe, args, result)

        def is_declared(found: Declaration) -> bool:
            policy: Policy | None = getattr(found, operation)
            return policy is not None and (policy.probe or not probe)

        python = self._having("probe" if probe else operation, is_declared)
        definition = python.step._definition
        takes_result = definition.declaration.policy(operation).takes_result
        if takes_result and result and msgspec.json.decode(result).get("omitted") == OMITTED:
            raise InvalidInput(f"the {operation} takes the call's result, which was not stored.")
        function = definition.bind(operation, probe, _named(python, args), result, before)
        if operation is not Operation.DO:
            return function
        call = msgspec.json.decode(args)

        def ask_probe(ctx: Ctx) -> Any:
            # Asked first, since the call could end between the probe's look and its answer.
            running = python.may_be_running(call["tool"], call["arguments"])
            answer = function(ctx)
            return (
                _checked_later(answer, running)
                if inspect.isawaitable(answer)
                else _checked(answer, running)
            )

        return ask_probe

    def record_output(self, operation: Operation, value: object) -> bytes:
        if operation is Operation.DO or not self._python:
            return super().record_output(operation, value)
        return self._python.step._definition.record_output(operation, value)

    def classify(self, operation: Operation, error: BaseException) -> Outcome:
        if operation is Operation.DO or not self._python:
            return super().classify(operation, error)
        return self._python.step._definition.classify(operation, error)

    def _having(self, what: str, is_declared: Callable[[Declaration], object]) -> PythonStep:
        if not (self._python and is_declared(self._python.step._definition.declaration)):
            raise InvalidInput(f"the declarations in Python no longer have this tool's {what}.")
        return self._python


def _named(python: PythonStep, args: bytes) -> bytes:
    sent = msgspec.json.decode(args)["arguments"] or {}
    return msgspec.json.encode(python.step._inputs.off_the_wire(sent))


def _checked(answer: object, running: bool) -> object:
    if running and isinstance(answer, NotLanded):
        raise Unavailable("the server may still be at work on the call")
    return answer


async def _checked_later(answer: Awaitable[object], running: bool) -> object:
    return _checked(await answer, running)
