"""How one event changes one operation."""

from msgspec.structs import replace

from sagas.core import events as e
from sagas.core.enums import Answer, Outcome, ReasonCode
from sagas.core.state import AT_REST, Approval, Claim, Dispute, Doubt, Op, Phase, Ref

RECENT_DOUBTS = 8
_NOT_LANDED = (Phase.FAILED, Phase.WITHDRAWN, Phase.SKIPPED)


def evolve_op(op: Op, event: e.OpEvent, version: int, *, readonly: bool) -> Op:
    # Every step has these three, and a class pattern that fails is slow.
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
    doubts = tuple(replace(doubt, written_off=True) for doubt in op.doubts)
    # A probe's own error may have taken the place of the call's.
    said = next((doubt.note for doubt in doubts if doubt.number == op.attempts), None)
    note = said if said and op.in_doubt else op.note
    return replace(op, doubts=doubts, note=note, probe_wanted=False, unconfirmed=False)


def _idle(op: Op) -> Op:
    """Nothing is in flight any more: what comes next is decided afresh."""
    phase = Phase.LANDED if op.landed else Phase.PENDING
    return replace(op, phase=phase, claim=None, parked=None, queued_at=0)


def _informed(op: Op) -> Op:
    """After news from elsewhere: an attempt that is still running keeps its claim."""
    if op.phase is Phase.RUNNING or op.in_doubt or (op.phase in _NOT_LANDED and not op.landed):
        return op
    if op.presumed and not op.landed:
        # Its undo may be spent, so it must never be called again.
        return replace(_idle(op), phase=Phase.FAILED)
    return _idle(op)


def _land(op: Op, output: Ref | None, note: Ref | None, version: int) -> Op:
    """A landing with a note and no output is one whose output could not be kept."""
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


def _unproven(event: e.Reported | e.LateReport) -> Ref | None:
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
    """Keep the record small, however often it is retried. The journal has every attempt.

    Of the older doubts, the first stands for all that are like it. One whose worker went silent
    stays as it is, since that worker may yet report.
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
        op = _doubted(op, event.at, event.quiet_at, readonly, silent=False, note=_unproven(event))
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
        others += (replace(late, silent=False, quiet_at=quiet_at, note=_unproven(event)),)
    elif event.disputed:
        # Until a person has looked, the call counts as one that may stand.
        others += (replace(late, silent=False),)
    was_in_doubt = op.in_doubt
    op = replace(op, doubts=others)
    if event.disputed:
        return _disputed(op, Dispute(late.generation, event.at, landed), event.output)
    if landed:
        over = op.phase in _NOT_LANDED
        return op if over else _informed(_land(op, event.output, event.note, version))
    if op.phase not in AT_REST and not op.landed:
        op = replace(op, note=event.note)
        if event.outcome is Outcome.REJECTED and event.attempt > op.spent:
            op = replace(op, refusal=ReasonCode.STEP_FAILED)
    return _informed(op) if was_in_doubt else op


def _disputed(op: Op, dispute: Dispute, output: Ref | None) -> Op:
    if op.dispute and op.dispute.landed and not dispute.landed:
        return op
    return replace(op, dispute=dispute, output=op.output if op.landed else output or op.output)


def _answered(op: Op, event: e.ProbeAnswered, version: int) -> Op:
    if event.disputed_generation is not None:
        return _disputed(op, Dispute(event.disputed_generation, event.at, True), event.output)
    match event.answer:
        case Answer.LANDED:
            return _informed(_land(op, event.output, event.note, version))
        case Answer.NOT_LANDED:
            return _idle(write_off(op))
        case Answer.TOO_EARLY:
            return _idle(replace(op, probe_at_quiet=True))
    failures = op.probe_failures + 1
    return _idle(
        replace(op, probe_failures=failures, probe_not_before=event.retry_at, note=event.note)
    )


NO_MORE_PROBES = -1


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
        return _informed(write_off(replace(op, output=op.output if op.landed else None)))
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
    return _informed(op)
