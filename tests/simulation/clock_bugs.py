"""Bugs in carrying the store's clock. See `bugs.py`."""

from sagas.core.commands import ReportCall
from sagas.engine.engine import Engine
from sagas.engine.executor import Executor
from sagas.engine.snapshot import TimeReading
from tests.simulation.planting import Bugs

BUGS = Bugs()
bug = BUGS.wrap


@bug("carry a reading on from when it was asked for", TimeReading.at)
def _(real, reading, monotonic, drift):
    return real(reading._replace(heard_at=reading.asked_at), monotonic, drift)


@bug("carry a reading on with no room for drift", TimeReading.at)
def _(real, reading, monotonic, drift):
    return real(reading, monotonic + (monotonic - reading.heard_at) / 500, drift)


@bug("take a slow reading for a quick one", Engine._reading)
def _(real, engine, *args, **kwargs):
    reading = real(engine, *args, **kwargs)
    return reading._replace(asked_at=reading.heard_at)


@bug("carry a reading past a jump", Engine.moved_on)
def _(real, engine, snapshot):
    moved = real(engine, snapshot)
    reading = (
        engine._time.at(engine.host.monotonic(), engine.host.drift)
        if engine._time.time.now
        else None
    )
    if moved is None and reading and reading.time.skew != snapshot.stored.skew:
        return snapshot.as_of(reading)
    return moved


@bug("report a doubt on a carried time", Executor._make)
def _(real, executor, call, lease):
    vars(executor).setdefault("made", {})[call.message] = call
    return real(executor, call, lease)


@bug("report a doubt on a carried time", Executor._report)
def _(real, executor, message, result, known=None, chain=None):
    call = vars(executor).get("made", {}).get(message)
    if call and isinstance(result.command, ReportCall) and result.command.leaves_doubt:
        known = executor.engine.moved_on(call.snapshot)
    return real(executor, message, result, known, chain)
