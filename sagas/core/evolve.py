"""The fold: the one way in which a state comes to be, live and in replay alike."""

from collections.abc import Iterable

from msgspec.structs import replace

from sagas.core import events as e
from sagas.core import signals
from sagas.core.enums import DO, READONLY, Operation, ReasonCode, Status
from sagas.core.evolve_flow import evolve_flow, follow_progress
from sagas.core.evolve_op import evolve_op, write_off
from sagas.core.plan import Addition, RunPlan
from sagas.core.state import Cause, Header, Hold, Op, Phase, State, StepRecord, Wall

_NOT_BEGUN = Op(Phase.PENDING)
_WITH_ARGS = (e.Claimed, e.ApprovalRequested, e.Unclaimed)


def begin(plan: RunPlan, event: e.Started) -> State:
    deadline = plan.document.deadline
    header = Header(
        run_id=event.run_id,
        key=event.key,
        saga=plan.document.saga,
        plan=event.plan,
        input=event.input,
        lease=event.lease,
        started_at=event.at,
        updated_at=event.at,
        deadline=None if deadline is None else event.at + deadline,
        version=1,
        ready=tuple(node.id for node in plan.steps[:1]),
        size=plan.weight + len(plan.additions),
        locks=event.locks,
        lock_timeout=event.lock_timeout,
        review=event.review,
        trace=event.trace,
        skew=event.skew,
        open=plan.session is not None,
    )
    return State(plan, header, {})


def evolve(state: State, event: e.Event) -> State:
    plan = _grow(state.plan, event)
    header, changed = _apply(plan, state, event)
    steps = state.steps | changed if changed else state.steps
    return State(plan, header, steps, state.complete)


def replay(plan: RunPlan, events: Iterable[e.Event]) -> State:
    first, *rest = events
    if not isinstance(first, e.Started):
        raise ValueError("the journal does not begin with the run's start")
    state = begin(plan, first)
    # One table serves the whole fold: a copy for each event would make it quadratic.
    steps = state.steps
    for event in rest:
        plan = _grow(plan, event)
        header, changed = _apply(plan, state, event)
        steps.update(changed)
        state = State(plan, header, steps)
    return state


def _grow(plan: RunPlan, event: e.Event) -> RunPlan:
    if type(event) is e.Added:
        return plan.extended([Addition(event.step, event.name, event.declaration)])
    return plan


def _apply(plan: RunPlan, state: State, event: e.Event) -> tuple[Header, dict[str, StepRecord]]:
    header = replace(state.header, version=state.header.version + 1, updated_at=event.at)
    if isinstance(event, e.OpEvent):
        before = state.step(event.step)
        after = _evolve_step(state.plan, before, event, header.version)
        header = _follow_step(state.plan, header, event, before, after)
        return follow_progress(state, header, event.step, before, {event.step: after})
    match event:
        case e.StatusChanged():
            header = replace(header, status=event.status, cause=event.cause)
            if event.status is Status.OPEN:
                header = replace(header, open_since=event.at)
            elif event.status.ended:
                header = replace(header, hold=Hold.NONE, paused=False, held=None, held_at=0)
        case e.FlowEvent():
            header, changed = evolve_flow(state, header, event)
            return follow_progress(state, header, event.step, state.step(event.step), changed)
        case e.Signalled():
            return header, signals.add(state, event)
        case e.Paused() | e.Resumed():
            header = replace(header, paused=isinstance(event, e.Paused))
        case e.Held():
            cause = Cause(ReasonCode.WRITES_LOST, detail=event.why)
            header = replace(header, held=cause, held_at=event.at)
        case e.Released():
            header = replace(header, held=None, held_at=0)
        case e.LocksRequested():
            header = replace(header, hold=Hold.WAITING, lock_deadline=event.ends_at)
        case e.LocksTaken():
            header = replace(header, hold=Hold.HELD, lock_deadline=0)
        case e.LocksOverdue():
            header = replace(header, hold=Hold.OVERDUE)
        case e.Unwinding(only=str(step_id)):
            at = plan.position(step_id)
            header = replace(header, unwinding=event.cause, cursor=at, floor=at)
        case e.Unwinding():
            header = replace(header, unwinding=event.cause, cursor=header.reach, ready=())
            header = replace(header, open=False, leaving=None)
        case e.UndoRequested():
            step = state.step(event.step)
            if event.key:
                step = replace(step, undo_keys=(*step.undo_keys, (event.key, event.asked)))
            return _undoing(header, plan.position(event.step), event), {event.step: step}
        case e.Added():
            header = replace(header, added=header.added + 1, growth=plan.growth)
            return header, {event.step: StepRecord(given=event.args)}
        case e.Reopened():
            header = replace(header, unwinding=None, cursor=-1, floor=0, permit=None)
            undo_cause = header.undo_cause or event.cause
            header = replace(header, open_since=event.at, undo_cause=undo_cause)
        case e.Left():
            header = replace(header, leaving=event.cause)
        case e.Redacted():
            header = replace(header, redacted=header.version)
        case e.Closed():
            header = replace(header, open=False, leaving=None)
        case e.Unwound():
            header = replace(header, cursor=state.plan.position(event.step) - 1)
        case e.Abandoned():
            cause = Cause(ReasonCode.ABANDONED, note=event.reason)
            header = replace(header, abandoned=cause, reopened=False, ready=())
            header = replace(header, open=False, leaving=None)
    return header, {}


def _undoing(header: Header, position: int, event: e.UndoRequested) -> Header:
    cause = Cause(ReasonCode.UNDO_REQUESTED, note=event.reason)
    under_way = None if header.abandoned or header.status.ended else header.unwinding
    return replace(
        header,
        unwinding=under_way or cause,
        undo_cause=cause,
        cursor=header.reach,
        floor=position,
        permit=position,
        ready=(),
        open=header.open and not header.leaving,
        leaving=None,
        abandoned=None,
        reopened=False,
    )


def _evolve_step(plan: RunPlan, step: StepRecord, event: e.OpEvent, version: int) -> StepRecord:
    readonly = plan.declaration(event.step).kind is READONLY
    before = step.op(event.operation) or _NOT_BEGUN
    op = evolve_op(before, event, version, readonly=readonly)
    step = _with_op(step, event.operation, op)
    if step.args is None and isinstance(event, _WITH_ARGS):
        step = replace(step, args=event.args)
    if op.landed and step.do and step.do.in_doubt and event.operation is Operation.UNDO:
        step = replace(step, do=write_off(step.do))
    if before.dispute and isinstance(event, e.Resolved) and event.landed and _overtook(step, event):
        step = replace(step, outlived=True)
    elif type(event) is e.Resolved and event.took_back:
        step = replace(step, outlived=False)
    return step


def _with_op(step: StepRecord, operation: Operation, op: Op) -> StepRecord:
    return replace(step, do=op) if operation is DO else replace(step, **{operation.value: op})


def _overtook(step: StepRecord, event: e.OpEvent) -> bool:
    """Whether the step's undo or remedy may have come before the late call."""
    counters = (op for op in (step.undo, step.remedy) if op)
    return event.operation is DO and any(
        op.landed or op.in_doubt or op.phase is Phase.RUNNING for op in counters
    )


def _follow_step(
    plan: RunPlan, header: Header, event: e.OpEvent, before: StepRecord, after: StepRecord
) -> Header:
    """Keep the header's summaries true, so that no decision has to read every step."""
    step_id, new_traces = event.step, _leaves_trace(after) - _leaves_trace(before)
    if new_traces and plan.declaration(step_id).kind is not READONLY:
        header = replace(header, traces=header.traces + new_traces)
    if plan.is_wall(step_id):
        was, now = _wall(plan, before), _wall(plan, after)
        header = replace(
            header,
            walls_passed=header.walls_passed + (now is Wall.PASSED) - (was is Wall.PASSED),
            walls_in_doubt=header.walls_in_doubt + (now is Wall.MAYBE) - (was is Wall.MAYBE),
        )
    if header.unwinding and new_traces > 0:
        # An effect that turns up behind the cursor still has to be undone.
        header = replace(header, cursor=max(header.cursor, plan.position(step_id)))
    if type(event) is e.Retried and event.waives_deadline:
        header = replace(header, deadline=None)
    if header.abandoned and _disputes(after) - _disputes(before):
        header = replace(header, reopened=True)
    return header


def _disputes(step: StepRecord) -> set[object]:
    return {op.dispute for _, op in step.ops() if op.dispute}


def _leaves_trace(step: StepRecord) -> bool:
    if step.do is None:
        return False
    return step.do.unconfirmed or (step.do.landed > 0 and not (step.undo and step.undone))


def _wall(plan: RunPlan, step: StepRecord) -> Wall:
    if step.do is None:
        return Wall.AHEAD
    # A session goes on after an explicit undo, and its wall is then an older one, or none.
    if step.do.landed and (step.stands or not plan.session):
        return Wall.PASSED
    return Wall.MAYBE if step.do.unknown or step.do.phase is Phase.RUNNING else Wall.AHEAD
