"""Renewing the leases that this process holds. Progress and cancels travel with the renewals."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import Context, copy_context
from dataclasses import dataclass
from typing import Protocol

from sagas.core.commands import Slot
from sagas.core.context import CallState
from sagas.core.enums import DO
from sagas.core.errors import SagaError, StoreUnavailable
from sagas.core.ids import lease_name
from sagas.core.state import State
from sagas.engine.engine import Engine
from sagas.engine.forks import PerProcess
from sagas.engine.ports import Store
from sagas.engine.progress import ProgressMask
from sagas.engine.snapshot import Snapshot, decode_header, decode_step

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
        # Or an older progress could overtake a newer.
        with self._lock:
            progress = self.call.progress if self.has_progress and self.mask.is_ready else None
            new = progress and self.mask.apply(progress)
            head = store.renew(self.run_id, self.name, self.length, new)
            self._shown = progress or self._shown
        if head and head != self._head and self._cancellable and not self.call.cancelled:
            self._look_for_cancel(store)
        return head is not None

    def show_progress(self, store: Store) -> None:
        """Store the last of it, when the call has ended. The report matters more."""
        if self.has_progress:
            self.mask.find_secrets()
            with suppress(SagaError):
                self.renew(store)

    def _look_for_cancel(self, store: Store) -> None:
        if stored := store.load(self.run_id, [self._step], payloads=False):
            steps = {self._step: decode_step(stored.steps.get(self._step, b"{}"))}
            state = State(self._plan, decode_header(stored.header), steps)
            self.call.cancelled, self._head = state.is_given_up(self._step), stored.head


class Renewer(Protocol):
    def holding(self, lease: Lease) -> AbstractContextManager[None]:
        """Keep a lease alive until the block ends."""


@dataclass(eq=False)
class _Hold:
    lease: Lease
    due: float
    context: Context
    """The call's, so that what is logged of its lease names it."""
    progress_due: float = 0
    searching: bool = False


class Heartbeat:
    """One thread serves the process, so that a short step pays for none."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._holds: dict[_Hold, None] = {}
        self._thread = PerProcess(
            lambda: threading.Thread(target=self._beat, name="sagas-heartbeat", daemon=True),
            threading.Thread.start,
        )

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[None]:
        self._thread.get()
        hold = _Hold(lease, time.monotonic() + lease.length / 3000, copy_context())
        self._holds[hold] = None
        try:
            yield
        finally:
            del self._holds[hold]

    def _beat(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            for hold in list(self._holds):
                shows = hold.lease.has_progress and self._can_mask(hold)
                due = min(hold.due, hold.progress_due) if shows else hold.due
                if due <= time.monotonic():
                    hold.context.run(self._renew, hold)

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

    def _renew(self, hold: _Hold) -> None:
        asked_at, lease = time.monotonic(), hold.lease
        try:
            held = lease.renew(self._engine.store)
        except StoreUnavailable:
            return
        except Exception:
            log.exception("The lease on %s of run %s was not renewed.", lease.name, lease.run_id)
            held = True
        hold.due = asked_at + lease.length / 3000 if held else float("inf")
        hold.progress_due = asked_at + _PROGRESS_SECONDS if held else float("inf")
