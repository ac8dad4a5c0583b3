"""Bad readings of the store's clock, and the checks that carrying one on decides nothing."""

import random
from collections import deque

from sagas.core import events as e
from sagas.engine.ports import CarriedTime, Host
from tests.simulation.kinds import RANGE

# A reading may be this far behind: `FRESH_SECONDS`, and what is lost to rounding.
MOST_BEHIND = 52
DELAYS = [0, 0, 1, 10, 25, 45, 200]
FIRST_ROUGH = 2_000


def is_rough(seed):
    return seed % RANGE % 3_000 >= FIRST_ROUGH


class Clocks:
    """A third of the histories carry readings on. In the others, workers load the run again."""

    def __init__(self, history):
        self.history, self.world, self.clock = history, history.world, history.clock
        self.rng = rng = random.Random(f"clocks/{history.seed}")
        self.is_rough, self._trips, self._ended = is_rough(history.seed), deque(maxlen=4), {}
        engine = self.world.engine
        self._moved_on, engine.moved_on = engine.moved_on, self._check_moved_on
        if not self.is_rough:
            engine.store.carried_time = lambda: None
            self._moved_on = lambda snapshot: snapshot.at(engine.host.monotonic())
        else:
            rate, began = rng.choice([0.999, 1, 1.001]), self.clock.now
            engine.host.drift = Host.drift
            engine.host.monotonic = lambda: (self.clock.now - began) * rate / 1000
            self.world.memory.carried_time = self._carried_time

    def at_point(self, point):
        process, rng = self.clock.current, self.rng
        if point == "after_effect":
            self._ended[process] = self.clock.now
        if not (self.is_rough and self.history.stormy and process and process.name != "person"):
            return
        if point == "load" and rng.random() < 0.02:
            self.history.jump(rng.choice([-600_000, 2_000, 600_000]))
        if point == "after_commit" and rng.random() < 0.7:
            # Some group's round trip, which may have been slow on either side.
            now, time = self.clock.now, self.world.memory._clock.read()
            self._trips.append((time, now - rng.choice(DELAYS), now + rng.choice(DELAYS)))
        if point.removeprefix("after_") in ("load", "time", "carried_time") and rng.random() < 0.15:
            length = rng.choice([10, 30, 60, 400, 900])
            self.history.calm_from = max(self.history.calm_from, self.clock.now + length)
            self.world.freeze(length)

    def _carried_time(self):
        now = self.clock.now
        if not (heard := [trip for trip in self._trips if trip[2] <= now]):
            return None
        time, asked_at, heard_at = self.rng.choice(heard)
        return CarriedTime(time, (now - asked_at) / 1000, (now - heard_at) / 1000)

    def _check_moved_on(self, snapshot):
        moved = self._moved_on(snapshot)
        if moved:
            behind = self.clock.now - (moved.stored.now - moved.state.header.skew)
            require = self.history.promises.require
            require(behind >= 0, 4, f"a time was carried {-behind} ms ahead")
            require(behind <= MOST_BEHIND, 4, f"a carried time is {behind} ms behind")
            kept = moved.stored.skew == snapshot.stored.skew
            require(kept, 2, "a carried time forgets that the server's clock has jumped")
        return moved

    def check_event(self, subject, event):
        """A doubt must not date from before its call ended, or it would go quiet too soon."""
        process = self.clock.current
        if not (isinstance(event, e.Reported | e.LateReport) and event.quiet_at):
            return
        if event.outcome != "accepted" and process in self._ended:
            early = self._ended[process] - (event.at - subject.promises.events[0].skew)
            subject.promises.require(early <= 0, 4, f"a doubt dates from {early} ms before its end")
