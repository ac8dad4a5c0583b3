"""Chooses the cases of `Harness.explore`. Each adds one mishap to a case that has been run.

A saga's call is known by its id. A workflow's ids depend on the path taken, so its call is known by
the lines that asked for it and by the failures that came before. Later passes of a loop are only
rejected, which is the one fault that the function can tell from success. The children that one line
starts count as one run, so each call is explored in the first of them to make it.
"""

from collections import Counter, deque
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import get_args

from sagas.core.context import Rejected, Unavailable
from sagas.core.enums import DO, ReasonCode
from sagas.core.plan import FUNCTION
from sagas.core.positions import split
from sagas.core.state import State
from sagas.testing.answers import Fate, Misanswered
from sagas.testing.driver import Denial, Driver, Scenario
from sagas.testing.faults import CallSelector, CrashPoint, InjectedCancel, InjectedFault
from sagas.testing.functions import Site
from sagas.testing.sandbox import Reached, Sandbox
from sagas.testing.signals import Sender, Withheld, scripted

_PASSES = 12
_MOST_COMBINED = 3
_REJECTIONS_IN_A_ROW = 20


class UnexpectedError(Exception):
    """No step declares this, so it leaves the call in doubt."""


def describe(scenario: Scenario, sender: Sender) -> str:
    mishaps = (sender.withheld if isinstance(each, Withheld) else each for each in scenario)
    return ", then ".join(map(str, mishaps)) or "nothing goes wrong"


class Explorer:
    def __init__(self, signals: Mapping[str, object]) -> None:
        self.agenda: deque[Scenario] = deque([(), *((Withheld(name),) for name in signals)])
        self._signals = signals
        self._seen: set[Hashable] = set()
        self._scope: tuple[Hashable, ...] = ()
        self._driver: Driver

    def learn(self, scenario: Scenario, driver: Driver) -> None:
        """Add the cases for whatever this one was the first to reach."""
        self._driver, sandbox, root = driver, driver.sandbox, driver.run.id
        for run_id in (root, *sandbox.descendants(root)):
            self._scope = _scope(sandbox, run_id)
            self.agenda += self._of_run(scenario, run_id)
        self._scope = ()
        self.agenda += self._late_signals(scenario, driver.sender)

    def _of_run(self, scenario: Scenario, run_id: str) -> Iterator[Scenario]:
        driver, sandbox = self._driver, self._driver.sandbox
        state, calls = sandbox.backend().load(run_id, whole=True).state, sandbox.calls[run_id]
        where, sites = sandbox.lineage(run_id).path, sandbox.watchers[run_id].sites
        asked = [each for each in driver.asked if each.path == where]
        if state.plan.workflow:
            path = _Path(state, sites)
            yield from self._of_calls(scenario, path, calls)
            yield from self._of_approvals(scenario, path, calls, asked)
            yield from self._persisting(scenario, path, calls)
        else:
            for target, call in calls.items():
                if self._is_new(target.task, target.step_id):
                    yield from ((*scenario, each) for each in self._faults(target, call))
            yield from ((*scenario, at) for at in asked if self._is_new("denied", at.step_id))
        for target, call in calls.items():
            place = target.task, sites.get(call.message.step, call.message.step)
            if target in driver.answerer.covered and self._is_new("answer", place):
                yield from ((*scenario, *each) for each in _misanswers(target))
            if call.cancellable and self._is_new("cancel", place):
                for when in get_args(CrashPoint):
                    yield (*scenario, InjectedCancel(target, when, of_parent=True))
            if (reads := sandbox.checks[run_id][target]) and self._is_new("check", place):
                # At its first read the step has nothing to clean up, and at its last the most.
                for skip in sorted({0, reads - 1}):
                    yield (*scenario, InjectedCancel(target, "check", skip))
        for wait in driver.waits:
            site = sites.get(wait.step_id, wait.step_id)
            if wait.path == where and wait not in scenario and self._is_new(site, wait.what):
                yield (*scenario, wait)

    def _is_new(self, *key: Hashable) -> bool:
        is_new = (self._scope, key) not in self._seen
        self._seen.add((self._scope, key))
        return is_new

    def _faults(self, target: CallSelector, call: Reached) -> Iterator[InjectedFault]:
        """Every fault that is tried on one call."""
        sandbox, message = self._driver.sandbox, call.message
        for when in get_args(CrashPoint):
            yield InjectedFault(target, when)
        declared = sandbox.state(message.run_id).plan.declaration(message.step)
        if declared.child:
            # The engine makes these calls itself, and only a start can be refused.
            if message.operation is DO and not message.probe:
                yield _rejection(target)
            return
        yield InjectedFault(target, "before_effect", UnexpectedError)
        if message.probe:
            # Whatever a probe raises, it has given no answer.
            yield InjectedFault(target, "before_effect", UnexpectedError, times=None)
            return
        if declared.before and message.operation is DO:
            yield InjectedFault(target, "reading", UnexpectedError)
            yield InjectedFault(target, "reading", UnexpectedError, times=None)
        if target in sandbox.marked:
            yield InjectedFault(target, "before_calling", UnexpectedError)
        yield InjectedFault(target, "after_effect", UnexpectedError)
        yield _rejection(target)
        yield InjectedFault(target, "before_effect", Unavailable)
        yield InjectedFault(target, "before_effect", Unavailable, times=None)

    def _of_calls(
        self, scenario: Scenario, path: "_Path", calls: Mapping[CallSelector, Reached]
    ) -> Iterator[Scenario]:
        places = {target: (target.task, path.site(target.step_id)) for target in calls}
        totals, passes = Counter(places.values()), Counter[Hashable]()
        for target, call in calls.items():
            message, place, failures = call.message, places[target], path.failures(call.delivered)
            passes[place] += 1
            faults: list[InjectedFault] = []
            if message.step == FUNCTION:
                # It calls no provider, so all that can happen to it is a crash.
                points = ("after_effect",) if scenario else get_args(CrashPoint)
                if self._is_new(FUNCTION, *path.failures()[-1:]):
                    faults = [InjectedFault(target, at, None, None, "turn") for at in points]
            elif message.probe:
                faults = list(self._faults(target, call)) if self._is_new(place) else []
            elif passes[place] == 1:
                combined = frozenset(failures)
                is_new_mix = self._is_new(place, combined) and len(combined) <= _MOST_COMBINED
                if self._is_new(place, "after", *failures[-1:]):
                    faults = list(self._faults(target, call))
                elif is_new_mix and message.operation is DO:
                    faults = [_rejection(target)]
            elif message.operation is DO and not failures:
                wanted = passes[place] <= _PASSES or passes[place] == totals[place]
                if wanted and self._is_new(place, "pass", passes[place]):
                    faults = [_rejection(target)]
            yield from ((*scenario, fault) for fault in faults)

    def _of_approvals(
        self,
        scenario: Scenario,
        path: "_Path",
        calls: Mapping[CallSelector, Reached],
        asked: list[Denial],
    ) -> Iterator[Scenario]:
        passed: set[Hashable] = set()
        for target, (message, delivered, _) in calls.items():
            denial = Denial(target.path or (), message.step)
            place = target.task, path.site(message.step)
            if denial in asked and message.operation is DO and not message.probe:
                after = path.failures(delivered)[-1:]
                if place not in passed and self._is_new(place, "denied", *after):
                    yield (*scenario, denial)
                passed.add(place)

    def _persisting(
        self, scenario: Scenario, path: "_Path", calls: Mapping[CallSelector, Reached]
    ) -> Iterator[Scenario]:
        """The same rejections at every later pass, for code that gives up after several."""
        passes = Counter((target.task, path.site(target.step_id)) for target in calls)
        faults = (each for each in scenario if isinstance(each, InjectedFault))
        rejected = {
            fault: (fault.target.task, path.site(fault.target.step_id))
            for fault in faults
            if fault.error is Rejected and fault.target in calls
        }
        looping = {fault: place for fault, place in rejected.items() if passes[place] > 1}
        if looping and self._is_new("persisting", frozenset(rejected.values())):
            yield tuple(
                replace(each, times=_REJECTIONS_IN_A_ROW, each="pass")
                if isinstance(each, InjectedFault) and each in rejected
                else each
                for each in scenario
            )

    def _late_signals(self, scenario: Scenario, sender: Sender) -> Iterator[Scenario]:
        match scenario:
            case [Withheld(name, None)] if not scripted(self._signals[name]):
                for number in range(2, min(sender.count(name), _PASSES + 1) + 1):
                    yield (Withheld(name, number),)


class _Path:
    """The way that a workflow's function went in one case."""

    def __init__(self, state: State, sites: Mapping[str, Site]) -> None:
        self._state, self._sites = state, sites
        outcomes = ((record.delivery, step_id) for step_id, record in state.steps.items())
        self._failed = sorted(
            (each.number, step_id)
            for each, step_id in outcomes
            if each and each.cause and each.cause.code is not ReasonCode.CANCELLED
        )

    def site(self, step_id: str | None) -> Site | None:
        return self._sites.get(step_id or "")

    def failures(self, delivered: int | None = None) -> list[Hashable]:
        """Where the failures were among the first `delivered` outcomes, oldest first."""
        return [
            (self._state.plan.step(step_id).step, self.site(step_id))
            for number, step_id in self._failed
            if (delivered is None or number <= delivered) and self._state.plan.is_step(step_id)
        ]


def _rejection(target: CallSelector) -> InjectedFault:
    return InjectedFault(target, "before_effect", Rejected)


def _misanswers(target: CallSelector) -> Iterator[Scenario]:
    yield from ((Misanswered(target, fate),) for fate in Fate)
    yield Misanswered(target, Fate.EARLY), InjectedFault(target, "after_effect")


def _scope(sandbox: Sandbox, run_id: str) -> tuple[Hashable, ...]:
    """The lines that led to a child. The items of a loop have the same."""
    header = sandbox.state(run_id).header
    if not (parent := header.parent):
        return ()
    site = sandbox.watchers[parent.run_id].sites.get(parent.step, split(parent.step)[0])
    return (*_scope(sandbox, parent.run_id), site, header.saga)
