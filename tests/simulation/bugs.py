"""Protocol bugs to plant in the engine, one at a time. The simulator must catch each.

A bug wraps a real function, and doctors one of its arguments or its result. See `planting.py`.
"""

from msgspec.structs import replace

from sagas.core import events as e
from sagas.core import evolve, ids
from sagas.core.decide import flows, locks, operation, operator, session, status, unwind, workers
from sagas.core.decide.draft import Draft
from sagas.core.enums import DO, Answer, Outcome
from sagas.core.nodes import Choose, Map, Sleep
from sagas.core.outline import outline
from sagas.core.references import Sources
from sagas.core.state import State, Wall
from sagas.engine import call, snapshot
from sagas.engine.executor import Executor
from sagas.engine.resender import Resender
from sagas.guard.steps import ErrorReply, ToolCode
from sagas.mcp import outcomes
from sagas.store.clock import SteadyClock
from sagas.store.memory import MemoryStore
from tests.simulation import clock_bugs, growth_bugs, long_bugs, reading_bugs
from tests.simulation.planting import Bugs, doctored

BUGS = Bugs()
BUGS.update(clock_bugs.BUGS)
BUGS.update(growth_bugs.BUGS)
BUGS.update(long_bugs.BUGS)
BUGS.update(reading_bugs.BUGS)
bug, stub, planted = BUGS.wrap, BUGS.stub, BUGS.planted
FOREVER = 10**15


def with_policy(draft, **changes):
    """The draft, with these changes to the policy of every operation."""
    state = draft.state
    return doctored(draft, "state.policy", lambda *which: replace(state.policy(*which), **changes))


# Settling a doubt.


@bug("retry blindly", operation._repeat_move)
def _(real, draft, step_id, kind, op, policy):
    return real(draft, step_id, kind, op, replace(policy, idempotent=True))


def is_too_early(event):
    return isinstance(event, e.ProbeAnswered) and event.answer is Answer.TOO_EARLY


@bug("believe NotLanded early", Draft.emit)
def _(real, draft, event):
    real(draft, replace(event, answer=Answer.NOT_LANDED) if is_too_early(event) else event)


@bug("judge a probe by when it ended", Draft.emit)
def _(real, draft, event):
    if is_too_early(event) and draft.now >= draft.state.op(event.step, event.operation).quiet_at:
        event = replace(event, answer=Answer.NOT_LANDED)
    real(draft, event)


@bug("let a rejection clear doubt", evolve._reported)
def _(real, op, event, *rest):
    op = real(op, event, *rest)
    return evolve.write_off(op) if event.outcome is Outcome.REJECTED else op


stub("take a client's last error for its only one", call._needs_proof, False)


@bug("take a client's rejection for its only try", call.raised)
def _(real, *args, **kwargs):
    result = real(*args, **kwargs)
    if getattr(result.command, "outcome", None) is Outcome.REJECTED:
        return result._replace(command=replace(result.command, unproven=False))
    return result


@bug("take a client's earlier try for quiet at once", workers.report_call)
def _(real, draft, command, ended_at):
    if command.unproven:
        policy = draft.state.policy(command.slot.step, command.slot.operation)
        ended_at -= operation.quiet_after(0, policy)
    real(draft, command, ended_at)


@bug("take an error reply for proof", outcomes.did_nothing)
def _(real, *args, fails_cleanly):
    return real(*args, fails_cleanly=True)


@bug("repeat an undo that was answered with an error", ToolCode.classify)
def _(real, code, kind, error):
    outcome = real(code, kind, error)
    answered = isinstance(error, ErrorReply) and outcome is Outcome.UNKNOWN
    return Outcome.UNAVAILABLE if answered else outcome


@bug("call it compensated with a call unconfirmed", evolve._leaves_trace)
def _(real, step):
    return real(doctored(step, "do.unconfirmed", False) if step.do else step)


@bug("take a lost lease for a failure", evolve._doubted)
def _(real, op, ended_at, quiet_at, readonly, *, silent, **rest):
    return real(op, ended_at, quiet_at, readonly or silent, silent=silent, **rest)


# Unwinding, and the wall.


@bug("undo oldest first", unwind.unwind)
def _(real, draft):
    for step_id, _ in list(outline(draft.state)):
        if not draft.blocker and not unwind._unwind_step(draft, step_id):
            return
    real(draft)


stub("no wall", evolve._wall, Wall.AHEAD)


@bug("cancel while the pivot is in doubt", operator.cancel)
def _(real, draft, command):
    in_doubt = draft.header.wall is Wall.MAYBE
    real(doctored(draft, "header.wall", Wall.AHEAD) if in_doubt else draft, command)


@bug("undo before the step is quiet", unwind._unwind_step)
def _(real, draft, step_id):
    do = draft.state.step(step_id).do
    hasty = doctored(draft, "reached", lambda at: at == do.quiet_at or draft.reached(at))
    return real(hasty, step_id)


@bug("undo before the step is quiet", operation._call_move)
def _(real, draft, step_id, kind, op):
    move = real(draft, step_id, kind, op)
    return replace(move, at=min(move.at, op.not_before))


@bug("go quiet when the lease ends", operation.give_up_claim)
def _(real, draft, *rest):
    real(with_policy(draft, timeout=0), *rest)


@bug("forget settle", operation.quiet_after)
def _(real, ended_at, policy):
    return real(ended_at, replace(policy, settle=0))


# Keys, arguments, claims and approvals.

stub("repeat a key past key_ttl", operation.key_outlasts, True)


@bug("a new key for each attempt", call._key)
def _(real, engine, state, step_id, kind):
    op = state.op(step_id, kind)
    op = replace(op, generation=op.attempts)
    return real(engine, doctored(state, "op", lambda *_: op), step_id, kind)


@bug("one key for a step and its undo", ids.idempotency_key)
def _(real, namespace, run_id, step_id, kind, generation):
    return real(namespace, run_id, step_id, DO, generation)


@bug("work the arguments out again", call.prepare)
def _(real, engine, loaded, slot, code):
    state = loaded.state
    steps = state.steps | {slot.step: replace(state.step(slot.step), args=None)}
    return real(engine, replace(loaded, state=replace(state, steps=steps)), slot, code)


@bug("call without winning the claim", Executor._claimed)
def _(real, executor, change, wanted):
    before, draft, commit = change
    claim = e.Claimed(draft.now, wanted.message.step, wanted.message.operation, 0, "", "")
    if commit is None:
        before, commit = doctored(before, "after", lambda *_: change.before), "not made"
    return real(executor, (before, doctored(draft, "events", [claim]), commit), wanted)


@bug("commit without checking the version", MemoryStore.commit)
def _(real, store, commit):
    # Only the commit that starts a run has no revision.
    if commit.revision:
        run = store._runs[commit.run_id]
        commit = replace(commit, revision=run.revision, previous_head=run.head)
    return real(store, commit)


@bug("skip the approval", workers._approval_needed)
def _(real, draft, command):
    return real(draft, replace(command, ask=None))


# Late reports.


@bug("ignore late reports that contradict", workers._too_late)
def _(real, draft, slot, op, doubt):
    return real(draft, slot, op, replace(doubt, written_off=False))


@bug("ignore a late call that follows its undo", workers._too_late)
def _(real, draft, slot, *rest):
    step = replace(draft.state.step(slot.step), undo=None, remedy=None)
    return real(doctored(draft, "state.step", lambda _: step), slot, *rest)


stub("ignore a repeat that outlives its key", operation.check_key, None)


@bug("repeat an undo past a disputed wall", operation._call_move)
def _(real, draft, *rest):
    return real(doctored(draft, "state.wall_for", lambda _: Wall.AHEAD), *rest)


# People's decisions.


@bug("let a person retry in doubt", operator.retry)
def _(real, draft, command):
    real(with_policy(draft, idempotent=True, key_ttl=FOREVER), command)


@bug("let a person retry in doubt", evolve.evolve_op)
def _(real, op, event, *args, **kwargs):
    op = evolve.write_off(op) if isinstance(event, e.Retried) else op
    return real(op, event, *args, **kwargs)


@bug("accept a person's not-landed early", operator.target_of_resolve)
def _(real, *args):
    kind, op = real(*args)
    return kind, doctored(op, "arrived_by", 0)


@bug("call it compensated whatever stands", status._status_after_unwinding)
def _(real, header):
    return real(replace(header, traces=0))


@bug("undo further back than was asked", evolve._begin_explicit_undo)
def _(real, *args):
    return replace(real(*args), floor=0)


@bug("repeat an undo despite its key", unwind.is_repeated_undo)
def _(real, *args):
    real(*args)
    return False


@bug("undo with a call unknown", unwind.undo_obstacle)
def _(real, state, *rest):
    def step(step_id):
        record = state.step(step_id)
        ops = [(kind, doctored(op, "unknown", False)) for kind, op in record.ops()]
        return doctored(record, "ops", lambda: ops)

    return real(doctored(state, "step", step), *rest)


@bug("pass a step with no way back unforced", unwind.undo_obstacle)
def _(real, state, command, chosen):
    return real(state, replace(command, force=True), chosen)


# Sessions, loops, branches and waits.


@bug("unwind a session through its wall", session.end_if_due)
def _(real, draft):
    real(doctored(draft, "header.wall", Wall.AHEAD))


stub("forget a session's idle deadline", session.idle_at, None)


@bug("run every item at once", flows.drive)
def _(real, draft, step_id, flow):
    if isinstance(node := draft.state.plan.layout.node(step_id), Map):
        unlimited = replace(node, concurrency=flow.count)
        draft = doctored(draft, "state.plan.layout.node", lambda _: unlimited)
    real(draft, step_id, flow)


@bug("leave a loop before its items finish", flows.drive)
def _(real, draft, step_id, flow):
    real(draft, step_id, replace(flow, finished=flow.count) if flow.begun == flow.count else flow)


@bug("take the other branch", flows._entry_event)
def _(real, draft, step_id):
    event = real(draft, step_id)
    if isinstance(draft.state.plan.layout.node(step_id), Choose):
        return replace(event, first=1 - event.first)
    return event


@bug("give every item the first one's value", Sources._root)
def _(real, sources, indices, reference, **rest):
    if reference.item:
        depth = len(sources._state.plan.layout.places[reference.step].strides)
        indices = (*indices[:depth], min(indices[depth], 0))
    return real(sources, indices, reference, **rest)


@bug("undo only a loop's finished items", State._branches_begun)
def _(real, state, step_id):
    flow = state.step(step_id).flow
    return flow.finished if flow else 0


@bug("wake from a sleep early", flows._entry_event)
def _(real, draft, step_id):
    event = real(draft, step_id)
    if isinstance(draft.state.plan.layout.node(step_id), Sleep):
        return replace(event, ends_at=(draft.now + event.ends_at) // 2)
    return event


stub("count a repeated signal twice", flows.is_repeated_signal, False)


# Pauses, holds, locks and timers.


@bug("claim while paused", operation.next_move)
def _(real, draft, *rest):
    return real(doctored(draft, "header.paused", False), *rest)


@bug("claim while held", operation.next_move)
def _(real, draft, *rest):
    return real(doctored(draft, "header.held", None), *rest)


@bug("end a run that is held", status._ignoring_pause)
def _(real, work):
    return real(doctored(work, "state.header.held", None))


@bug("follow the server's clock forward", SteadyClock._expected)
def _(real, clock, reading, *rest):
    forward = clock._last and reading.wall - reading.skew > clock._last.now
    return real(doctored(clock, "_last", None) if forward else clock, reading, *rest)


@bug("store a timer by the run's own clock", snapshot.build_commit)
def _(real, loaded, draft, *args, **kwargs):
    return replace(real(loaded, draft, *args, **kwargs), wake_at=draft.wake_at)


@bug("go on with one lock of two", locks.take_locks)
def _(real, draft):
    def ranks(queues):
        found = draft.lookups.ranks(queues)
        return [0] * len(found) if 0 in found else found

    real(doctored(draft, "lookups.ranks", ranks))


@bug("undo without the locks", unwind._unwind_step)
def _(real, draft, step_id):
    return real(doctored(draft, "header.locks", ()), step_id)


@bug("keep a lock after the end", evolve._apply)
def _(real, plan, state, event):
    header, changed = real(plan, state, event)
    if isinstance(event, e.StatusChanged):
        header = replace(header, hold=state.header.hold)
    return header, changed


@bug("wait with no timer", Draft.reached)
def _(real, draft, at):
    return real(doctored(draft, "wake", lambda _: None), at)


@bug("never send a lost message again", Resender._sweep)
def _(real, resender, now):
    return real(doctored(resender, "_engine.store.take_lost", lambda *_: []), now)
