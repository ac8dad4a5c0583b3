"""Does the work that no client waits for: requested undos, and the sessions of dead guards."""

import logging
import threading
import time
from collections.abc import Callable

from sagas.core.commands import ReportDeath
from sagas.core.context import Unavailable
from sagas.core.decide.operation import claimed_slot
from sagas.core.enums import Status
from sagas.core.errors import SagaError, StoreUnavailable
from sagas.core.state import State
from sagas.guard.registry import (
    HEARTBEAT_SECONDS,
    GuardRegistry,
    Liveness,
    owner_of,
    responsible_guard,
    sources_needed,
)
from sagas.guard.sessions import ClientSessions
from sagas.guard.surroundings import wanted_of_guard
from sagas.guard.worker import SessionWorker
from sagas.reports.actions import Rehearsal
from sagas.reports.explain import explain

log = logging.getLogger("sagas.guard")

_SWEEP_SECONDS = 0.2
_AFTER_A_FAULT_SECONDS = 3.0
# How long new calls are held back for an undo that waits, for its backoff or a lease.
_CATCH_UP_SECONDS = 20.0
_UNRECORDED = "waits, since an earlier release stored it without its environment"
_WATCHED = (Status.COMPENSATING, Status.RUNNING, Status.AWAITING_APPROVAL, Status.OPEN)


class Sweeper:
    def __init__(
        self, worker: SessionWorker, registry: GuardRegistry, sessions: ClientSessions
    ) -> None:
        self._worker, self._registry, self._sessions = worker, registry, sessions
        self.caught_up = threading.Event()
        """Set once what earlier guards left has been dealt with. New calls wait for that."""
        self._keys: dict[str, str | None] = {}
        self._inputs: dict[str, object] = {}
        self._parked: set[str] = set()
        self._left: set[str] = set()
        """The sessions that it has said are left for another guard."""
        self._last_warning = ""
        self._behind = False

    def run(self, stop: threading.Event) -> None:
        """Sweep until `stop` is set. Catching up comes first, even if the client leaves at once."""
        patient_until = time.monotonic() + _CATCH_UP_SECONDS
        while True:
            pause, self._behind = _SWEEP_SECONDS, False
            try:
                self.sweep()
            except (SagaError, Unavailable) as error:
                self._warn_once(
                    f"Can't resume unfinished sessions yet, and will try again: {error}"
                )
                pause = _AFTER_A_FAULT_SECONDS
            if not self._behind or time.monotonic() > patient_until:
                self.caught_up.set()
            if (stop if self.caught_up.is_set() else self._worker.halted).wait(pause):
                return

    def send_heartbeats(self, stop: threading.Event, restart_store: Callable[[], object]) -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            try:
                self._registry.heartbeat()
            except StoreUnavailable:
                restart_store()

    def sweep(self) -> None:
        if self._sessions.may_owe_unwinding:
            with self._sessions.turns.if_free() as free:
                if free:
                    self._sessions.unwind_if_owed()
        for status in _WATCHED:
            # Newest first, as within a session.
            for run_id in sorted(self._registry.index.sessions(status), reverse=True):
                self._isolated(self._recover, run_id, status)
        parked = set(self._registry.index.sessions(Status.NEEDS_HUMAN))
        for run_id in sorted(parked - self._parked):
            self._isolated(self._report, run_id, Status.NEEDS_HUMAN)
        self._parked = parked

    def _isolated(self, act: Callable[[str, Status], None], run_id: str, status: Status) -> None:
        try:
            act(run_id, status)
        except (StoreUnavailable, Unavailable):
            raise
        except Exception as error:
            # One damaged run must not hold up the others.
            self._warn_once(f"Can't resume session {run_id}, so it was skipped: {error!r}")

    def _warn_once(self, text: str) -> None:
        if text != self._last_warning:
            log.warning("%s", text)
        self._last_warning = text

    def _key(self, run_id: str) -> str | None:
        if run_id not in self._keys:
            self._keys[run_id] = self._worker.engine.load(run_id).state.header.key
        return self._keys[run_id]

    def _recover(self, run_id: str, status: Status) -> None:
        """Advance a session, if it is this guard's or this guard is responsible for it."""
        key, worker = self._key(run_id), self._worker
        if key == self._sessions.key:
            if status is not Status.OPEN:
                self._advance(run_id, status)
        elif self._is_responsible(key, run_id, status):
            self._report_dead_guards(worker.refresh(run_id))
            state = self._advance(run_id, status)
            if state.header.open and worker.unwind_if_failed(run_id):
                state = self._advance(run_id, status := Status.COMPENSATING)
            header = state.header
            unfinished = header.status is Status.COMPENSATING or bool(worker.unwanted(state))
            if (source := worker.lacked(state)) and run_id not in self._left:
                self._left.add(run_id)
                log.warning("sagas guard: session %s waits for a guard with %s.", key, source)
            self._behind |= unfinished and not (header.status.settled or source)
            if header.open:
                worker.close(run_id)
            if status is Status.COMPENSATING and header.status.ended:
                self._explain(run_id)

    def _advance(self, run_id: str, status: Status) -> State:
        if status is not Status.COMPENSATING:
            return self._worker.advance(run_id, undos=False)
        with self._sessions.turns.if_free() as free:
            return self._worker.advance(run_id, undos=free)

    def _is_responsible(self, key: str | None, run_id: str, status: Status) -> bool:
        registry, owner = self._registry, owner_of(key)
        if registry.liveness(owner) is Liveness.RUNNING:
            return owner == registry.me
        needed = sources_needed(self._worker.engine.load(run_id).state.plan)
        if run_id not in self._inputs:
            builder = self._worker.read(run_id)
            self._inputs[run_id] = builder.value(builder.state.header.input)
        chosen = responsible_guard(registry.running(), key, needed, about := self._inputs[run_id])
        differing = self._sessions.settings.surroundings.differences(key, about)
        waits = status in (Status.COMPENSATING, Status.RUNNING)
        if waits and differing and not chosen and run_id not in self._left:
            self._left.add(run_id)
            wanted = wanted_of_guard(key, differing)
            log.warning(
                "sagas guard: session %s %s. If this guard reaches the same data, start it with "
                "--may-differ %s.",
                key,
                _UNRECORDED if differing == [key] else f"waits for a guard with {wanted}",
                ",".join(differing),
            )
        return chosen is not None and chosen.guard == registry.me

    def _report_dead_guards(self, state: State) -> None:
        """Put in doubt the calls of guards that have died, without waiting for their leases."""
        engine = self._worker.engine
        for step_id, operation, op in state.active_ops():
            if op.claim and self._registry.liveness(op.claim.worker) is Liveness.DEAD:
                note = engine.note("its guard died before the reply was recorded")
                died = ReportDeath(claimed_slot(step_id, operation, op), op.claim.task, note.ref)
                engine.apply(state.header.run_id, died, [note])

    def _report(self, run_id: str, status: Status) -> None:
        # The client's own call is reported with its result.
        if not self._worker.waiting.attended_in(run_id):
            self._explain(run_id)

    def _explain(self, run_id: str) -> None:
        builder = self._worker.read(run_id)
        if (run_id, builder.state.header.version) not in self._sessions.reported:
            first, *rest = map(str, explain(Rehearsal(builder)).lines())
            for line in (f"sagas guard: session {self._key(run_id)} is {first}", *rest):
                log.warning("%s", line)
