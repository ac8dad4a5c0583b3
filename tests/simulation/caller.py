"""A session's caller: it adds steps, sends requests twice, undoes, and closes or wanders off."""

import json
from contextlib import suppress

from sagas import Conflict, Refused, StoreUnavailable
from sagas.core.commands import Add, Close
from sagas.testing.scheduler import Process


class Caller:
    def __init__(self, history):
        self.history, self.rng = history, history.rng

    def soon(self):
        delay = self.rng.choice([0, 0, 100, 3_000, 3_000, 30_000])
        self.history.clock.spawn(Process("person"), self._act, delay)

    def close(self):
        self.history.world.engine.apply(self.history.run.id, Close(by="caller"))

    def _act(self):
        history, rng = self.history, self.rng
        if not (history.run and history.stormy and history.world.store_is_up):
            return
        added, steps = history.state().header.added, history.plan.steps
        with suppress(Refused, Conflict, StoreUnavailable):
            if added and rng.random() < 0.15:
                self._add(rng.choice(steps[:added]).id)
            if added and rng.random() < 0.25 and history.person.try_undo():
                return
            if added < len(steps):
                self._add(steps[added].id)
            else:
                rng.choice([self.close, history.run.cancel, lambda: None])()

    def _add(self, step):
        engine, plan = self.history.world.engine, self.history.plan
        args = engine.seal(json.dumps({"amount": self.rng.choice([100, 200])}).encode())
        add = Add(step, step, args.ref, plan.declaration(step), by="")
        engine.apply(self.history.run.id, add, [args])
