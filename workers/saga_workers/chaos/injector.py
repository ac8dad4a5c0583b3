"""Injects the blows (kills, freezes and purges), and restarts what they took down.

The providers stall a chosen call of the blow's order and say which process made it, so the blow
hits a call in flight. If that order ends before the blow can be made, it is given a new order.
"""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass

from saga_catalogue.providers.client import AGENT, Providers
from saga_workers.chaos.attempts import attempts
from saga_workers.chaos.customers import Customers
from saga_workers.chaos.observations import Observations, Strike
from saga_workers.chaos.power_cuts import PowerCuts
from saga_workers.chaos.raw_redis import RawRedis
from saga_workers.chaos.script import Blow, Harm
from saga_workers.cluster import Cluster
from saga_workers.processes import ProcessError
from sagas import StoreUnavailable
from sagas.store.redis.local import ServerError

_MOST_MISSES = 50
_REVIEW_SECONDS = 0.25
# How much longer a freeze or an outage waits for what should end it.
_OVERTIME_SECONDS = 60


@dataclass
class _Freeze:
    strike: Strike
    until: float
    pinned: bool
    thawed: bool = False


class FaultInjector:
    def __init__(
        self,
        cluster: Cluster,
        providers: Providers,
        raw_redis: RawRedis,
        customers: Customers,
        observed: Observations,
    ) -> None:
        self._cluster, self._providers, self._raw_redis = cluster, providers, raw_redis
        self._customers, self._observed = customers, observed
        self._pending = {case.id: case.blow for case in customers.cases.values() if case.blow}
        self._freezes: dict[str, _Freeze] = {}
        self._outage_until: float | None = None
        self._next_review = 0.0
        lossy = cluster.settings.durability == "lossy"
        self._power = PowerCuts(cluster.redis.directory) if lossy else None

    @property
    def done(self) -> bool:
        return not (self._pending or self._freezes or self._outage_until)

    def tick(self) -> None:
        self._restart_dead_workers()
        if self._power and not self._outage_until:
            self._power.note()
        for call in self._providers.stalled():
            blow = self._pending.get(call.order)
            if blow and blow.action == call.action and blow.harm is not Harm.PURGE:
                self._strike(call.order, blow, int(call.caller.removeprefix(AGENT)))
        if self._outage_until and time.monotonic() >= self._outage_until:
            self._end_outage()
        if not self._outage_until and time.monotonic() >= self._next_review:
            with suppress(StoreUnavailable):
                self._review_freezes()
                self._review_pending()
            self._next_review = time.monotonic() + _REVIEW_SECONDS

    def stop(self) -> None:
        """Leave the store up and the workers down, so that nothing moves during the audit."""
        self._restart_dead_workers()
        for worker in self._cluster.pools:
            self._cluster.kill_worker(worker)
        self._end_outage()

    def _strike(self, order: str, blow: Blow, pid: int) -> None:
        processes, worker = self._cluster.processes, self._owner(pid)
        # A worker that was frozen lives until it has reported, as the promise assumes.
        if worker is None or worker in self._freezes:
            return
        strike = Strike(blow.harm, time.time(), order, worker)
        if blow.harm is Harm.WORKER_KILL:
            self._cluster.kill_worker(worker)
            self._cluster.spawn_worker(worker)
        elif blow.harm is Harm.CHILD_KILL:
            if pid == processes.pid(worker):
                # `sagas worker` has no pool process.
                return
            os.kill(pid, signal.SIGKILL)
        elif blow.harm is Harm.REDIS_KILL:
            if not (server := self._cluster.redis.pid):
                return
            # The whole group: a child that is rewriting the append-only file would live on.
            os.killpg(server, signal.SIGKILL)
            self._cluster.redis.kill()
            if self._power:
                self._observed.cuts.append(self._power.cut())
            self._outage_until = time.monotonic() + blow.seconds
        else:
            # Some keeper must be awake, or no lease would be lost.
            if len(self._freezes) + 1 >= len(self._cluster.pools):
                return
            processes.signal(worker, signal.SIGSTOP)
            pinned = blow.harm is Harm.LATE_FREEZE and self._providers.pin(order) > 0
            self._freezes[worker] = _Freeze(strike, time.monotonic() + blow.seconds, pinned)
            if blow.harm is Harm.LATE_FREEZE and not pinned:
                return
        self._record(strike)

    def _record(self, strike: Strike) -> None:
        self._observed.strikes.append(strike)
        del self._pending[strike.order]

    def _owner(self, pid: int) -> str | None:
        """Find the worker that a live process belongs to. No other process is ever signalled."""
        with suppress(ProcessLookupError):
            group = os.getpgid(pid)
            for worker in self._cluster.pools:
                if self._cluster.processes.pid(worker) == group:
                    return worker
        return None

    def _end_outage(self) -> None:
        try:
            self._cluster.redis.start()
        except ServerError:
            # A killed child of the last server may hold its lock for a moment more.
            if not self._outage_until or time.monotonic() > self._outage_until + _OVERTIME_SECONDS:
                raise
        else:
            self._outage_until = None

    def _restart_dead_workers(self) -> None:
        cluster = self._cluster
        for name, status in cluster.processes.exited().items():
            if name not in cluster.pools:
                raise ProcessError(f"{name} exited with status {status}.")
            self._observed.exits.append(f"{name} exited with status {status}")
            cluster.kill_worker(name)
            cluster.spawn_worker(name)
        if not (self._outage_until or cluster.redis.pid):
            raise ProcessError("Redis exited unasked.")

    def _review_freezes(self) -> None:
        now = time.monotonic()
        for worker, freeze in list(self._freezes.items()):
            if now < freeze.until:
                continue
            if now < freeze.until + _OVERTIME_SECONDS and not self._may_move_on(freeze):
                continue
            if freeze.thawed:
                del self._freezes[worker]
                continue
            if freeze.pinned:
                self._providers.clear_faults(freeze.strike.order)
            self._cluster.processes.signal(worker, signal.SIGCONT)
            freeze.thawed, freeze.until = True, now

    def _may_move_on(self, freeze: _Freeze) -> bool:
        """Whether the engine has gone on without the frozen call or, after it, has its report."""
        strike = freeze.strike
        run = self._cluster.shop.engine.find(key=strike.order)
        made = attempts(run.journal()) if run else []
        for index, attempt in enumerate(made):
            if attempt.worker == strike.worker and attempt.open_at(strike.at):
                if freeze.thawed:
                    return attempt.reported
                if freeze.pinned:
                    # A late request is at its worst once another call has landed in its place.
                    return any(later.landed for later in made[index + 1 :])
                return attempt.end is not None
        return True

    def _review_pending(self) -> None:
        for order, blow in list(self._pending.items()):
            if order not in self._observed.started:
                continue
            if blow.harm is Harm.PURGE and (purged := self._raw_redis.purge()):
                self._observed.purged += purged
                self._record(Strike(blow.harm, time.time(), order))
                continue
            run = self._cluster.shop.engine.find(key=order)
            if run and not run.summary().status.ended:
                continue
            case = self._customers.cases[order].again()
            if blow.harm is Harm.PURGE:
                # The queues stayed empty all through its order: the summary shows what was lost.
                self._record(Strike(blow.harm, time.time(), order))
            elif case.misses > _MOST_MISSES:
                raise ProcessError(
                    f"One of the {blow.harm} could not hit a call, in {case.misses} orders."
                )
            else:
                self._pending[case.id] = self._pending.pop(order)
                self._customers.add([case])
