"""Renewing the leases that this process holds. Progress and cancels travel with the renewals."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from contextvars import copy_context
from typing import Protocol

from greenlet import getcurrent, greenlet

from sagas.core.commands import Slot
from sagas.core.context import CallState
from sagas.core.enums import DO
from sagas.core.errors import SagaError, StoreUnavailable
from sagas.core.ids import lease_name
from sagas.core.state import Header, State
from sagas.engine.engine import Engine
from sagas.engine.forks import PerProcess
from sagas.engine.ports import Renewal, Store
from sagas.engine.progress import ProgressMask
from sagas.engine.snapshot import Snapshot, decode_header, decode_step
from sagas.engine.yielding import can_yield, in_thread

log = logging.getLogger("sagas")

_POLL_SECONDS = 0.05
_PROGRESS_SECONDS = 1.0


class Lease:
    """A worker's lease on one call."""

    def __init__(self, claimed: Snapshot, slot: Slot, mask: ProgressMask) -> None:
        state = claimed.state
        self.run_id, self.name = state.header.run_id, lease_name(slot)
        self.length = state.header.lease
        self._plan, self._step, self._head = state.plan, slot.step, claimed.stored.head
        self._cancellable = slot.operation is DO and not slot.probe
        self.call = CallState(cancelled=self._cancellable and state.is_given_up(slot.step))
        self.mask = mask
        self._shown: bytes | None = None
        self._lock = threading.Lock()

    @property
    def has_progress(self) -> bool:
        return self.call.progress != self._shown

    def renew(self, store: Store) -> bool:
        """Returns whether the lease is still held."""
        [head] = renew_all(store, [self])
        self.hear(store, head)
        return head is not None

    def hear(self, store: Store, head: str | None) -> None:
        """Look for a cancel, if a renewal has found that the run has changed."""
        if head and head != self._head and self._cancellable and not self.call.cancelled:
            self._look_for_cancel(store)

    def show_progress(self, store: Store) -> None:
        """Store the last of it, when the call has ended. The report matters more."""

        def show() -> None:
            self.mask.find_secrets()
            with suppress(SagaError):
                self.renew(store)

        if self.has_progress:
            # It holds the lock while it waits, which the heartbeat needs even if a loop is blocked.
            in_thread(show)

    def _look_for_cancel(self, store: Store) -> None:
        if stored := store.load(self.run_id, [self._step], payloads=False):
            steps = {self._step: decode_step(stored.steps.get(self._step, b"{}"))}
            state = State(self._plan, decode_header(stored.header), steps)
            self.call.cancelled, self._head = state.is_given_up(self._step), stored.head


def renew_all(
    store: Store, leases: Sequence[Lease], others: Sequence[Renewal] = ()
) -> list[str | None]:
    """Renew leases in one round trip, and return their runs' heads."""
    with ExitStack() as locks:
        renewals, shown = [], []
        for lease in leases:
            # Or an older progress could overtake a newer.
            locks.enter_context(lease._lock)
            progress = lease.call.progress if lease.has_progress and lease.mask.is_ready else None
            new = progress and lease.mask.apply(progress)
            renewals.append(Renewal(lease.run_id, lease.name, lease.length, new))
            shown.append(progress or lease._shown)
        heads = store.renew([*renewals, *others])[: len(leases)]
        for lease, progress in zip(leases, shown, strict=True):
            lease._shown = progress
    return heads


class Renewer(Protocol):
    def holding(self, lease: Lease) -> AbstractContextManager[None]:
        """Keep a lease alive until the block ends."""


class _Hold:
    """A lease that is renewed until the block ends. A class, since every step pays for it."""

    __slots__ = ("_holds", "context", "due", "lease", "progress_due", "searching")

    def __init__(self, lease: Lease, holds: dict["_Hold", None]) -> None:
        self.lease, self._holds = lease, holds
        self.due, self.progress_due = time.monotonic() + lease.length / 3000, 0.0
        self.context = copy_context()
        """The call's, so that what is logged of its lease names it."""
        self.searching = False

    def __enter__(self) -> None:
        self._holds[self] = None

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        del self._holds[self]


class Heartbeat:
    """One thread serves the process, so that a short step pays for none."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._holds: dict[_Hold, None] = {}
        self._expected: dict[greenlet, tuple[Header, Slot, list[float]]] = {}
        """With the time at which each is next to be renewed."""
        self._thread = PerProcess(
            lambda: threading.Thread(target=self._beat, name="sagas-heartbeat", daemon=True),
            threading.Thread.start,
        )

    def expect(self, header: Header, slot: Slot) -> None:
        """Keep alive the lease of a claim that is about to be committed.

        On an event loop, another step may keep this one from hearing that it has its claim.
        """
        if can_yield():
            if not self._expected:
                self._thread.get()
            self._expected[getcurrent()] = header, slot, [time.monotonic() + header.lease / 3000]

    def expect_none(self) -> None:
        if self._expected:
            self._expected.pop(getcurrent(), None)

    def holding(self, lease: Lease) -> AbstractContextManager[None]:
        self._thread.get()
        self.expect_none()
        return _Hold(lease, self._holds)

    def _beat(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            now = time.monotonic()
            holds = [
                hold
                for hold in list(self._holds)
                if hold.due <= now or (hold.lease.call.progress and self._shows(hold, now))
            ]
            expected = [each for each in list(self._expected.values()) if each[2][0] <= now]
            if not (holds or expected):
                continue
            others = [Renewal(of.run_id, lease_name(slot), of.lease) for of, slot, _ in expected]
            try:
                heads = renew_all(self._engine.store, [hold.lease for hold in holds], others)
            except StoreUnavailable:
                continue
            except Exception:
                for hold in holds:
                    hold.context.run(_log_failure, hold.lease)
                heads = [""] * len(holds)
            for header, _, due in expected:
                due[0] = now + header.lease / 3000
            for hold, head in zip(holds, heads, strict=True):
                hold.context.run(self._renewed, hold, head, now)

    def _shows(self, hold: _Hold, now: float) -> bool:
        return hold.lease.has_progress and self._can_mask(hold) and hold.progress_due <= now

    def _can_mask(self, hold: _Hold) -> bool:
        """The search for secrets gets a thread, since no lease may wait for it."""
        mask = hold.lease.mask
        if not (ready := mask.is_ready) and not hold.searching:
            search = threading.Thread(target=mask.find_secrets, name="sagas-secrets", daemon=True)
            # With no thread to be had, it is tried again at the next beat.
            with suppress(RuntimeError):
                search.start()
                hold.searching = True
        return ready

    def _renewed(self, hold: _Hold, head: str | None, asked_at: float) -> None:
        lease, held = hold.lease, head is not None
        hold.due = asked_at + lease.length / 3000 if held else float("inf")
        hold.progress_due = asked_at + _PROGRESS_SECONDS if held else float("inf")
        try:
            lease.hear(self._engine.store, head)
        except StoreUnavailable:
            pass
        except Exception:
            _log_failure(lease)


def _log_failure(lease: Lease) -> None:
    log.exception("The lease on %s of run %s was not renewed.", lease.name, lease.run_id)
