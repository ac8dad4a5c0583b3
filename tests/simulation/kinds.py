"""The kinds of history. Each has its own range of seeds, so a new kind changes no old history."""

from collections.abc import Callable
from heapq import merge
from itertools import count, islice
from typing import NamedTuple

from tests.simulation import long_checks, long_person, long_scripts, readings
from tests.simulation.caller import BusyCaller, Caller
from tests.simulation.family import step_or_child
from tests.simulation.growing import random_busy_session, random_workflow
from tests.simulation.growth_checks import GrowthChecks
from tests.simulation.later import LaterProvider
from tests.simulation.person import ChoosyPerson, GrowthPerson, Person
from tests.simulation.plans import random_habits
from tests.simulation.promises import Promises
from tests.simulation.provider import ModelStep, Provider
from tests.simulation.queues import Crowd
from tests.simulation.rivals import Rivals
from tests.simulation.shapes import random_plan, random_session
from tests.simulation.workflow_checks import WorkflowChecks

RANGE = 1_000_000


class HistoryKind(NamedTuple):
    first_seed: int
    share: float
    """Its part of a long run."""
    script: Callable
    checks: Callable = Promises
    person: Callable = Person
    caller: Callable = Caller
    late: tuple = ()
    """Its own themes, for the world in which calls land late."""
    provider: Callable = Provider
    step: Callable = ModelStep
    rivals: Callable = Rivals


def _plan_or_session(rng, theme):
    return (random_session if rng.random() < 0.3 else random_plan)(rng, random_habits(rng, theme))


def _plan(rng, theme):
    return random_plan(rng, random_habits(rng, theme))


def _long_running(number, share, script):
    return HistoryKind(
        number * RANGE,
        share,
        script,
        long_checks.checks_for,
        long_person.person_for,
        long_person.caller_for,
        provider=LaterProvider,
        step=step_or_child,
        rivals=Crowd,
    )


KINDS = {
    "plain": HistoryKind(0, 0.22, _plan_or_session),
    "workflow": HistoryKind(
        RANGE, 0.22, random_workflow, WorkflowChecks, GrowthPerson, late=("late effect",) * 4
    ),
    "busy-session": HistoryKind(
        2 * RANGE, 0.09, random_busy_session, GrowthChecks, GrowthPerson, BusyCaller
    ),
    "partial-undo": HistoryKind(3 * RANGE, 0.03, _plan, person=ChoosyPerson),
    "accepted": _long_running(4, 0.18, long_scripts.with_answers),
    "children": _long_running(5, 0.12, long_scripts.with_children),
    "limits": _long_running(6, 0.06, long_scripts.with_limit),
    "before": _long_running(7, 0.08, readings.with_readings)._replace(
        checks=readings.checks_for, step=readings.ReadingStep
    ),
}


def kind_of(seed):
    return list(KINDS.values())[seed // RANGE % len(KINDS)]


def seeds(histories, kinds=tuple(KINDS), first=0):
    """So many seeds, shared between these kinds, which take turns."""

    def turns(kind):
        return ((number / kind.share, kind.first_seed + first + number) for number in count())

    return (seed for _, seed in islice(merge(*(turns(KINDS[name]) for name in kinds)), histories))
