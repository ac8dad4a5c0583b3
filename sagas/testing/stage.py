"""One application in a world of its own, with faults lying in wait."""

import secrets
from collections import Counter
from collections.abc import Iterable
from typing import Any

from sagas.api.app import Sagas
from sagas.api.backend import Backend
from sagas.api.run import Run
from sagas.core.messages import CallMessage
from sagas.reports.history import tell
from sagas.testing.faults import Fault, Target
from sagas.testing.scheduler import EPOCH
from sagas.testing.world import World


class Stage:
    def __init__(self, shop: Sagas, faults: Iterable[Fault] = ()) -> None:
        # Keys follow from the seed, and a provider that outlives one test must not know them.
        self.world = World(
            shop._definitions.get,
            shop._handlers,
            namespace=shop._namespace,
            lease=shop._lease,
            seed=secrets.randbits(64),
        )
        self.world.engine.vault = shop._vault
        self.world.hook = self._at_point
        self.backend = Backend(self.world.engine, shop._definitions, shop._blueprints)
        self.faults = list(faults)
        self.fired: Counter[Fault] = Counter()
        self.calls: dict[Target, CallMessage] = {}
        """Each call that was reached, in order."""
        self._injected: list[tuple[str, int, int, Fault]] = []

    def trace(self, run: Run[Any]) -> list[str]:
        """The run's journal, with each fault where it struck."""
        rows = [
            (event.version, event.at.timestamp() * 1000, tell(event)) for event in run.journal()
        ]
        rows += [
            (version, at, f"FAULT: {fault}")
            for run_id, version, at, fault in self._injected
            if run_id == run.id
        ]
        rows.sort(key=lambda row: row[0])
        return [f"{(at - EPOCH) / 1000:8.1f} s  {text}" for _, at, text in rows]

    def _armed(self, fault: Fault) -> bool:
        return fault.times is None or self.fired[fault] < fault.times

    def _at_point(self, point: str) -> None:
        process = self.world.clock.current
        if process is None or not isinstance(message := process.message, CallMessage):
            return
        if point == "before_effect":
            self.calls.setdefault(Target.of_message(message), message)
        for fault in self.faults:
            if fault.when == point and self._armed(fault) and fault.target.covers(message):
                self.fired[fault] += 1
                version = self.world.engine.load(message.run_id).state.header.version
                self._injected.append((message.run_id, version, self.world.clock.now, fault))
                if fault.error is None:
                    self.world.kill()
                raise fault.error
