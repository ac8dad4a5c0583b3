"""What no client waits for: undos that people ask for, and the sessions of guards that died."""

import logging
import threading
import time
from collections.abc import Callable

from sagas.core.commands import Cancel, ReportDeath
from sagas.core.context import Unavailable
from sagas.core.decide.operation import claimed_slot
from sagas.core.enums import Kind, Operation, Status
from sagas.core.errors import SagaError, StoreUnavailable
from sagas.core.state import Phase, State
from sagas.guard.driver import Driver
from sagas.guard.roster import BEAT_SECONDS, Life, Roster, heir, owner_of
from sagas.guard.sessions import Sessions
from sagas.guard.steps import ErrorReply
from sagas.reports.actions import Rehearsal
from sagas.reports.explain import explain

log = logging.getLogger("sagas.guard")

_SWEEP_SECONDS = 0.2
_AFTER_A_FAULT_SECONDS = 3.0
# How long new calls are held back for an undo that waits, for its backoff or a lease.
_CATCH_UP_SECONDS = 20.0
_WATCHED = (Status.COMPENSATING, Status.RUNNING, Status.AWAITING_APPROVAL, Status.OPEN)


class Tender:
    def __init__(self, driver: Driver, roster: Roster, sessions: Sessions) -> None:
        self._driver, self._roster, self._sessions = driver, roster, sessions
        self.caught_up = threading.Event()
        """What earlier guards left has been dealt with, so new calls can't overtake it."""
        self._keys: dict[str, str | None] = {}
        self._parked: set[str] = set()
        self._complaint = ""
        self._behind = False

    def run(self, stop: threading.Event) -> None:
        """Even a guard whose client leaves at once catches up first."""
        patient_until = time.monotonic() + _CATCH_UP_SECONDS
        while True:
            pause, self._behind = _SWEEP_SECONDS, False
            try:
                self.sweep()
            except (SagaError, Unavailable) as error:
                self._complain(f"Unfinished sessions must wait: {error}")
                pause = _AFTER_A_FAULT_SECONDS
            if not self._behind or time.monotonic() > patient_until:
                self.caught_up.set()
            if (stop if self.caught_up.is_set() else self._driver.halted).wait(pause):
                return

    def keep_present(self, stop: threading.Event, revive: Callable[[], object]) -> None:
        while not stop.wait(BEAT_SECONDS):
            try:
                self._roster.beat()
            except StoreUnavailable:
                revive()

    def sweep(self) -> None:
        for status in _WATCHED:
            # Newest first, as within a session.
            for run_id in sorted(self._roster.index.sessions(status), reverse=True):
                self._each(self._tend, run_id, status)
        parked = set(self._roster.index.sessions(Status.NEEDS_HUMAN))
        for run_id in sorted(parked - self._parked):
            self._each(self._report, run_id, Status.NEEDS_HUMAN)
        self._parked = parked

    def _each(self, act: Callable[[str, Status], None], run_id: str, status: Status) -> None:
        try:
            act(run_id, status)
        except (StoreUnavailable, Unavailable):
            raise
        except Exception as error:
            # One damaged run must not hold up the others.
            self._complain(f"Session {run_id} can't be tended: {error!r}")

    def _complain(self, text: str) -> None:
        if text != self._complaint:
            log.warning("%s", text)
        self._complaint = text

    def _key(self, run_id: str) -> str | None:
        if run_id not in self._keys:
            self._keys[run_id] = self._driver.engine.load(run_id).state.header.key
        return self._keys[run_id]

    def _tend(self, run_id: str, status: Status) -> None:
        key, driver = self._key(run_id), self._driver
        if key == self._sessions.key:
            if status is not Status.OPEN and self._sessions.turn.acquire(blocking=False):
                try:
                    driver.advance(run_id)
                finally:
                    self._sessions.turn.release()
        elif self._falls_to_me(owner_of(key)):
            self._doubt_the_dead(driver.look(run_id))
            header = driver.advance(run_id).header
            if header.status is Status.OPEN and self._owes_unwinding(run_id):
                why = driver.engine.note("its last call failed")
                driver.engine.apply(run_id, Cancel(by=driver.name, reason=why.ref), [why])
                header, status = driver.advance(run_id).header, Status.COMPENSATING
            self._behind |= not header.status.settled
            if header.open:
                driver.close(run_id)
            if status is Status.COMPENSATING and header.status.ended:
                self._explain(run_id)

    def _owes_unwinding(self, run_id: str) -> bool:
        """Whether a guard with `--saga` died between a call's failure and its cancel."""
        reading = self._driver.read(run_id)
        state = reading.state
        if not (state.plan.steps and reading.value(state.header.input).get("saga")):
            return False
        newest = state.plan.steps[-1].id
        do = state.op(newest, Operation.DO)
        # A call that the guard itself refused unwinds nothing.
        tried = str(reading.value(do.note)).startswith((ErrorReply.__name__, Unavailable.__name__))
        has_effect = state.plan.declaration(newest).kind is not Kind.READONLY
        return has_effect and do.phase is Phase.FAILED and tried

    def _falls_to_me(self, owner: str) -> bool:
        roster = self._roster
        if roster.life(owner) is Life.RUNNING:
            return owner == roster.me
        chosen = heir(roster.running(), owner)
        return chosen is not None and chosen.guard == roster.me

    def _doubt_the_dead(self, state: State) -> None:
        """A process that is gone will never report, so its lease need not run out first."""
        engine = self._driver.engine
        for step_id, operation, op in state.active_ops():
            if op.claim and self._roster.life(op.claim.worker) is Life.DEAD:
                note = engine.note("its guard died before the reply was recorded")
                died = ReportDeath(claimed_slot(step_id, operation, op), op.claim.task, note.ref)
                engine.apply(state.header.run_id, died, [note])

    def _report(self, run_id: str, status: Status) -> None:
        # The client's own call is reported with its result.
        if self._key(run_id) != self._sessions.key or not self._sessions.turn.locked():
            self._explain(run_id)

    def _explain(self, run_id: str) -> None:
        reading = self._driver.read(run_id)
        if (run_id, reading.state.header.version) not in self._sessions.told:
            first, *rest = map(str, explain(Rehearsal(reading)))
            for line in (f"sagas guard: session {self._key(run_id)} is {first}", *rest):
                log.warning("%s", line)
