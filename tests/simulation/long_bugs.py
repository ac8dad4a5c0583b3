"""Bugs to plant in late answers, children, limits and a running step. See `bugs.py`."""

from msgspec.structs import replace

from sagas.core import events as e
from sagas.core import evolve, late_answers, messages
from sagas.core.context import CallState
from sagas.core.decide import answers, flows, locks, operation
from sagas.core.decide.draft import Draft
from sagas.core.enums import Status
from sagas.core.state import INCOMPLETE, StepRecord, Wall
from sagas.engine import snapshot
from sagas.engine.heartbeat import Lease
from sagas.store.memory import MemoryStore
from tests.simulation.planting import Bugs, doctored

BUGS = Bugs()
bug, stub = BUGS.wrap, BUGS.stub


# Accepted calls.


@bug("take an accepted call for quiet after its settle", late_answers._until)
def _(real, op, quiet_at, accepts):
    return real(op, quiet_at, min(accepts, 1))


@bug("forget that a dead worker's call may have been accepted", late_answers.follow)
def _(real, state, after, event):
    return after if type(event) is e.LeaseLost else real(state, after, event)


@bug("forget that a client's first try may have been accepted", late_answers.follow)
def _(real, state, after, event):
    listed = type(event) is e.Reported and event.outcome in ("rejected", "unavailable")
    return after if listed and event.quiet_at else real(state, after, event)


stub("index no key for an answer", snapshot._answerable_calls, {})


@bug("record a repeated answer", answers.give)
def _(real, draft, answer):
    step = draft.state.step(answer.step)
    op = replace(step.op(answer.operation), answers=(), landed=0)
    forgetful = replace(step, **{answer.operation.value: op})
    real(doctored(draft, "state.step", lambda _: forgetful), answer)


@bug("ignore an answer that contradicts another", Draft.emit)
def _(real, draft, event):
    if not (type(event) is e.Answered and event.disputed):
        real(draft, event)


@bug("poll only once", operation._time_poll)
def _(real, draft, step_id, kind, op, tick):
    if late_answers.poll_name(step_id, kind) not in draft.leases:
        real(draft, step_id, kind, op, tick)


@bug("count a confirmed effect as outliving its undo", evolve._evolve_step)
def _(real, plan, step, event, version):
    if type(event) is e.Resolved and step.do and step.do.dispute:
        step = replace(step, do=replace(step.do, dispute=replace(step.do.dispute, denies=False)))
    return real(plan, step, event, version)


# Children.


@bug("send no news of a child that has ended once", messages.news_for_parent)
def _(real, before, after):
    return [] if before.ended else real(before, after)


@bug("send no news of a compensated child", messages.news_for_parent)
def _(real, before, after):
    return [] if after.status is Status.COMPENSATED else real(before, after)


@bug("take a half-done child for a failed step", answers.hear_child)
def _(real, draft, news):
    half_done = news.child.status in INCOMPLETE
    child = replace(news.child, status=Status.COMPENSATED) if half_done else news.child
    real(draft, replace(news, child=child))


@bug("overlook a change in a child that was counted", Draft.emit)
def _(real, draft, event):
    real(draft, replace(event, disputed=False) if type(event) is e.ChildChanged else event)


stub("leave a half-done child out of the report", StepRecord.has_remains.fget, False)


@bug("unwind a child through its wall", flows.obey_parent)
def _(real, draft):
    real(doctored(draft, "header.wall", Wall.AHEAD))


@bug("never tell a child of a cancel", late_answers.is_polled)
def _(real, state, step_id, kind, op):
    return not state.plan.declaration(step_id).child and real(state, step_id, kind, op)


# Limits.


@bug("let one too many into a limit", locks.take_locks)
def _(real, draft):
    queues = {name: size + name.startswith("limit:") for name, size in draft.header.queues.items()}
    real(doctored(draft, "header.queues", queues))


@bug("give a limit the timeout of a lock", locks.gives_up_at)
def _(real, header, queue):
    return header.lock_deadline


@bug("wake no waiter when a place is free", MemoryStore._queue)
def _(real, store, commit):
    store._sizes = set()
    real(store, commit)


# Inside a step.


stub("take any exception for an early one", CallState.close, False)
stub("take an early exception for a doubt", CallState.close, True)
stub("never tell a running step of a cancel", Lease._look_for_cancel, None)


@bug("cancel an undo", Lease.__init__)
def _(real, lease, claimed, slot, mask):
    real(lease, claimed, slot, mask)
    lease.call.cancelled = claimed.state.is_given_up(slot.step)


@bug("let an early exception clear a doubt", evolve._reported)
def _(real, op, event, version, readonly):
    cleared = event.outcome == "unavailable" and op.answer_by
    return real(evolve.write_off(op) if cleared else op, event, version, readonly)
