"""What workers say: claims, reports, late reports and probes' answers."""

from sagas.core import events as e
from sagas.core.commands import (
    ClaimCall,
    GiveAnswer,
    NeedsApproval,
    Reading,
    RefuseArguments,
    ReportCall,
    ReportDeath,
    ReportFailedRead,
    ReportMissingStep,
    ReportProbe,
    Slot,
)
from sagas.core.decide import answers
from sagas.core.decide.draft import Draft
from sagas.core.decide.operation import backoff, check_key, next_poll, quiet_after
from sagas.core.enums import DO, Answer, Kind, Operation, Outcome, ReasonCode
from sagas.core.evolve import RECENT_DOUBTS, is_first_effect
from sagas.core.late_answers import is_polled, poll_name
from sagas.core.state import Doubt, Op, Phase, Ref, State

# At the default lease these span three and a half minutes: time for a rolling deploy.
MAX_MISSES = 12
_WORTH_REPEATING = (Outcome.UNAVAILABLE, Outcome.UNKNOWN)


def is_queued(state: State, slot: Slot) -> bool:
    """Whether this attempt is the one that is queued. A message for any other is a stale copy."""
    op = state.step(slot.step).op(slot.operation)
    if op is None or state.header.abandoned:
        return False
    if slot.probe:
        return op.phase is Phase.PROBE_QUEUED and slot.number == op.probes
    return op.phase is Phase.QUEUED and slot.number == op.attempts + 1


def has_claim(op: Op, slot: Slot) -> bool:
    phase = Phase.PROBING if slot.probe else Phase.RUNNING
    return op.phase is phase and op.claim is not None and op.claim.number == slot.number


def _where(draft: Draft, slot: Slot) -> tuple[int, str, Operation]:
    return draft.now, slot.step, slot.operation


def claim_call(draft: Draft, command: ClaimCall) -> None:
    slot, where = command.slot, _where(draft, command.slot)
    if not is_queued(draft.state, slot):
        return
    if slot.probe:
        draft.emit(e.ProbeClaimed(*where, slot.number, command.worker, command.task))
        return
    recorded, read = draft.state.step(slot.step).args, _recorded(command.reading)
    if ask := _approval_needed(draft, command):
        args = recorded or command.args
        assert args
        draft.emit(e.ApprovalRequested(*where, args, ask.role, draft.now + ask.expires, *read))
    else:
        args = None if recorded else command.args
        claim, plan = (
            e.Claimed(*where, slot.number, command.worker, command.task, args, *read),
            draft.state.plan,
        )
        if draft.header.frontier > plan.position(slot.step) and is_first_effect(plan, claim):
            draft.emit(e.Reordered(draft.now, slot.step))
        draft.emit(claim)


def _recorded(reading: Reading | None) -> tuple[Ref | None, bool]:
    return (reading.ref, reading.no_undo) if reading else (None, False)


def _approval_needed(draft: Draft, command: ClaimCall) -> NeedsApproval | None:
    op = draft.state.op(command.slot.step, command.slot.operation)
    reading = command.reading
    if command.slot.operation is not DO or (op.attempts and not reading):
        return None
    on_record = draft.state.step(command.slot.step).before
    outdated = reading and (reading.changed or reading.previous != on_record)
    if op.approval and op.approval.granted and not outdated:
        return None
    declared = draft.state.plan.declaration(command.slot.step)
    # A step that has asked once asks again, or a changed rule could bypass a denial.
    if op.approval or declared.always_asks:
        return command.ask or NeedsApproval(declared.role, declared.approval_expires)
    return command.ask


def report_missing_step(draft: Draft, command: ReportMissingStep) -> None:
    slot, where = command.slot, _where(draft, command.slot)
    for operation, op in draft.state.step(slot.step).ops() if slot.number < 0 else ():
        if op.accepted and op.phase is Phase.PENDING:
            # No worker can hear its child. The news stays owed, and ends this once one can.
            draft.emit(
                e.Parked(draft.now, slot.step, operation, ReasonCode.STEP_MISSING, command.note)
            )
    if not is_queued(draft.state, slot):
        return
    misses = draft.state.op(slot.step, slot.operation).misses
    undeclared = slot.probe and not draft.state.policy(slot.step, slot.operation).probe
    gave_up = undeclared or misses + 1 >= MAX_MISSES
    retry_at = after_miss(draft, misses)
    draft.emit(e.StepMissing(*where, command.worker, command.note, retry_at, gave_up))
    if gave_up and not slot.probe:
        draft.emit(e.Parked(*where, ReasonCode.STEP_MISSING))


def after_miss(draft: Draft, misses: int) -> int:
    """When to try again, if this many workers in a row have had the wrong code."""
    lease = draft.header.lease
    return draft.now + min((lease << misses) // 10, 3 * lease)


def refuse_arguments(draft: Draft, command: RefuseArguments) -> None:
    where = _where(draft, command.slot)
    if not is_queued(draft.state, command.slot):
        return
    if command.recorded or draft.state.step(command.slot.step).args:
        draft.emit(e.Parked(*where, ReasonCode.INVALID_RECORD, command.note))
    else:
        draft.emit(e.ArgumentsRefused(*where, command.note))


def report_failed_read(draft: Draft, command: ReportFailedRead) -> None:
    slot = command.slot
    if not is_queued(draft.state, slot):
        return
    failures = draft.state.op(slot.step, DO).failed_reads + 1
    policy = draft.state.policy(slot.step, DO)
    gave_up = command.final or failures > policy.retries
    wait = max(backoff(draft.header, slot.step, policy, failures), command.retry_after)
    retry_at = 0 if gave_up else draft.now + wait
    draft.emit(e.ReadFailed(*_where(draft, slot), command.note, retry_at, gave_up))


def report_call(draft: Draft, command: ReportCall, ended_at: int) -> None:
    slot, outcome = command.slot, command.outcome
    op = draft.state.op(slot.step, slot.operation)
    policy = draft.state.policy(slot.step, slot.operation)
    quiet_at = quiet_after(ended_at, policy) if command.leaves_doubt else 0
    if outcome is Outcome.ACCEPTED:
        # Its request has arrived. An abandoned run waits for no answer.
        quiet_at, outcome = ended_at, Outcome.UNKNOWN if draft.header.abandoned else outcome
    report = (*_where(draft, slot), slot.number, outcome, command.output, command.note)
    may_have_landed = outcome is Outcome.LANDED or command.leaves_doubt
    if op.claim and has_claim(op, slot) and op.claim.task == command.task:
        if outcome is Outcome.LANDED and command.note and _is_read(draft, slot):
            # A read can simply be made again, so nobody has to look for its output.
            where, note = _where(draft, slot), command.note
            draft.emit(e.Reported(*where, slot.number, Outcome.UNAVAILABLE, None, note))
            draft.emit(e.Parked(*where, ReasonCode.INVALID_OUTPUT))
            return
        retry_at = 0
        if outcome in _WORTH_REPEATING:
            wait = backoff(draft.header, slot.step, policy, op.attempts - op.spent)
            retry_at = draft.now + max(wait, command.retry_after)
        merges = command.leaves_doubt and len(op.doubts) > RECENT_DOUBTS
        draft.emit(e.Reported(*report, retry_at, quiet_at, merges))
        if may_have_landed:
            check_key(draft, slot.step, slot.operation, op, max(draft.now, quiet_at))
        if outcome is Outcome.LANDED and (op.generation, False) in op.answers:
            draft.emit(e.Answered(*_where(draft, slot), op.generation, False, disputed=True))
        if command.broken and not (op.unknown or op.landed or op.refusal):
            draft.emit(e.Parked(*_where(draft, slot), ReasonCode.STEP_ERROR))
    elif doubt := _silent_attempt(op, slot, command.task):
        disputed = may_have_landed and _too_late(draft, slot, op, doubt)
        disputed = disputed and not _is_answered(draft, command, op, doubt)
        draft.emit(e.LateReport(*report, quiet_at, disputed))
    elif may_have_landed and _claim_was_lost(draft, slot, op, command.task):
        args = None if draft.state.step(slot.step).args else command.args
        # Any later reading may have seen this call's effect.
        draft.emit(e.Unclaimed(*report, args, *_recorded(command.reading)))
    if command.child:
        answers.hear_child(draft, command.child)


def _reads_first(draft: Draft, slot: Slot) -> bool:
    return bool(draft.state.plan.declaration(slot.step).before)


def _is_read(draft: Draft, slot: Slot) -> bool:
    return draft.state.plan.declaration(slot.step).kind is Kind.READONLY


def _silent_attempt(op: Op, slot: Slot, task: str) -> Doubt | None:
    silent = (doubt for doubt in op.doubts if doubt.silent)
    return next((d for d in silent if (d.number, d.task) == (slot.number, task)), None)


def _claim_was_lost(draft: Draft, slot: Slot, op: Op, task: str) -> bool:
    """Whether the store lost this attempt's claim: its report fits no claim and no doubt."""
    if _is_read(draft, slot):
        return False
    # The pool may have reported the process dead just before its own report arrived.
    return all((doubt.number, doubt.task) != (slot.number, task) for doubt in op.doubts)


def _too_late(draft: Draft, slot: Slot, op: Op, doubt: Doubt) -> bool:
    """Whether the engine has since acted as if this attempt could no longer land."""
    if _is_read(draft, slot):
        return False
    if doubt.written_off or op.overruled:
        return True
    if draft.now < doubt.quiet_at:
        return False
    step = draft.state.step(slot.step)
    compensated = slot.operation is DO and any(
        compensation and compensation.attempts for compensation in (step.undo, step.remedy)
    )
    key_ttl = draft.state.policy(slot.step, slot.operation).key_ttl
    return compensated or draft.now + draft.lookups.leap >= op.first_claim + key_ttl


def _is_answered(draft: Draft, late: ReportCall, op: Op, doubt: Doubt) -> bool:
    """Whether an answer has already said all that this late attempt can have done."""
    slot = late.slot
    if draft.state.plan.declaration(slot.step).child:
        return True
    said = {landed for generation, landed in op.answers if generation == doubt.generation}
    if not said or (late.outcome is Outcome.LANDED and False in said):
        return False
    policy = draft.state.policy(slot.step, slot.operation)
    remembered = draft.now + draft.lookups.leap < op.first_claim + policy.key_ttl
    return op.attempts == 1 or (policy.idempotent and remembered)


def report_probe(draft: Draft, command: ReportProbe) -> None:
    slot, answer = command.slot, command.answer
    op, where = draft.state.op(slot.step, slot.operation), _where(draft, slot)
    if answer is Answer.LANDED:
        if op.landed and command.generation == op.generation:
            return
        written_off = not op.in_doubt or command.generation != op.generation
        disputed = command.generation if written_off else None
        draft.emit(
            e.ProbeAnswered(*where, slot.number, answer, command.output, command.note, 0, disputed)
        )
    elif answer is Answer.REJECTED:
        about = (slot.step, slot.operation, command.generation)
        answers.give(draft, GiveAnswer(*about, False, note=command.note, by=answers.BY_PROBE))
    elif slot.number == 0:
        _report_poll(draft, command, op)
    elif has_claim(op, slot) and answer is Answer.ACCEPTED:
        assert op.claim
        draft.emit(e.ProbeAnswered(*where, slot.number, answer))
        if op.claim.at >= draft.state.op(slot.step, slot.operation).answer_by:
            # It has outlasted its `accepts`, so no time can be given by which it will be over.
            draft.emit(e.Parked(*where, ReasonCode.UNKNOWN_OUTCOME, command.note))
    elif has_claim(op, slot):
        assert op.claim
        retry_at = 0
        if answer is Answer.ERROR:
            policy = draft.state.policy(slot.step, slot.operation)
            retry_at = draft.now + backoff(draft.header, slot.step, policy, op.probe_failures + 1)
        elif op.claim.at < op.absent_from:
            # A probe that began before the attempt went quiet may have overtaken the request.
            answer = Answer.TOO_EARLY
        draft.emit(e.ProbeAnswered(*where, slot.number, answer, None, command.note, retry_at))


def _report_poll(draft: Draft, command: ReportProbe, op: Op) -> None:
    """Set the time of the next poll. Only the first of each kind of news is journalled."""
    slot, answer = command.slot, command.answer
    if not is_polled(draft.state, slot.step, slot.operation, op):
        return
    policy = draft.state.policy(slot.step, slot.operation)
    draft.polls[poll_name(slot.step, slot.operation)] = next_poll(op, policy, draft.now)
    if answer is Answer.ACCEPTED and not op.accepted and draft.now < op.answer_by:
        draft.emit(e.ProbeAnswered(*_where(draft, slot), 0, answer))
    elif answer is Answer.ERROR and op.accepted and not op.probe_failures:
        draft.emit(e.ProbeAnswered(*_where(draft, slot), 0, answer, None, command.note))


def report_death(draft: Draft, command: ReportDeath) -> None:
    slot = command.slot
    op = draft.state.step(slot.step).op(slot.operation)
    if op is None:
        return
    # The dead process may have held a mere copy of the message, while another has the claim.
    if has_claim(op, slot) and op.claim and op.claim.task == command.task:
        claimed_at = op.claim.at
    elif not slot.probe and (doubt := _silent_attempt(op, slot, command.task)):
        claimed_at = doubt.claimed_at
    else:
        if slot.operation is DO and not (slot.probe or op.doubts) and _reads_first(draft, slot):
            report_failed_read(draft, ReportFailedRead(slot, command.note, final=False))
        return
    if slot.probe:
        report_probe(draft, ReportProbe(slot, op.generation, Answer.ERROR, note=command.note))
        return
    # Nobody saw the request end, so it is given its whole timeout.
    timeout = draft.state.policy(slot.step, slot.operation).timeout
    ended_at = max(draft.now, claimed_at + timeout)
    report_call(draft, ReportCall(slot, command.task, Outcome.UNKNOWN, note=command.note), ended_at)
