"""Loops, branches and waits. They call nothing, so they are decided here and need no worker."""

from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sagas.core import events as e
from sagas.core.calls import to_milliseconds
from sagas.core.decide.draft import Draft
from sagas.core.decide.operation import start_unwinding
from sagas.core.errors import InvalidPlan
from sagas.core.expressions import Expression, Unresolved
from sagas.core.layout import split
from sagas.core.limits import MAX_STEPS
from sagas.core.names import inbox_id
from sagas.core.nodes import Choose, Map, Parallel, Require, Sleep, WaitFor, weight
from sagas.core.sources import Sources
from sagas.core.state import Cause, Flow, Phase, Wall
from sagas.core.words import ReasonCode

_DURATION = TypeAdapter(timedelta)


class _Stop(Exception):
    def __init__(self, code: ReasonCode, detail: str) -> None:
        self.code, self.detail = code, detail


def enter(draft: Draft, step_id: str) -> None:
    try:
        draft.emit(_entry(draft, step_id))
    except _Stop as stop:
        _stop(draft, step_id, stop.code, stop.detail)


def _entry(draft: Draft, step_id: str) -> e.Event:
    match node := draft.state.plan.layout.node(step_id):
        case Map():
            count = len(_value(draft, step_id, node.items, list))
            if draft.header.size + count * max(weight(node.body.steps), 1) > MAX_STEPS:
                detail = f"its list has {count:,} items, and a run at most {MAX_STEPS:,} steps"
                raise _Stop(ReasonCode.TOO_MANY_STEPS, detail)
            return e.Entered(draft.now, step_id, count)
        case Parallel():
            return e.Entered(draft.now, step_id, len(node.branches))
        case Choose():
            return e.Entered(
                draft.now, step_id, 1, int(not _value(draft, step_id, node.flag, bool))
            )
        case Require():
            if not _value(draft, step_id, node.flag, bool):
                raise _Stop(ReasonCode.REQUIREMENT_FAILED, node.reason)
            return e.Passed(draft.now, step_id)
        case Sleep():
            length = _milliseconds(_value(draft, step_id, node.duration, object))
            return e.Entered(draft.now, step_id, ends_at=draft.now + length)
        case WaitFor():
            return e.Entered(draft.now, step_id, ends_at=draft.now + node.timeout)
    raise TypeError(node)


def _value(draft: Draft, step_id: str, expression: Expression, kind: type) -> Any:
    try:
        value = Sources(draft.state, draft.lookups.value).evaluate(expression, split(step_id)[1])
    except Unresolved as error:
        raise _Stop(ReasonCode.INVALID_ARGUMENTS, str(error)) from None
    if not isinstance(value, kind):
        found = "null" if value is None else f"a {type(value).__name__}"
        raise _Stop(ReasonCode.INVALID_ARGUMENTS, f"it takes a {kind.__name__}, not {found}")
    return value


def _milliseconds(duration: object) -> int:
    try:
        length = _DURATION.validate_python(duration) if isinstance(duration, str) else duration
        return to_milliseconds(length, "it", allow_zero=True)
    except (ValidationError, InvalidPlan):
        raise _Stop(ReasonCode.INVALID_ARGUMENTS, "it takes a duration, 0 or more") from None


def drive(draft: Draft, step_id: str, flow: Flow) -> None:
    node, header = draft.state.plan.layout.node(step_id), draft.header
    if header.unwinding:
        draft.emit(e.Stopped(draft.now, step_id))
    elif isinstance(node, WaitFor) and (inbox := draft.state.step(inbox_id(node.signal)).inbox):
        draft.emit(e.Passed(draft.now, step_id, inbox[0]))
    elif flow.phase is Phase.PARKED:
        return
    elif isinstance(node, Sleep | WaitFor):
        _wait(draft, step_id, node, flow)
    elif flow.finished == flow.count:
        draft.emit(e.Passed(draft.now, step_id))
    elif not (draft.blocker or header.paused):
        limit = node.concurrency if isinstance(node, Map) else flow.count
        for number in range(flow.begun, min(flow.finished + limit, flow.count)):
            draft.emit(e.BranchBegan(draft.now, step_id, flow.first + number))


def _wait(draft: Draft, step_id: str, node: Sleep | WaitFor, flow: Flow) -> None:
    if not draft.reached(flow.ends_at):
        if draft.overdue and draft.header.wall is Wall.PASSED:
            _stop(draft, step_id, ReasonCode.DEADLINE_PASSED)
    elif isinstance(node, Sleep):
        draft.emit(e.Passed(draft.now, step_id))
    else:
        _stop(draft, step_id, ReasonCode.SIGNAL_TIMEOUT, park=node.on_timeout == "park")


def _stop(
    draft: Draft, step_id: str, code: ReasonCode, detail: str | None = None, *, park: bool = False
) -> None:
    cause = Cause(code, step_id, detail=detail)
    park = park or draft.header.wall is not Wall.AHEAD
    draft.emit(e.Stopped(draft.now, step_id, cause, park))
    if not park:
        start_unwinding(draft, cause)
