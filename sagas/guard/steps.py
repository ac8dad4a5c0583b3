"""Represents a tool call as a step: its declaration, its stored arguments, and its code."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from sagas.authoring.values.codec import untyped_json
from sagas.core.context import Ctx, Rejected, Unavailable
from sagas.core.enums import Kind, Operation, Outcome
from sagas.core.errors import InvalidInput
from sagas.core.messages import PULLED
from sagas.core.nodes import Expression, PlanStep
from sagas.core.plan import Declaration, Policy
from sagas.core.readings import Reader
from sagas.guard.settings import GuardSettings
from sagas.mcp import outcomes
from sagas.mcp.declarations import Classification, Unmapped, map_arguments

Json = dict[str, Any]
Send = Callable[[str, Json | None, float], Json]
"""Calls a tool within so many seconds. An error reply raises `ErrorReply`."""

_QUEUE = f"{PULLED}guard"
_REPEATS = 2
_LONGEST_UNDO = 86_400_000
# Nothing is ever undone from what a read returned, and an agent reads a great deal.
_KEPT_OF_A_READ = 64 * 1024


class ErrorReply(Exception):
    """The server answered a call with an error.

    The client gets `reply`, and the journal gets `text`. `certain` means that the call did nothing.
    """

    def __init__(self, reply: outcomes.FailedReply, text: str, *, certain: bool) -> None:
        super().__init__(text)
        self.reply, self.certain = reply, certain


@dataclass(frozen=True)
class ToolInfo:
    """What the guard needs to know of a tool to declare its step."""

    classification: Classification
    undo_is_idempotent: bool = False


def declare(info: ToolInfo, settings: GuardSettings) -> Declaration:
    classification, undo = info.classification, info.classification.compensation
    common = Policy(queue=_QUEUE, backoff=100, cap=2_000)
    repeatable = classification.idempotent and not classification.needs_first_result
    return Declaration(
        kind=classification.kind,
        do=msgspec.structs.replace(
            common,
            idempotent=repeatable,
            retries=_REPEATS if repeatable else 0,
            timeout=math.ceil(settings.call_timeout * 1000),
        ),
        undo=msgspec.structs.replace(
            common,
            idempotent=info.undo_is_idempotent,
            retries=min(undo.max_retries, 1_000),
            timeout=min(undo.timeout_ms, _LONGEST_UNDO),
            takes_result=undo.takes_result,
        )
        if undo
        else None,
        scope=classification.scope,
        approval="never" if classification.kind is Kind.READONLY else "always",
        approval_expires=math.ceil(settings.approval_timeout * 1000),
    )


def record(tool: str, arguments: Json | None, classification: Classification) -> bytes:
    """Encode the step's arguments. They include its undo, so that nothing can change that later."""
    recorded: Json = {"tool": tool, "arguments": arguments}
    if undo := classification.compensation:
        recorded["undo"] = {"tool": undo.tool_name, "mapping": dict(undo.mapping)}
    if classification.notes:
        recorded["notes"] = classification.notes
    if classification.kind is Kind.UNDECLARED:
        recorded["undeclared"] = classification.reason
    return untyped_json(recorded, "the call")


class ToolCode:
    """The engine's `StepCode`, for one call of one step."""

    def __init__(self, declaration: Declaration, send: Send) -> None:
        self.declaration, self._send = declaration, send
        self._paths: list[str] = []

    def planned_args(self, saga: str, node: PlanStep) -> dict[str, Expression]:
        return node.args

    def record_args(self, values: Mapping[str, Any]) -> bytes:
        return msgspec.json.encode(values)

    def reader(self, args: bytes) -> Reader:
        raise AssertionError("no tool is declared with a read before it")

    def needs_approval(self, args: bytes, before: bytes | None = None) -> bool:
        return self.declaration.approval != "never"

    def bind(
        self,
        operation: Operation,
        probe: bool,
        args: bytes,
        result: bytes | None,
        before: bytes | None = None,
    ) -> Callable[[Ctx], Any]:
        call = msgspec.json.decode(args)
        tool, arguments, undo = call["tool"], call["arguments"], call.get("undo")
        if operation is Operation.DO:
            self._paths = list(undo["mapping"].values()) if undo else []
        else:
            output = msgspec.json.decode(result) if result else None
            try:
                tool, arguments = undo["tool"], map_arguments(undo["mapping"], arguments, output)
            except Unmapped as error:
                raise InvalidInput(f"the undo was not sent: {error}") from None
        timeout = self.declaration.policy(operation).timeout / 1000
        return lambda ctx: self._send(tool, arguments, timeout)

    def is_async(self, operation: Operation, probe: bool) -> bool:
        return False

    def record_output(self, operation: Operation, value: object) -> bytes:
        """Encode a result. Of one that is too large to store, keep only what the undo will need."""
        assert isinstance(value, dict)
        with suppress(InvalidInput):
            whole = untyped_json(value, "the result")
            if self.declaration.kind is not Kind.READONLY or len(whole) <= _KEPT_OF_A_READ:
                return whole
        omitted = {"omitted": "the rest of this result is too large, or can't be stored"}
        with suppress(InvalidInput):
            return untyped_json(_needed(value, self._paths) | omitted, "the result")
        return msgspec.json.encode(omitted)

    def classify(self, operation: Operation, error: BaseException) -> Outcome:
        forward, reads = operation is Operation.DO, self.declaration.kind is Kind.READONLY
        if isinstance(error, ErrorReply) and not (error.certain or reads):
            # The client hears of a call's error and goes on. An undo's has to be settled.
            return Outcome.UNCONFIRMED if forward else Outcome.UNKNOWN
        if isinstance(error, Rejected | ErrorReply):
            # An undo that certainly did nothing has its maxRetries.
            return Outcome.REJECTED if forward else Outcome.UNAVAILABLE
        return Outcome.UNAVAILABLE if isinstance(error, Unavailable) else Outcome.UNKNOWN


def _needed(result: Json, paths: list[str]) -> Json:
    """Copy the parts of a result that an undo's paths read."""
    kept: Json = {}
    for path in paths:
        _, root, *parents, last = path.split(".")
        if root == "output":
            with suppress(Unmapped):
                value, place = map_arguments({"it": path}, None, result)["it"], kept
                for name in parents:
                    place = place.setdefault(name, {})
                place[last] = value
    return kept
