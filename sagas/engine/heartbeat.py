"""Renewing the leases that this process holds."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass

from sagas.core.errors import StoreUnavailable
from sagas.engine.engine import Engine
from sagas.engine.forks import PerProcess

log = logging.getLogger("sagas")

_POLL_SECONDS = 0.05


@dataclass(eq=False)
class _Hold:
    run_id: str
    name: str
    lease: int
    due: float
    context: Context
    """The call's, so that what is logged of its lease names it."""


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
    def holding(self, run_id: str, name: str, lease: int) -> Iterator[None]:
        self._thread.get()
        hold = _Hold(run_id, name, lease, time.monotonic() + lease / 3000, copy_context())
        self._holds[hold] = None
        try:
            yield
        finally:
            del self._holds[hold]

    def _beat(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            for hold in list(self._holds):
                if hold.due <= time.monotonic():
                    hold.context.run(self._renew, hold)

    def _renew(self, hold: _Hold) -> None:
        asked_at = time.monotonic()
        try:
            held = self._engine.store.renew(hold.run_id, hold.name, hold.lease)
        except StoreUnavailable:
            return
        except Exception:
            log.exception("The lease on %s of run %s was not renewed.", hold.name, hold.run_id)
            held = True
        hold.due = asked_at + hold.lease / 3000 if held else float("inf")
