"""One run's part in an incident: the evidence that a person needs to decide about it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from sagas.core.context import to_datetime
from sagas.core.decide.operator import target
from sagas.core.ids import call_name, request_id
from sagas.core.needs import Need, needs
from sagas.core.state import Cause, Phase
from sagas.reports.build import ReportBuilder
from sagas.reports.explain.searching import call_window
from sagas.reports.models import PauseRecord
from sagas.reports.reasons import describe
from sagas.reports.unrecorded import unrecorded_calls


@dataclass(frozen=True, kw_only=True)
class Case:
    run_id: str
    key: str | None
    saga: str
    updated_at: datetime
    why: str | None
    """Why it is parked, if it is."""
    pause: PauseRecord | None
    held: bool
    step_id: str | None = None
    call: str | None = None
    """The step's own call, or its undo or remedy."""
    idempotency_keys: list[str] = field(default_factory=list)
    """For a held run, those of the calls that Redis may have forgotten."""
    args: Any = None
    window: list[datetime] = field(default_factory=list)
    """From when and until when the call may have landed, if that is in doubt."""
    request: str | None = None
    """The id of its pending request for approval."""
    role: str | None = None
    expires_at: datetime | None = None
    diff: str | None = None
    no_undo: str | None = None
    """What that request says that the call would change, and why it can't be undone."""
    child: str | None = None
    """The id of the run that the step started. Such a step has no key or window to search by."""


def needs_of(reading: ReportBuilder) -> list[Need]:
    return needs(reading.state.header, reading.state.steps, reading.value)


def case(reading: ReportBuilder, step_id: str | None) -> Case:
    """The evidence on one active step, or on the whole run."""
    state, header = reading.state, reading.state.header
    cause = header.cause
    found = Case(
        run_id=header.run_id,
        key=header.key,
        saga=header.saga,
        updated_at=to_datetime(header.updated_at),
        why=describe(cause, reading.value(cause.note)).text if cause else None,
        pause=reading.pause(),
        held=bool(header.held),
        step_id=step_id,
    )
    if header.held and step_id is None and state.complete:
        calls, _ = unrecorded_calls(reading.namespace, state)
        return replace(found, idempotency_keys=[call.key for call in calls])
    if step_id is None or not state.step(step_id).ops():
        return found
    operation, op = target(state, step_id, settling=True)
    found = replace(
        found, call=call_name(step_id, operation), args=reading.value(state.step(step_id).args)
    )
    if op.approval and op.phase is Phase.AWAITING_APPROVAL:
        return replace(
            found,
            request=request_id(state.plan, header.run_id, step_id, op.approval.number),
            role=op.approval.role,
            expires_at=to_datetime(op.approval.expires_at),
            diff=reading.reading(step_id).get("diff"),
            no_undo=reading.reading(step_id).get("no_undo"),
        )
    doubted = {doubt.generation for doubt in op.doubts if op.in_doubt and not doubt.written_off}
    generations = {op.dispute.generation} if op.dispute else doubted or {op.generation}
    keys = [reading.key(step_id, operation, each) for each in sorted(generations)]
    own = Cause(op.trouble, step_id, operation) if op.trouble else None
    began, quiet = call_window(state, op)
    # Times are shown in whole seconds, and the window must not look shorter than it is.
    window = [to_datetime(began), to_datetime(-(-quiet // 1000) * 1000)]
    found = replace(found, why=describe(own, reading.value(op.note)).text if own else found.why)
    if state.plan.declaration(step_id).child:
        child = state.step(step_id).child()
        return replace(found, child=child.run_id if child else None)
    return replace(
        found,
        idempotency_keys=[] if state.plan.is_function(step_id) else keys,
        window=window if op.in_doubt or op.dispute else [],
    )
