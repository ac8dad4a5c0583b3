"""A session's caller: it adds steps, sends requests twice, undoes, and closes or wanders off."""

import itertools
import json
from contextlib import suppress

from sagas import Conflict, Refused, StoreUnavailable
from sagas.core.commands import Add, AddNode, Close
from sagas.core.decide.session import Busy
from sagas.core.enums import Kind
from sagas.core.nodes import Constant, Keep, Sleep, WaitFor
from sagas.testing.scheduler import Process
from tests.simulation.growing import ABOUTS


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
                # `added` also counts the engine's own nodes, so some of these were passed over.
                again = rng.choice(steps[:added]).id
                if again in history.state().plan.layout:
                    self._add(again)
            if added and rng.random() < 0.25 and history.person.try_undo():
                return
            if added < len(steps):
                self._add(steps[added].id)
            else:
                rng.choice([self.close, history.run.cancel, lambda: None])()

    def _add(self, step, at_once=False):
        engine, plan = self.history.world.engine, self.history.plan
        args = engine.seal(json.dumps({"amount": self.rng.choice([100, 200])}).encode())
        add = Add(step, step, args.ref, plan.declaration(step), at_once, by="")
        engine.apply(self.history.run.id, add, [args])


class BusyCaller(Caller):
    """It asks for effects at once, for reads out of turn, and for keeps and waits."""

    def __init__(self, history):
        super().__init__(history)
        self._numbers, self._acts_left = itertools.count(), 25

    def _act(self):
        history, rng = self.history, self.rng
        if not (history.run and history.stormy and history.world.store_is_up and self._acts_left):
            return
        self._acts_left -= 1
        waiting = [use.id for use in history.plan.steps if use.id not in history.plan.index]
        with suppress(Refused, Conflict, StoreUnavailable):
            if history.promises.claimed and rng.random() < 0.25:
                history.person.try_undo()
            elif rng.random() < 0.25:
                self._add_node()
            elif waiting:
                for step in waiting[: rng.randint(1, 3)]:
                    self._submit(step)
            elif rng.random() < 0.3:
                rng.choice([self.close, history.run.cancel])()
                return
        self.soon()

    def _submit(self, step):
        is_read = self.history.plan.declaration(step).kind is Kind.READONLY
        at_once = is_read or self.rng.random() < 0.8
        try:
            self._add(step, at_once)
        except Busy:
            checks = self.history.promises
            may_wait = not is_read and (checks.ending or not at_once)
            checks.require(may_wait, 8, f"{step} had to wait its turn")
            raise

    def _add_node(self):
        rng, name = self.rng, f"n{next(self._numbers)}"
        terms = {"signal": "go", "on_timeout": "pass", "about": rng.choice(ABOUTS)}
        node = rng.choice(
            [
                *[Keep(id=name)] * 2,
                Sleep(id=name, duration=Constant(rng.choice([0, 5, 60]))),
                WaitFor(id=name, timeout=rng.choice([0, 5_000, 90_000]), **terms),
            ]
        )
        self.history.world.engine.apply(self.history.run.id, AddNode(node, by=""))
