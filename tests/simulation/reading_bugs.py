"""Bugs to plant in the read before a step. See `bugs.py`."""

from msgspec.structs import replace

from sagas.core import evolve
from sagas.core.decide import workers
from sagas.core.state import State
from sagas.engine import call
from tests.simulation.planting import Bugs, doctored

BUGS = Bugs()
bug = BUGS.wrap


@bug("read again after a call that may have landed", call.prepare)
def _(real, engine, snapshot, slot, code):
    prepared = real(engine, snapshot, slot, code)
    args = snapshot.state.step(slot.step).args
    if code.declaration.before and args and slot.operation == "do" and not slot.probe:
        return prepared._replace(unread=engine.text(snapshot, [args])[0])
    return prepared


@bug("keep the reading of an attempt that did nothing", evolve._evolve_step)
def _(real, plan, step, event, version):
    after = real(plan, step, event, version)
    return replace(after, before=step.before) if step.before and step.do.attempts else after


@bug("let an approval cover a diff that has changed", workers._approval_needed)
def _(real, draft, command):
    return real(draft, doctored(command, "reading.changed", False) if command.reading else command)


@bug("undo a call whose reading said that it has no undo", State.declaration)
def _(real, state, step_id):
    return state.plan.declaration(step_id)
