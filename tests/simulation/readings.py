"""Steps that read the state before their call, and the promises about what they read."""

import json
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from sagas import Before, Rejected, Unavailable
from sagas.core import events as e
from sagas.core.enums import DO, Kind, Operation, Outcome
from sagas.core.readings import Reader
from tests.simulation import long_scripts
from tests.simulation.growing import GrowingScript
from tests.simulation.growth_checks import GrowthChecks
from tests.simulation.inside import BusyStep
from tests.simulation.long_checks import LongChecks
from tests.simulation.provider import THRESHOLD
from tests.simulation.workflow_checks import WorkflowChecks

_MISHAPS = ["reject", "unavailable", "error", "error", "slow", "slow", "kill", "freeze"]


def with_readings(rng, theme):
    script = long_scripts.with_answers(rng, theme, shares=[0, 0, 0, 0.4])
    for name, declared in script.catalogue.items():
        if declared.kind is not Kind.READONLY and rng.random() < 0.8:
            approval = rng.choice([declared.approval, declared.approval, "always"])
            script.catalogue[name] = replace(declared, before=True, approval=approval)
    return script


class Read(NamedTuple):
    """One read, as the provider saw it."""

    number: int
    shown: tuple
    """Its diff, and why there is no undo."""
    saw_own_effect: bool


class ReadingStep(BusyStep):
    """Its state is the number of the read, so no reading can pass for another."""

    def __init__(self, history, name):
        super().__init__(history, name)
        self.asks = history.rng.random() < 0.5 and self.declaration.approval == "never"
        self._others_write = history.rng.choice([0, 0.2, 0.6])
        self._version = history.rng.randrange(4)

    def reader(self, args):
        return Reader(self._read, False, lambda state: json.dumps(state).encode(), self.asks)

    def _read(self, ctx):
        history = self.history
        self._version += history.unlucky(self._others_write)
        shown = (f"version {self._version}", None if self._version % 4 else "it can't be deleted")
        read = history.promises.on_read(ctx.step_id, shown)
        mishap = history.rng.choice(_MISHAPS) if history.unlucky(history.rates.provider / 2) else ""
        history.log(f"{history.clock.current.name} reads before {ctx.step_id}: {read} {mishap}")
        match mishap:
            case "reject" | "unavailable" | "error":
                raise {"reject": Rejected, "unavailable": Unavailable}.get(mishap, OSError)
            case "slow":
                history.clock.sleep(history.rng.randint(0, self.declaration.do.timeout))
            case "kill":
                history.world.kill()
            case "freeze":
                history.freeze()
        return Before(read.number, *shown)

    def bind(self, operation, probe, args, result, before=None):
        call = super().bind(operation, probe, args, result)
        if not self.declaration.before or (operation is DO and not probe):
            return call

        def given_before(ctx):
            given = before and json.loads(before)
            self.history.promises.on_given(ctx.step_id, operation, probe, given)
            return call(ctx)

        return given_before


class ReadingChecks(LongChecks):
    def __init__(self, history):
        super().__init__(history)
        self._reads, self._read_by = 0, {}
        self._claimed_with, self._doubted = {}, defaultdict(set)
        """By step: the reading of its call, and its attempts that may have landed."""
        self._probed_with = {}
        """By worker and step: the reading of the call that its probe was claimed for."""
        self._shown, self._approved = {}, {}
        # The other checks then take a call with no undo for one of a step that has none.
        self.plan.declaration = partial(self._as_called, self.plan.declaration)

    def _as_called(self, planned, step):
        read = self._claimed_with.get(step)
        return replace(planned(step), undo=None) if read and read.shown[1] else planned(step)

    def on_read(self, step, shown):
        self._reads += 1
        read = Read(self._reads, shown, bool(self.ledger.effects(step, DO)))
        self._read_by[f"task-of-{self.history.clock.current.name}", step] = read
        return read

    def _follow(self, event):
        if getattr(event, "operation", None) is DO and self._reads_first(event.step):
            self._follow_call(event, event.step)
        super()._follow(event)

    def _reads_first(self, step):
        declared = self.plan.catalogue.get(self.plan.name(step))
        return bool(declared and declared.before)

    def _follow_call(self, event, step):
        match event:
            case e.ApprovalRequested():
                read = self.history.value(event.before) or {}
                self._shown[step] = (read.get("diff"), read.get("no_undo"))
            case e.Approved():
                self._approved[step] = self._shown[step]
            case e.Claimed():
                read = self._read_by.get((event.task, step))
                if not self._doubted[step]:
                    self.require(read, 4, f"{step} was claimed with no fresh reading")
                    self._claimed_with[step] = read
            case e.ProbeClaimed():
                self._probed_with[event.worker, step] = self._claimed_with.get(step)
            case e.LeaseLost():
                self._doubted[step].add(event.attempt)
            case e.Reported() | e.LateReport():
                self._doubted[step].add(event.attempt)
                if event.outcome in (Outcome.REJECTED, Outcome.UNAVAILABLE) and not event.quiet_at:
                    self._doubted[step].discard(event.attempt)

    def _check_permit(self, request):
        super()._check_permit(request)
        step, read = request.step, self._claimed_with.get(request.step)
        if read is None:
            return
        code = self.history.code[self.plan.name(step)]
        declared = code.declaration
        large = declared.approval == "rule" and request.args["amount"] > THRESHOLD
        lasting = read.shown[1] and code.asks and declared.undo
        if large or lasting or declared.approval == "always":
            agreed = self._approved.get(step) == read.shown
            self.require(agreed, 6, f"{step} ran, though nobody approved {read.shown}")

    def on_given(self, step, operation, probe, number):
        """It must be the reading that came just before the first call that may have landed."""
        name, read = f"{step}.{operation}{'.probe' * probe}", self._claimed_with.get(step)
        if probe and operation is DO:
            # While its worker was frozen, that call may have been cleared and another claimed.
            read = self._probed_with.pop((self.history.clock.current.name, step), read)
        right = read and read.number == number and not read.saw_own_effect
        self.require(right, 4, f"{name} was given reading {number}, and the call had {read}")
        if operation is Operation.UNDO and read:
            self.require(not read.shown[1], 4, f"{name} ran, though its call has no undo")

    def uses_new_format(self):
        used = self.plan.catalogue
        if self.plan.session:
            used = [each.name for each in self.events if isinstance(each, e.Added)]
        return any(self.plan.catalogue[name].before for name in used) or super().uses_new_format()


class _SessionChecks(ReadingChecks, GrowthChecks):
    pass


class _FunctionChecks(ReadingChecks, WorkflowChecks):
    pass


def checks_for(history):
    if history.plan.program:
        return _FunctionChecks(history)
    return (_SessionChecks if isinstance(history.plan, GrowingScript) else ReadingChecks)(history)
