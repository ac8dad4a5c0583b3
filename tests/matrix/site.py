"""The till with real workers, and the audit of what they did."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from saga_workers.processes import Processes, clean_env
from sagas import Run, Saga, StoreUnavailable
from tests.matrix.till import STEPS, Till
from tests.support.spawned import worker_command

ROOT = Path(__file__).parents[2]
PATIENCE = 120
"""Seconds after which a test has hung. It is no measure of speed."""


def size(small: int, full: int) -> int:
    return full if os.environ.get("SAGAS_TEST_FULL") == "1" else small


class Site:
    def __init__(self, folder: Path, broker: str, **options: Any) -> None:
        self.options = {"folder": str(folder), "broker": broker, **options}
        self.till = Till(**self.options)
        self.ledger, self.processes = self.till.ledger, Processes(folder)
        self.acknowledged: list[Run[Any]] = []

    def start_worker(self, name: str = "w", *flags: str, **options: Any) -> None:
        self.spawn_worker(name, *flags, **options)
        self.until(f"{name} to be ready", lambda: " ready." in self.processes.log(name))

    def spawn_worker(self, name: str = "w", *flags: str, **options: Any) -> None:
        """With Celery's default prefetch, and more than one slot: one of each hides a crash."""
        command = [
            sys.executable,
            "-m",
            *worker_command("tests.matrix.till:app", "-c", "3", *flags),
        ]
        command += ["-n", f"{name}@till", "-l", "INFO", "--without-mingle"]
        env = clean_env() | {"TILL": json.dumps(self.options | options), "PYTHONPATH": str(ROOT)}
        self.processes.spawn(name, command, env)

    def until(self, what: str, ready: Any) -> Any:
        """It fails at once if a worker has exited."""
        return self.processes.until(what, ready, PATIENCE)

    def sell(self, count: int = 1, saga: Saga[None, None] | None = None) -> list[Run[Any]]:
        """Start runs as a careful caller does: again with the same key, until acknowledged."""

        def start(key: str) -> Run[Any] | None:
            with suppress(StoreUnavailable):
                return (saga or self.till.sale).start(None, key=key)
            return None

        keys = [uuid4().hex for _ in range(count)]
        runs = [self.until("a start", lambda key=key: start(key)) for key in keys]
        self.acknowledged += runs
        return runs

    def catch_mid_call(self) -> Run[Any]:
        """A run whose charge has landed, and is not recorded until the ledger's gate opens."""
        [run] = self.sell(1, self.till.slow_sale)
        self.until("the charge", lambda: "charge" in self.ledger.calls(run.id))
        return run

    def prefetch_behind_full_slots(self) -> None:
        """Leaves the worker with messages that it has not acknowledged, and room for more."""
        for _ in range(3):
            self.catch_mid_call()
        self.sell(2)
        store = self.till.shop._store
        self.until("two messages to be prefetched", lambda: store.command("HLEN", "unacked") >= 2)
        # Just after a read, the queue's socket is polled first. A worker that hears of Redis's
        # death there has no stale BRPOP to trip on, so it is made to read another socket last.
        assert self.till.app.control.ping(limit=1, timeout=PATIENCE)

    def audit(self) -> None:
        """Every acknowledged run completes, with each effect once, and no worker has exited."""
        self.ledger.open_gate()
        for run in self.acknowledged:
            self.until(f"run {run.id} to settle", lambda run=run: _has_settled(run))
        effects: dict[str, list[tuple[str, str]]] = {}
        for run_id, what, key in self.ledger.lines():
            seen = effects.setdefault(run_id, [])
            if what != "hold" or (what, key) not in seen:
                seen.append((what, key))
        for run in self.acknowledged:
            report = run.report()
            assert report.status == "completed", report.reason
            assert [what for what, _ in effects[run.id]] == STEPS, effects[run.id]
            assert [key for _, key in effects[run.id]] == [each.key for each in report.effects]
            assert run.verify() == []
        assert set(effects) == {run.id for run in self.acknowledged}
        looks = iter((False, True))
        self.until("a last look at the workers", lambda: next(looks))


def _has_settled(run: Run[Any]) -> bool:
    with suppress(StoreUnavailable):
        return run.summary().status.settled
    return False


@contextmanager
def open_site(folder: Path, broker: str, **options: Any) -> Iterator[Site]:
    site = Site(folder, broker, **options)
    try:
        yield site
    finally:
        site.processes.close()
        # pytest shows this only for a test that failed.
        for log in folder.glob("*.log"):
            lines = log.read_text().splitlines()
            print(log.name, *[line for line in lines if "INFO/" not in line][-60:], sep="\n")
