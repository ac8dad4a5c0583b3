"""`decide(state, command, now)`: the whole protocol, with no I/O.

A command only records a fact. What follows from the facts is worked out afresh each time, by
the same rules, so the order in which news arrives needs no cases of its own.
"""

from collections.abc import Mapping

from sagas.core import commands as c
from sagas.core.decide import (
    answers,
    flows,
    locks,
    operation,
    operator,
    session,
    status,
    unwind,
    workers,
    workflow,
)
from sagas.core.decide.draft import Draft, Lookups
from sagas.core.errors import Conflict
from sagas.core.events import Held, ParentAsked, Started, StatusChanged
from sagas.core.evolve import begin
from sagas.core.plan import RunPlan
from sagas.core.state import Recall, State


def decide_start(
    plan: RunPlan, started: Started, lookups: Lookups, *, cancelled: bool = False
) -> Draft:
    """The first events of a new run. A child may be `cancelled` from its start."""
    draft = Draft(begin(plan, started), started.at, {}, lookups)
    draft.events.append(started)
    if cancelled:
        draft.emit(ParentAsked(draft.now, Recall.CANCEL))
    flows.check_size_ahead(draft)
    _advance(draft, None)
    return draft


def decide(
    state: State,
    command: c.Command,
    now: int,
    leases: Mapping[str, int],
    lookups: Lookups,
    *,
    up_to_date: bool = False,
) -> Draft:
    """The events that the command leads to. Raises a `SagaError` if it is turned down.

    A state is `up_to_date` if it comes from another decision that was made at this very time.
    """
    draft = Draft(state, now, leases, lookups)
    if type(command) is c.ClaimCall:
        # A deadline that has passed must stop the claim, even if no keeper has noticed it yet.
        if not up_to_date:
            _advance(draft, None)
        workers.claim_call(draft, command)
    elif type(command) is c.ReportCall:
        workers.report_call(draft, command, now)
    elif type(command) is c.ReportTurn:
        workflow.report_turn(draft, command)
    elif isinstance(command, c.Decision):
        # Repeats are checked first, since the original request has changed the version.
        if isinstance(command, c.Undo) and unwind.is_repeated_undo(state, command):
            return draft
        if isinstance(command, c.Signal) and flows.is_repeated_signal(state, command):
            return draft
        if command.if_version not in (None, state.header.version):
            raise Conflict(
                f"the run is at version {state.header.version}, not {command.if_version}. "
                "Look at it again."
            )
        _advance(draft, None)
        _record(draft, command)
    else:
        _record(draft, command)
    _advance(draft, command if type(command) is c.Tick else None)
    if type(command) is c.Retry:
        operator.require_progress(state, draft.state, command.step)
    return draft


def _record(draft: Draft, command: c.Command) -> None:
    match command:
        case c.ReportProbe():
            workers.report_probe(draft, command)
        case c.ReportMissingStep():
            workers.report_missing_step(draft, command)
        case c.RefuseArguments():
            workers.refuse_arguments(draft, command)
        case c.ReportFailedRead():
            workers.report_failed_read(draft, command)
        case c.ReportDeath():
            workers.report_death(draft, command)
        case c.ReportChild():
            answers.hear_child(draft, command)
        case c.RecallChild():
            answers.hear_parent(draft, command)
        case c.GiveAnswer():
            answers.give(draft, command)
        case c.HoldRun():
            draft.emit(Held(draft.now, command.why))
        case c.Approve() | c.Deny():
            step_id = operator.answer_request(draft, command)
            if isinstance(command, c.Approve) and draft.state.plan.declaration(step_id).undoes:
                session.land_at_once(draft, step_id, command.by)
                _advance(draft, None)
                unwind.undo_approved(draft, step_id, command)
        case c.Cancel():
            operator.cancel(draft, command)
        case c.Abandon():
            operator.abandon(draft, command)
        case c.Redact():
            operator.redact(draft, command)
        case c.Retry():
            operator.retry(draft, command)
        case c.Probe():
            operator.probe(draft, command)
        case c.Resolve():
            operator.resolve(draft, command)
        case c.Skip():
            operator.skip(draft, command)
        case c.Undo():
            unwind.request_undo(draft, command)
        case c.Add() | c.AddNode():
            session.add(draft, command)
        case c.Signal():
            flows.receive_signal(draft, command)
        case c.Pause() | c.Resume():
            operator.pause(draft, command)
        case c.Close():
            session.close(draft, command)


def _advance(draft: Draft, tick: c.Tick | None) -> None:
    """Apply the rules until none has anything to add. The last pass sets the timer."""
    while True:
        draft.wake_at = None
        if draft.header.abandoned or not _apply_first_rule(draft, tick):
            break
    now, cause = status.derive(draft.active)
    if now != draft.header.status or cause != draft.header.cause:
        draft.emit(StatusChanged(draft.now, now, cause))
    if now.ended:
        draft.wake_at = None
    elif draft.state.plan.session and (idle_at := session.idle_at(draft.state)) is not None:
        draft.wake(idle_at)


def _apply_first_rule(draft: Draft, tick: c.Tick | None) -> bool:
    """Apply the first rule that has something to do, and return whether there was one.

    Each event makes a new state object, which is how it tells.
    """
    state, header, active = draft.state, draft.header, draft.active
    if not header.held and (header.deadline is not None or header.parent):
        flows.enforce_deadline(draft)
        flows.obey_parent(draft)
    for step_id, kind, op in active.ops:
        if draft.state is not state:
            return True
        operation.drive(draft, step_id, kind, op, tick)
    for step_id, flow in () if header.held else active.flows:
        if draft.state is not state:
            return True
        (unwind.drive_set if step_id in header.undoing else flows.drive)(draft, step_id, flow)
    if draft.state is state and (header.locks or header.limit):
        locks.take_locks(draft)
    if header.held:
        # Going on could repeat a call that Redis forgot, and ending could hide its effect.
        return draft.state is not state
    if draft.state is state and header.open:
        session.end_if_due(draft)
    if draft.state is state and state.plan.workflow:
        workflow.deliver(draft)
    if draft.state is state and (header.ready or header.unwinding):
        (unwind.unwind if header.unwinding else flows.go_forward)(draft)
    return draft.state is not state
