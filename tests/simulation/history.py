"""One seeded history: a random plan, run by the real engine through a storm of faults."""

import logging
import random
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from sagas import Run, StoreUnavailable
from sagas.api.backend import Backend
from sagas.core.messages import CallMessage
from sagas.core.plan import RunPlan
from sagas.engine.engine import Engine
from sagas.engine.keeper import Keeper
from sagas.testing.scheduler import EPOCH, Process
from sagas.testing.world import World
from tests.simulation.clocks import Clocks
from tests.simulation.function import Deploys
from tests.simulation.kinds import kind_of
from tests.simulation.ledger import Ledger
from tests.simulation.story import describe, describe_plan
from tests.simulation.subject import STORM, Subject

# Far longer than any timer that a history sets.
PATIENCE = 2 * 3_600_000
MOST_REPAIRS = 40
JUMPS = [sign * size for sign in (1, -1) for size in (2_000, 20_000, 600_000, 86_400_000)]


class Rates(NamedTuple):
    provider: float
    kill: float
    freeze: float
    store: float
    broker: float
    deploy: float


class History(Subject):
    """With `unruly`, a frozen worker may land its call long after `timeout + settle`."""

    def __init__(self, seed, unruly):
        self.seed, self.unruly = seed, unruly
        self.rng = rng = random.Random(f"{seed}/{unruly}")
        # Some faults take so many coincidences that a share of the histories is bent towards them.
        self.kind = kind = kind_of(seed)
        late = ["late pivot", *kind.late] if unruly else [None]
        self.theme = rng.choice([None] * 10 + ["overrun", *late])
        self.plan, self.ledger = kind.script(rng, self.theme), Ledger()
        # Each history has its own mix, so that rare faults also meet without the others' noise.
        self.rates = Rates(
            provider=0.7 if self.theme else rng.choice([0.15, 0.4, 0.7]),
            kill=rng.choice([0, 0.005, 0.03]),
            freeze=rng.choice([0, 0.01, 0.04]),
            store=rng.choice([0, 0.01, 0.05]),
            broker=rng.choice([0, 0.1, 0.4]),
            deploy=rng.choice([0, 0, 0, 0.1, 0.9]),
        )
        self.doomed = rng.choice([None, self.plan.steps[-1].id, rng.choice(self.plan.steps).id])
        self.doomed = None if self.theme else self.doomed
        self.trace, self.alerts = [], set()
        self.stormy, self.spared, self._outages = True, set(), 0
        self.calm_from = 0
        """When the last freeze or outage ends."""
        self.broken, self.children = [], {}
        self.root, self.parent, self.depth = self, None, 0
        self.world = World(
            self._find_code,
            {"needs_human": [lambda alert: self.alerts.add(alert.id)]},
            namespace="sim",
            lease=rng.choice([3_000, 10_000]),
            seed=seed,
            whole_run_bytes=rng.choice([0, 10**6]),
            direct=rng.random() < 0.5,
            handoff=rng.random() < 0.5,
            kept_workflows=rng.choice([0, 2]) if self.plan.program else 0,
        )
        self.clock = self.world.clock
        # What befalls the server has its own chance, so a jump that does no harm changes nothing.
        self.fate = random.Random(f"server/{seed}")
        # The checks read through their own engine, which no fault touches.
        self.reader = Engine(self.world.memory, None, namespace="sim", lease=1)
        self.clocks = Clocks(self)
        self.cast(kind)
        self.rivals = kind.rivals(self)
        if self.plan.program:
            deploys = Deploys(self)
            self.code[deploys.task] = deploys
            deploys.plan_bad_ones(STORM)

    def play(self):
        world = self.world
        world.hook, world.deliveries = self._at_point, self._deliveries
        self._plan_jumps()
        self.rivals.arrive()
        while self.run is None:
            # A caller that gets no answer starts again with the same key.
            with suppress(StoreUnavailable):
                run_id, _ = world.engine.start(
                    RunPlan(self.plan.document),
                    msgspec.json.encode(self.plan.input),
                    key="k",
                    fingerprint="f",
                    **self.rivals.terms,
                )
                self.run = Run(Backend(world.engine), run_id, "k")
        self.invite_trouble([0, 3, 10, 25])
        self.clock.sleep(STORM)
        self.stormy = False
        self.log("the storm is over")
        rounds = 0
        while (rounds := rounds + 1) <= MOST_REPAIRS * len(self.subjects):
            if self.broken:
                return self
            self._drain()
            for each in self.subjects:
                each.check_at_rest()
            if not sum(each.help_on() for each in self.subjects):
                break
        for each in self.subjects:
            ended = each.state().header.status.ended
            each.promises.require(ended, 8, "no repair brings the run to an end")
            alerts = [alert for alert in self.alerts if alert.startswith(each.run.id)]
            each.promises.at_end(each.run.verify(), alerts)
        if not self.broken and self.seed % 10 == 0:
            self.run.redact()
            for each in self.subjects:
                erased = each.state().header.redacted and not each.run.verify()
                each.promises.require(erased, 7, "a redacted run does not verify")
        return self

    @property
    def subjects(self):
        return [self, *self.children.values()]

    def _plan_jumps(self):
        """The server's clock is set, or a server with another takes over. Some jumps last."""
        fate, start = self.fate, self.clock.now
        self.world.memory.now()
        if fate.random() < 0.2:
            self.jump(fate.choice(JUMPS))
        for _ in range(fate.choice([0, 0, 1, 4])):
            at, by = start + int(STORM * fate.random() ** 3), fate.choice(JUMPS)
            self.clock.at(at, partial(self.jump, by))
            if fate.random() < 0.5:
                self.clock.at(at + fate.choice([50, 2_000, 40_000]), partial(self.jump, -by))

    def jump(self, by):
        self.log(f"the server's clock jumps by {by / 1000:+g} s")
        self.world.memory.ahead += by

    def _drain(self):
        limit = self.clock.now + PATIENCE
        while self.clock.next_at is not None and self.clock.now < limit:
            self.clock.step()
        # A person looks only once every call is quiet.
        self.clock.sleep(60_000)

    def unlucky(self, rate):
        return self.stormy and self.rng.random() < rate

    def freeze(self):
        length = self.rng.choice([500, 5_000, 15_000, 45_000, 120_000])
        self.log(f"{self.clock.current.name} is frozen for {length / 1000:g} s")
        self.calm_from = max(self.calm_from, self.clock.now + length)
        self.world.freeze(length)

    def _find_code(self, name):
        subject = self.children.get(self.clock.current.message.run_id, self)
        return None if self.unlucky(self.rates.deploy) else subject.code[name]

    def _deliveries(self, mail):
        if not self.unlucky(self.rates.broker):
            return (self.rng.randint(0, 20),)
        delays = [self.rng.choice([0, 0, 50, 4_000, 40_000]) for _ in range(self.rng.randint(0, 3))]
        self.log(f"the broker delivers {getattr(mail, 'task', 'an alert')} after {delays} ms")
        return delays

    def _at_point(self, point):
        process, rates = self.clock.current, self.rates
        if point == "after_commit":
            self._observe()
        self.clocks.at_point(point)
        if process is None or process.name == "person":
            if point == "after_commit" and self.unlucky(rates.store):
                raise StoreUnavailable("the reply was lost")
            return
        if not self.stormy:
            return
        if process not in self.spared and self.unlucky(rates.kill):
            self._kill(process, point)
        if self.unlucky(rates.freeze):
            self.freeze()
        if self.unlucky(rates.store / 4):
            self._outage()
        if self.unlucky(0.3):
            self.clock.sleep(self.rng.randint(1, 5))
        if point in ("commit", "after_commit", "load") and self.unlucky(rates.store):
            self.log(f"{process.name} loses its link at {point}")
            raise StoreUnavailable("the link was lost")

    def _kill(self, process, point):
        self.log(f"{process.name} is killed at {point}")
        if process.name == "keeper":
            self.world.keeper = Keeper(self.world.engine)
        elif isinstance(process.message, CallMessage) and self.rng.random() < 0.3:
            task = f"task-of-{process.name}"
            self.clock.spawn(
                Process("parent"),
                lambda: self.world.executor.died(process.message, task, "its process died"),
                self.rng.choice([0, 500, 20_000]),
            )
        self.world.kill()

    def _outage(self):
        def end():
            self._outages -= 1
            self.world.store_is_up = not self._outages

        length = self.rng.choice([300, 4_000, 25_000])
        self.log(f"the store is down for {length / 1000:g} s")
        self._outages += 1
        self.calm_from = max(self.calm_from, self.clock.now + length)
        self.world.store_is_up = False
        self.clock.at(self.clock.now + length, end)

    def _observe(self):
        self.rivals.observe()
        if self.world.memory.find(self.key):
            for each in self.subjects:
                each.observe()

    def log(self, what, who=""):
        self.trace.append((self.clock.now - EPOCH, who, what))

    def story(self, last=60):
        """The plan, and what led up to the first broken promise."""
        lines = [f"seed {self.seed}, {'unruly' if self.unruly else 'honest'} world"]
        lines += (
            [f"  {self.rivals.terms}"]
            if any(map(self.rivals.terms.get, ("locks", "limit")))
            else []
        )
        lines += describe_plan(self.plan)
        told = [f"{at / 1000:9.3f}  {who}{describe(what)}" for at, who, what in self.trace]
        end = next((i + 1 for i, line in enumerate(told) if "BROKEN" in line), len(told))
        return "\n".join(lines + told[:end][-last:])


class _Crashes(logging.Handler):
    """A keeper survives a bug in one run by logging it. Here that is a failure."""

    def __init__(self, history):
        super().__init__(logging.ERROR)
        self.history = history

    def emit(self, record):
        error = record.exc_info[1] if record.exc_info else None
        self.history.promises.require(False, 8, f"{record.getMessage()} {error!r}")


def simulate(seed):
    """Odd seeds are the unruly world."""
    history, log = History(seed, unruly=bool(seed % 2)), logging.getLogger("sagas")
    handlers, log.handlers = log.handlers, [_Crashes(history)]
    propagate, log.propagate = log.propagate, False
    try:
        return history.play()
    except Exception as error:
        error.add_note(history.story())
        raise
    finally:
        log.handlers, log.propagate = handlers, propagate
