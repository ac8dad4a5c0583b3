"""One run of a history, with its own plan, provider, checks and person on call."""

from contextlib import suppress

from sagas import StoreUnavailable
from sagas.core.commands import HoldRun
from sagas.core.enums import Status
from sagas.core.events import ApprovalRequested, Entered, Held, Parked, Paused, StatusChanged
from sagas.core.ids import lease_name
from sagas.reports.build import ReportBuilder
from sagas.testing.scheduler import Process
from tests.simulation.offers import Offers

STORM = 300_000


class Subject:
    """The world, the clock and the luck are its history's."""

    key, run, tainted = "k", None, False

    def cast(self, kind):
        self.promises, self.provider = kind.checks(self), kind.provider(self)
        self.offers = Offers(self)
        self.person, self.caller = kind.person(self), kind.caller(self)
        self.code = {name: kind.step(self, name) for name in self.plan.catalogue}

    def run_id(self):
        return self.world.memory.find(self.key)[0]

    def state(self):
        return self.reader.load(self.run_id(), None).state

    def report(self):
        snapshot = self.reader.load(self.run_id(), None)
        return ReportBuilder("sim", snapshot.state, self.reader.lookups(snapshot), 0).report()

    def value(self, ref):
        return ref and self.reader.lookups(self.reader.load(self.run_id(), None)).value(ref)

    def is_held(self):
        header = self.state().header
        return bool(header.held and not header.abandoned)

    def holds_lease(self, mail):
        leases = self.world.memory.load(mail.run_id).leases
        return leases.get(lease_name(mail.slot), 0) >= self.clock.now

    def is_overdue(self):
        """Whether the running call is made by a worker that was frozen past its timeout."""
        return self.clock.now > self.clock.current.deadline

    def break_the_assumption(self):
        """Only its own report can tell of a late call, so that worker is not killed."""
        self.spared.add(self.clock.current)
        self.taint("a call lands after timeout + settle")

    def taint(self, why):
        """From now on, only what the engine says once it has heard all can be true."""
        self.tainted = True
        self.log(why)

    def invite_trouble(self, meddlers):
        for _ in range(self.rng.choice(meddlers)):
            self.clock.spawn(Process("person"), self._meddle, int(STORM * self.rng.random() ** 2))
        for _ in range(self.fate.choice([0] * 10 + [1, 3])):
            self.clock.spawn(Process("person"), self._hold, int(STORM * self.fate.random() ** 4))

    def _hold(self):
        """As when the store may have lost writes. This one has not, so releasing it is right."""
        if self.world.store_is_up and not self.state().header.status.ended:
            with suppress(StoreUnavailable):
                self.world.engine.apply(self.run.id, HoldRun("the server was replaced"))

    def _meddle(self):
        if self.world.store_is_up:
            self.person.meddle()
            if self.plan.session and not self.plan.program:
                self.caller.soon()

    def _repair(self):
        if self.run and self.world.store_is_up and self.state().header.status is Status.NEEDS_HUMAN:
            self.person.repair()

    def observe(self):
        """Check what has been committed, and let people react to it."""
        memory, run_id = self.world.memory, self.run_id()
        stored, timed = memory._runs[run_id], run_id in memory.timers
        owed = any(text.startswith(b'["call","%b' % run_id.encode()) for text in memory.messages)
        for event in self.promises.on_commit(stored, stored.journal, timed, owed):
            self.root.clocks.check_event(self, event)
            if isinstance(event, ApprovalRequested) and not self.unlucky(0.15):
                self.clock.spawn(Process("person"), self.person.approve, self.rng.randint(0, 4_000))
            elif isinstance(event, StatusChanged) and event.status is Status.OPEN:
                self.caller.soon()
            elif isinstance(event, Entered) and event.ends_at and self.unlucky(0.6):
                self.clock.spawn(Process("person"), self.person.signal, self.rng.randint(0, 9_000))
            elif isinstance(event, Paused | Held) and self.unlucky(0.8):
                self.clock.spawn(Process("person"), self.person.resume, self.rng.randint(0, 40_000))
            elif isinstance(event, Parked) and self.unlucky(0.6):
                self.clock.spawn(Process("person"), self._repair, self.rng.randint(0, 40_000))

    def check_at_rest(self):
        report = self.report()
        self.promises.at_rest(report)
        if report.status is Status.NEEDS_HUMAN and not self.promises.is_held_up(report.reason):
            self.offers.check_parked(report)

    def help_on(self):
        """Do what a person would for a run at rest. Returns whether there was anything."""
        header = self.state().header
        if header.paused or self.is_held():
            self.run.resume()
        elif header.status is Status.OPEN:
            self.rng.choice([self.caller.close, self.run.cancel])()
        elif header.status.ended:
            return self.person.second_thoughts()
        else:
            return header.status is Status.NEEDS_HUMAN and self.person.repair()
        return True
