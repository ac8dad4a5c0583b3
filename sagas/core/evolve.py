"""`evolve(state, event)`: the only way that a state is made, live and in replay alike."""

from collections.abc import Iterable

from msgspec.structs import replace

from sagas.core import events as e
from sagas.core import late_answers, signals
from sagas.core.enums import DO, READONLY, Answer, Operation, Outcome, ReasonCode, Status
from sagas.core.ids import digest
from sagas.core.limits import FORMAT, NEWEST_FORMAT
from sagas.core.nodes import Keep, Map, Node, Sleep, UndoSet, WaitFor, bodies, is_asked, item_weight
from sagas.core.plan import Addition, RunPlan
from sagas.core.positions import instance, split
from sagas.core.state import (
    AT_REST,
    Approval,
    Cause,
    Claim,
    Delivery,
    Dispute,
    Doubt,
    Flow,
    Header,
    Hold,
    Op,
    Phase,
    Ref,
    State,
    StepRecord,
    Wall,
)

RECENT_DOUBTS = 8
NO_MORE_PROBES = -1
Changed = dict[str, StepRecord]
_NOT_BEGUN = Op(Phase.PENDING)
_NOT_LANDED = (Phase.FAILED, Phase.WITHDRAWN, Phase.SKIPPED)
_WITH_ARGS = (e.Claimed, e.ApprovalRequested, e.Unclaimed)
_GROWING = frozenset({e.Added, e.NodeAdded, e.Reordered})


def begin(plan: RunPlan, event: e.Started) -> State:
    """The state of a run that has just started."""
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
        open=plan.session is not None and not plan.workflow,
        format=NEWEST_FORMAT if event.limit or event.meta or event.parent else plan.document.format,
        limit=event.limit,
        meta=event.meta or {},
        parent=event.parent,
    )
    return State(plan, header, {})


def evolve(state: State, event: e.Event) -> State:
    """The state after one more event. The old state is not changed."""
    plan = _extend_plan(state.plan, event) if type(event) in _GROWING else state.plan
    header, changed = _apply(plan, state, event)
    steps = state.steps | changed if changed else state.steps
    return State(plan, header, steps, state.complete)


def replay(plan: RunPlan, events: Iterable[e.Event]) -> State:
    """Rebuild a run's state from its whole journal."""
    first, *rest = events
    if not isinstance(first, e.Started):
        raise ValueError("the journal does not begin with the run's start")
    state = begin(plan, first)
    # One table serves the whole fold: a copy for each event would make it quadratic.
    steps = state.steps
    for event in rest:
        plan = _extend_plan(plan, event)
        header, changed = _apply(plan, state, event)
        steps.update(changed)
        state = State(plan, header, steps)
    return state


def _extend_plan(plan: RunPlan, event: e.Event) -> RunPlan:
    if type(event) is e.Added:
        return plan.extended([Addition(event.step, event.name, event.declaration)])
    if type(event) is e.NodeAdded:
        return plan.extended([Addition(event.step, node=event.node)])
    if type(event) is e.Reordered:
        return plan.extended([Addition(event.step)])
    return plan


def _apply(plan: RunPlan, state: State, event: e.Event) -> tuple[Header, dict[str, StepRecord]]:
    header = replace(state.header, version=state.header.version + 1, updated_at=event.at)
    if isinstance(event, e.OpEvent):
        before = state.step(event.step)
        after = _evolve_step(state.plan, before, event, header.version)
        if state.policy(event.step, event.operation).accepts:
            after = late_answers.follow(state, after, event)
        if type(event) is e.Resolved and _strays(header, before, after):
            after = replace(after, do=replace(after.do or _NOT_BEGUN, stray=True))
        header = _update_totals(state.plan, header, event, before, after)
        return follow_progress(state, header, event.step, before, {event.step: after})
    match event:
        case e.StatusChanged():
            header = replace(header, status=event.status, cause=event.cause)
            if event.status is Status.OPEN:
                header = replace(header, open_since=event.at)
            elif event.status.ended:
                header = replace(header, hold=Hold.NONE, paused=False, held=None, held_at=0)
        case e.Delivered():
            step, number = state.step(event.step), header.delivered + 1
            delivery = Delivery(number, event.at, event.output, event.cause)
            told = next_told(header.told, event.step, delivery)
            active = _without(header.active, event.step)
            header = replace(header, delivered=number, told=told, active=active)
            return header, {event.step: replace(step, awaited=False, delivery=delivery)}
        case e.Added():
            header = replace(header, added=header.added + 1, growth=plan.growth)
            if event.at_once or plan.declaration(event.step).needs_newest_format:
                header = replace(header, format=NEWEST_FORMAT)
            return header, {event.step: StepRecord(given=event.args, awaited=plan.workflow)}
        case e.NodeAdded():
            header = replace(header, added=header.added + 1, growth=plan.growth)
            awaited = plan.workflow and not isinstance(event.node, Keep) and is_asked(event.node)
            return replace(header, format=NEWEST_FORMAT), {event.step: StepRecord(awaited=awaited)}
        case e.Reordered():
            header = replace(header, added=header.added + 1, growth=plan.growth)
        case e.Unwanted():
            return header, {event.step: replace(state.step(event.step), unwanted=True)}
        case e.FlowEvent():
            header, changed = evolve_flow(state, header, event)
            return follow_progress(state, header, event.step, state.step(event.step), changed)
        case e.Signalled():
            if event.about is not None:
                header = replace(header, aimed=header.aimed + 1, format=NEWEST_FORMAT)
            return header, signals.add(state, event)
        case e.Paused() | e.Resumed():
            header = replace(header, paused=isinstance(event, e.Paused))
        case e.Held():
            cause = Cause(ReasonCode.WRITES_LOST, detail=event.why)
            header = replace(header, held=cause, held_at=event.at)
        case e.Released():
            header = replace(header, held=None, held_at=0)
        case e.ParentAsked():
            header = replace(header, recall=event.recall)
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
            floor = max(header.floor, header.kept, plan.layout.start)
            header = replace(header, floor=floor, open=False, leaving=None)
        case e.UndoRequested():
            step = state.step(event.step)
            if event.key:
                step = replace(step, undo_keys=(*step.undo_keys, (event.key, event.asked)))
            if event.only:
                return _begin_partial_undo(plan, header, event), {event.step: step}
            header = _begin_explicit_undo(header, plan.position(event.step), event)
            return header, {event.step: step}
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
        case e.Unwound(within=str(set_id)):
            step = state.step(set_id)
            assert step.flow
            flow = replace(step.flow, finished=step.flow.finished + 1)
            return header, {set_id: replace(step, flow=flow)}
        case e.Unwound():
            header = replace(header, cursor=state.plan.position(event.step) - 1)
        case e.Abandoned():
            cause = Cause(ReasonCode.ABANDONED, note=event.reason)
            header = replace(header, abandoned=cause, reopened=False, ready=())
            header = replace(header, open=False, leaving=None)
    return header, {}


def _begin_explicit_undo(header: Header, position: int, event: e.UndoRequested) -> Header:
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


def _begin_partial_undo(plan: RunPlan, header: Header, event: e.UndoRequested) -> Header:
    if not event.goes_on:
        # The run unwinds, so that it goes no further, but the cursor has nothing to walk over.
        return replace(_begin_explicit_undo(header, plan.layout.end, event), cursor=-1)
    if plan.workflow:
        # Its function never knew of these effects, so it can still complete.
        return header
    return replace(header, undo_cause=Cause(ReasonCode.UNDO_REQUESTED, note=event.reason))


def next_told(told: str, step_id: str, delivery: Delivery) -> str:
    """`Header.told` after one more delivery."""
    note = delivery.cause and (delivery.cause.code.value, delivery.cause.note)
    return digest(told, step_id, delivery.at, delivery.output, note)[:12]


def _strays(header: Header, before: StepRecord, after: StepRecord) -> bool:
    """Whether an effect has turned up that a workflow has gone on without."""
    if after.delivery is None or header.abandoned:
        return False
    return after.stands and not before.stands and bool(after.delivery.cause or after.outlived)


# How an event changes a step's record, and the header's totals.


def _evolve_step(plan: RunPlan, step: StepRecord, event: e.OpEvent, version: int) -> StepRecord:
    readonly = plan.declaration(event.step).kind is READONLY
    before = step.op(event.operation) or _NOT_BEGUN
    op = evolve_op(before, event, version, readonly=readonly)
    step = _with_op(step, event.operation, op)
    if isinstance(event, _WITH_ARGS):
        if step.args is None:
            step = replace(step, args=event.args)
        if event.before:
            step = replace(step, before=event.before, no_undo=event.no_undo)
    if op.landed and step.do and step.do.in_doubt and event.operation is Operation.UNDO:
        step = replace(step, do=write_off(step.do))
    if (
        before.dispute
        and (before.dispute.doubled or not before.dispute.denies)
        and isinstance(event, e.Resolved)
        and event.landed
        and _was_compensated_first(step, event)
    ):
        step = replace(step, outlived=True)
    elif type(event) is e.Resolved and event.took_back:
        step = replace(step, outlived=False)
    return step


def _with_op(step: StepRecord, operation: Operation, op: Op) -> StepRecord:
    return replace(step, do=op) if operation is DO else replace(step, **{operation.value: op})


def _was_compensated_first(step: StepRecord, event: e.OpEvent) -> bool:
    """Whether the step's undo or remedy may have come before the late call."""
    compensations = (op for op in (step.undo, step.remedy) if op)
    return event.operation is DO and any(
        op.landed or op.in_doubt or op.phase is Phase.RUNNING for op in compensations
    )


def _update_totals(
    plan: RunPlan, header: Header, event: e.OpEvent, before: StepRecord, after: StepRecord
) -> Header:
    """Update the header's totals, so that no decision has to read every step."""
    step_id, new_traces = event.step, _leaves_trace(after) - _leaves_trace(before)
    if new_traces and plan.declaration(step_id).kind is not READONLY:
        header = replace(header, traces=header.traces + new_traces)
    # A saga's steps keep their places, whichever of its branches is claimed first.
    movable = plan.session and header.format > FORMAT
    if movable and type(event) is e.Claimed and is_first_effect(plan, event):
        header = replace(header, frontier=plan.position(step_id))
    if plan.is_wall(step_id) and plan.position(step_id) >= header.kept:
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
    broke = type(event) is e.Parked and event.code is ReasonCode.STEP_ERROR
    # A step may have gained its `before` since the run began.
    if broke or after.before or type(event) is e.ReadFailed:
        header = replace(header, format=NEWEST_FORMAT)
    if header.abandoned and _disputes(after) - _disputes(before):
        header = replace(header, reopened=True)
    return header


def is_first_effect(plan: RunPlan, claim: e.Claimed) -> bool:
    """Whether this is the first claim of a step that has an effect."""
    first = claim.operation is DO and claim.attempt == 1
    return first and plan.declaration(claim.step).kind is not READONLY


def _disputes(step: StepRecord) -> set[object]:
    return {op.dispute for _, op in step.ops() if op.dispute}


def _leaves_trace(step: StepRecord) -> bool:
    if step.do is None:
        return False
    if step.do.unconfirmed or (step.children and step.has_remains):
        return True
    return step.do.landed > 0 and not (step.undo and step.undone)


def _wall(plan: RunPlan, step: StepRecord) -> Wall:
    if step.do is None:
        return Wall.AHEAD
    # A session goes on after an explicit undo, and its wall is then an older one, or none.
    if step.do.revoked or (step.do.landed and (step.stands or not plan.session)):
        return Wall.PASSED
    return Wall.MAYBE if step.do.unknown or step.do.phase is Phase.RUNNING else Wall.AHEAD


def follow_progress(
    state: State, header: Header, step_id: str, before: StepRecord, changed: Changed
) -> tuple[Header, Changed]:
    """Update the header's active and ready steps. A node that is done makes the next one ready."""
    layout, after = state.plan.layout, changed[step_id]
    active, ready, reach = header.active, header.ready, header.reach
    if after.active != (listed := step_id in active):
        active = _without(active, step_id) if listed else (*active, step_id)
    if not (before.do or before.flow):
        ready = _without(ready, step_id)
    if after.done and not before.done and not header.unwinding and not header.abandoned:
        if following := layout.following(step_id):
            ready = (*ready, following)
        elif parent := layout.parent(step_id):
            flow = state.step(parent).flow
            assert flow
            changed[parent] = StepRecord(flow=replace(flow, finished=flow.finished + 1))
    if (position := layout.position(step_id)) > reach:
        reach = position
    elif active is header.active and ready is header.ready:
        return header, changed
    return replace(header, active=active, ready=ready, reach=reach), changed


def _without(step_ids: tuple[str, ...], step_id: str) -> tuple[str, ...]:
    if step_ids == (step_id,):
        return ()
    return tuple(other for other in step_ids if other != step_id)


# How an event changes one operation.


def evolve_op(op: Op, event: e.OpEvent, version: int, *, readonly: bool) -> Op:
    # Every step has these three events, and `match` is slow for each case that does not fit.
    if type(event) is e.Intent:
        return replace(op, phase=Phase.QUEUED, queued_at=event.at, not_before=0)
    if type(event) is e.Claimed:
        return replace(
            op,
            phase=Phase.RUNNING,
            queued_at=0,
            attempts=event.attempt,
            first_claim=op.first_claim or event.at,
            claim=Claim(event.attempt, event.worker, event.task, event.at),
            misses=0,
            probe_failures=0,
            probe_at_quiet=False,
            probe_not_before=0,
        )
    if type(event) is e.Reported:
        return _reported(op, event, version, readonly)
    match event:
        case e.Suspended():
            return Op(Phase.PENDING, attempts=op.attempts, spent=op.attempts, seen=event.seen)
        case e.ReplayFailed():
            op = replace(op, failed_replays=op.failed_replays + 1, spent=op.spent + 1)
            return _idle(replace(op, note=event.note, not_before=event.retry_at))
        case e.LateEffectSettled():
            return replace(op, stray=False)
        case e.LeaseLost():
            op = _doubted(op, event.silent_at, event.quiet_at, readonly, silent=True)
            return _idle(replace(op, not_before=event.retry_at, note=None))
        case e.Hung():
            assert op.claim
            return replace(op, claim=replace(op.claim, hung=True))
        case e.LateReport():
            return _reported_late(op, event, version)
        case e.Unclaimed():
            dispute = Dispute(op.generation, event.at, event.outcome is Outcome.LANDED)
            return _disputed(op, dispute, event.output)
        case e.KeyExpired():
            return _disputed(op, Dispute(op.generation, event.at, bool(op.landed)), None)
        case e.ProbeIntent():
            return replace(op, phase=Phase.PROBE_QUEUED, queued_at=event.at, probes=event.probe)
        case e.ProbeClaimed():
            claim = Claim(event.probe, event.worker, event.task, event.at)
            return replace(op, phase=Phase.PROBING, queued_at=0, claim=claim, misses=0)
        case e.ProbeAnswered():
            return _answered(op, event, version)
        case e.Answered():
            return _answered_late(op, event, version)
        case e.KeyChanged():
            return replace(op, generation=op.generation + 1, first_claim=0)
        case e.Overdue() | e.ChildChanged():
            return op
        case e.ApprovalRequested():
            number = op.approval.number + 1 if op.approval else 1
            approval = Approval(number, event.role, event.expires_at)
            return replace(op, phase=Phase.AWAITING_APPROVAL, queued_at=0, approval=approval)
        case e.Approved():
            assert op.approval
            return _idle(replace(op, approval=replace(op.approval, granted=True)))
        case e.Denied():
            return _idle(replace(op, refusal=ReasonCode.APPROVAL_DENIED, note=event.reason))
        case e.ApprovalExpired():
            return _idle(replace(op, refusal=ReasonCode.APPROVAL_EXPIRED, note=None))
        case e.ArgumentsRefused():
            return _idle(replace(op, refusal=ReasonCode.INVALID_ARGUMENTS, note=event.note))
        case e.ReadFailed():
            op = replace(op, failed_reads=op.failed_reads + 1, not_before=event.retry_at)
            refusal = ReasonCode.STEP_FAILED if event.gave_up else op.refusal
            return _idle(replace(op, refusal=refusal, note=event.note))
        case e.StepMissing():
            return _missed(op, event)
        case e.Recalled():
            return _idle(op)
        case e.Parked():
            note = event.note or op.note
            return replace(_idle(op), phase=Phase.PARKED, parked=event.code, note=note)
        case e.Failed():
            return replace(_idle(op), phase=Phase.FAILED)
        case e.PresumedFailed():
            return replace(_idle(op), phase=Phase.PRESUMED_FAILED, presumed=True)
        case e.Withdrawn():
            return replace(_idle(op), phase=Phase.WITHDRAWN)
        case e.Skipped():
            return replace(_idle(op), phase=Phase.SKIPPED)
        case e.Retried():
            return replace(
                _idle(op),
                generation=event.generation,
                first_claim=op.first_claim if event.generation == op.generation else 0,
                spent=op.attempts,
                refusal=None,
                not_before=0,
                misses=0,
                failed_replays=0,
                failed_reads=0,
            )
        case e.ProbeRequested():
            return replace(
                _idle(op),
                probe_wanted=True,
                probe_failures=0,
                probe_not_before=0,
                probe_at_quiet=False,
                misses=0,
            )
        case e.Resolved():
            return _resolved(op, event, version)
    raise TypeError(event)


def write_off(op: Op) -> Op:
    """Record that the attempts in doubt did not land."""
    doubts = tuple(replace(doubt, written_off=True) for doubt in op.doubts)
    # A probe's own error may have taken the place of the call's.
    said = next((doubt.note for doubt in doubts if doubt.number == op.attempts), None)
    note = said if said and op.in_doubt else op.note
    return replace(op, doubts=doubts, note=note, probe_wanted=False, unconfirmed=False)


def _idle(op: Op) -> Op:
    """Clear the claim and the queueing, so that `decide` chooses the next move afresh."""
    phase = Phase.LANDED if op.landed else Phase.PENDING
    return replace(op, phase=phase, claim=None, parked=None, queued_at=0)


def _after_news(op: Op) -> Op:
    """Set the phase after a late report, probe or resolve. A running attempt keeps its claim."""
    if op.phase is Phase.RUNNING or op.in_doubt or (op.phase in _NOT_LANDED and not op.landed):
        return op
    if op.presumed and not op.landed:
        # Its undo may already have run, so it must never be called again.
        return replace(_idle(op), phase=Phase.FAILED)
    return _idle(op)


def _land(op: Op, output: Ref | None, note: Ref | None, version: int) -> Op:
    """Record that the call landed. A note with no output means that the output was not stored."""
    if op.landed and not op.bad_output:
        return op
    return replace(
        op,
        landed=op.landed or version,
        output=output,
        note=note,
        bad_output=output is None and note is not None,
        probe_wanted=False,
        unconfirmed=False,
    )


def _unproven_error(event: e.Reported | e.LateReport) -> Ref | None:
    return None if event.outcome is Outcome.UNKNOWN else event.note


def _doubted(
    op: Op, ended_at: int, quiet_at: int, readonly: bool, *, silent: bool, note: Ref | None = None
) -> Op:
    claim = op.claim
    assert claim
    doubt = Doubt(
        claim.number,
        op.generation,
        claim.worker,
        claim.task,
        claim.at,
        ended_at,
        quiet_at,
        silent=silent,
        # A read has no effect to be in doubt about.
        written_off=readonly,
        note=note,
    )
    return replace(op, doubts=(*op.doubts, doubt))


def _merged(op: Op) -> Op:
    """Merge older doubts, so that the record stays small. The journal has every attempt.

    The first of several like doubts is kept for them all. One whose worker went silent is never
    merged, since that worker may yet report.
    """
    kept: dict[object, Doubt] = {}
    for doubt in op.doubts[:-RECENT_DOUBTS]:
        alike = doubt if doubt.silent else "written off" if doubt.written_off else doubt.generation
        first = kept.get(alike, doubt)
        kept[alike] = replace(first, quiet_at=max(first.quiet_at, doubt.quiet_at))
    return replace(op, doubts=(*kept.values(), *op.doubts[-RECENT_DOUBTS:]))


def _reported(op: Op, event: e.Reported, version: int, readonly: bool) -> Op:
    if event.outcome is Outcome.LANDED:
        return _idle(_land(op, event.output, event.note, version))
    if event.outcome is Outcome.UNCONFIRMED:
        # Its doubt holds nothing up. It is kept to say when the call may have landed.
        op = _doubted(op, event.at, event.quiet_at, readonly=True, silent=False)
        op = replace(op, unconfirmed=not op.landed, refusal=ReasonCode.STEP_FAILED)
    elif event.quiet_at:
        op = _doubted(
            op, event.at, event.quiet_at, readonly, silent=False, note=_unproven_error(event)
        )
        op = _merged(op) if event.merges else op
    if event.outcome is Outcome.REJECTED:
        op = replace(op, refusal=ReasonCode.STEP_FAILED)
    return _idle(replace(op, note=op.note if op.landed else event.note, not_before=event.retry_at))


def _reported_late(op: Op, event: e.LateReport, version: int) -> Op:
    late = next(doubt for doubt in op.doubts if doubt.number == event.attempt)
    others = tuple(doubt for doubt in op.doubts if doubt is not late)
    landed = event.outcome is Outcome.LANDED
    if event.quiet_at:
        quiet_at = max(late.quiet_at, event.quiet_at)
        others += (replace(late, silent=False, quiet_at=quiet_at, note=_unproven_error(event)),)
    elif event.disputed:
        # Until a person has looked, the call counts as one that may stand.
        others += (replace(late, silent=False),)
    was_in_doubt = op.in_doubt
    op = replace(op, doubts=others)
    if event.disputed:
        return _disputed(op, Dispute(late.generation, event.at, landed), event.output)
    if landed:
        over = op.phase in _NOT_LANDED
        return op if over else _after_news(_land(op, event.output, event.note, version))
    if op.phase not in AT_REST and not op.landed:
        op = replace(op, note=event.note)
        if event.outcome is Outcome.REJECTED and event.attempt > op.spent:
            op = replace(op, refusal=ReasonCode.STEP_FAILED)
    return _after_news(op) if was_in_doubt else op


def _disputed(op: Op, dispute: Dispute, output: Ref | None) -> Op:
    if op.dispute and (op.dispute.doubled or op.dispute.denies != dispute.denies):
        # One resolve has to answer both.
        dispute = replace(dispute, denies=True, doubled=True)
    elif op.dispute and op.dispute.landed and not dispute.landed:
        return op
    return replace(op, dispute=dispute, output=op.output if op.landed else output or op.output)


def _answered(op: Op, event: e.ProbeAnswered, version: int) -> Op:
    if event.disputed_generation is not None:
        return _disputed(op, Dispute(event.disputed_generation, event.at, True), event.output)
    match event.answer:
        case Answer.LANDED:
            return _after_news(_land(op, event.output, event.note, version))
        case Answer.NOT_LANDED:
            return _idle(write_off(op))
        case Answer.TOO_EARLY:
            return _idle(replace(op, probe_at_quiet=True))
        case Answer.ACCEPTED:
            return _idle(replace(op, probe_wanted=False, probe_failures=0, note=event.note))
    failures = op.probe_failures + 1
    return _idle(
        replace(op, probe_failures=failures, probe_not_before=event.retry_at, note=event.note)
    )


def _answered_late(op: Op, event: e.Answered, version: int) -> Op:
    if (answer := (event.generation, event.landed)) not in op.answers:
        op = replace(op, answers=(*op.answers, answer))
    if event.disputed:
        dispute = Dispute(event.generation, event.at, event.landed, denies=not event.landed)
        return _disputed(replace(op, note=event.note), dispute, event.output)
    if event.landed:
        return _after_news(_land(op, event.output, event.note, version))
    return _after_news(replace(write_off(op), refusal=ReasonCode.STEP_FAILED, note=event.note))


def _missed(op: Op, event: e.StepMissing) -> Op:
    op = replace(op, misses=0 if event.gave_up else op.misses + 1, note=event.note)
    if op.phase is not Phase.PROBE_QUEUED:
        return _idle(replace(op, not_before=event.retry_at))
    failures = NO_MORE_PROBES if event.gave_up else op.probe_failures
    return _idle(replace(op, probe_not_before=event.retry_at, probe_failures=failures))


def _resolved(op: Op, event: e.Resolved, version: int) -> Op:
    dispute = op.dispute
    op = replace(op, dispute=None)
    if not event.landed:
        return _after_news(write_off(replace(op, output=op.output if op.landed else None)))
    # The undo must be told the key that really landed.
    generation = dispute.generation if dispute and not op.landed else op.generation
    op = replace(
        op,
        generation=generation,
        landed=op.landed or version,
        output=event.output or op.output,
        bad_output=False,
        overruled=op.overruled or dispute is not None,
        note=None,
        probe_wanted=False,
        unconfirmed=False,
    )
    return _after_news(op)


# How an event changes a loop, a branch or a wait.


def evolve_flow(state: State, header: Header, event: e.FlowEvent) -> tuple[Header, Changed]:
    node, changed = state.plan.layout.node(event.step), Changed()
    flow: Flow | None = state.step(event.step).flow or Flow(Phase.RUNNING)
    assert flow
    match event:
        case e.Entered():
            flow = Flow(Phase.RUNNING, event.count, event.first, ends_at=event.ends_at)
            if isinstance(node, Map):
                header = replace(header, size=header.size + event.count * item_weight(node))
                if not node.body.steps:
                    flow = replace(flow, begun=flow.count, finished=flow.count)
        case e.BranchBegan():
            first = _first_step(node, event)
            flow = replace(flow, begun=flow.begun + 1, finished=flow.finished + (first is None))
            header = replace(header, ready=(*header.ready, first)) if first else header
        case e.Passed():
            flow = replace(flow, phase=Phase.LANDED, output=event.output, cause=None)
            if isinstance(node, WaitFor) and event.output:
                changed = signals.take(state, signals.queue_name(node.signal, node.about))
            elif isinstance(node, Keep):
                at = state.plan.position(event.step)
                header = replace(header, kept=at, frontier=at, walls_passed=0, walls_in_doubt=0)
            elif isinstance(node, UndoSet) and _leaves_mark(state, node):
                cause = Cause(ReasonCode.STEP_FAILED, node.steps[0])
                header = replace(header, undo_cause=header.undo_cause or cause)
        case e.Stopped():
            phase = (
                Phase.PARKED if event.parked else Phase.FAILED if event.cause else Phase.WITHDRAWN
            )
            flow = replace(flow, phase=phase, cause=event.cause)
        case e.WaitSkipped():
            flow = replace(flow, phase=Phase.SKIPPED, cause=None)
        case e.WaitRetried():
            header = replace(header, deadline=None) if event.waives_deadline else header
            if isinstance(node, Sleep) and flow.ends_at:
                flow = replace(flow, phase=Phase.RUNNING, cause=None)
            elif isinstance(node, UndoSet):
                flow = Flow(Phase.RUNNING, flow.count)
            else:
                flow, header = None, replace(header, ready=(*header.ready, event.step))
    if isinstance(node, UndoSet):
        others = _without(header.undoing, event.step)
        at_rest = flow is None or flow.phase in AT_REST
        header = replace(header, undoing=others if at_rest else (*others, event.step))
    return header, {**changed, event.step: replace(state.step(event.step), flow=flow)}


def _leaves_mark(state: State, node: UndoSet) -> bool:
    """Whether a session's failed step needed its remedy, so that it can't be `completed`."""
    failed = node.why == "presumed" and not state.plan.workflow
    return failed and state.step(node.steps[0]).remedy is not None


def _first_step(node: Node, event: e.BranchBegan) -> str | None:
    indices = split(event.step)[1]
    if isinstance(node, Map):
        return instance(node.body.steps[0].id, (*indices, event.branch))
    steps = bodies(node)[event.branch].steps
    return instance(steps[0].id, indices) if steps else None
