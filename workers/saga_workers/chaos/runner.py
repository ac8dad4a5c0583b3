"""Runs one chaos test on a cluster, from the first order until every run has ended."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from saga_catalogue.providers.client import Providers
from saga_workers.chaos.customers import Customers
from saga_workers.chaos.injector import FaultInjector
from saga_workers.chaos.observations import Observations
from saga_workers.chaos.operator import Operator
from saga_workers.chaos.raw_redis import QUEUES, RawRedis
from saga_workers.chaos.script import SETTINGS, ScriptedOrder
from saga_workers.cluster import Cluster, Pool
from sagas import StoreUnavailable

Progress = Callable[[int, Observations], None]
"""Is given how many runs have ended."""

_CHILD_EXIT = re.compile(r"Process '\S+' pid:\d+ exited with '(?!signal 9 )[^']*'")


def chaos_cluster(directory: Path, workers: int, *, lossy: bool = False) -> Cluster:
    pools = {f"worker-{number}": _pool(number) for number in range(1, workers + 1)}
    settings = SETTINGS.model_copy(update={"durability": "lossy" if lossy else "verify"})
    return Cluster(directory, settings, pools=pools)


def _pool(number: int) -> Pool:
    # Every other worker hands off, so that both paths are hit, and meet within a run.
    handoff = bool(number % 2)
    if number % 3:
        return Pool(QUEUES, concurrency=3, handoff=handoff)
    # With its usual 500 slots, it would leave the others no calls to be hit in.
    return Pool(QUEUES, "sagas", concurrency=12, handoff=handoff, async_steps=True)


def patient_providers(cluster: Cluster) -> Providers:
    """Return a client with a long timeout. The shop's own is too short for a whole ledger."""
    return Providers(cluster.settings.providers, timeout=300)


def run_chaos(
    cluster: Cluster,
    cases: Sequence[ScriptedOrder],
    *,
    window: int,
    patience: float,
    progress: Progress = lambda *_: None,
) -> Observations:
    """Run until every run has ended, or none has for `patience` seconds. Then kill the workers."""
    observed, stop = Observations(), threading.Event()
    with (
        closing(patient_providers(cluster)) as providers,
        closing(RawRedis(cluster.settings.store)) as raw_redis,
    ):
        providers.set_stock("kettle", 10**9)
        customers = Customers(cluster.shop, providers, raw_redis, observed, window)
        customers.add(cases)
        operator = Operator(cluster.shop.engine, providers, customers.cases, observed)
        injector = FaultInjector(cluster, providers, raw_redis, customers, observed)
        watch = _EndDetector(raw_redis, patience, cluster.settings.lease)
        with ThreadPoolExecutor() as threads:
            try:
                people = [
                    threads.submit(_repeat, customers.tick, 0.05, stop),
                    threads.submit(_repeat, operator.tick, 0.3, stop),
                ]
                while not any(person.done() for person in people):
                    injector.tick()
                    if watch.is_over(busy=not (injector.done and customers.done)):
                        break
                    progress(watch.ended, observed)
                    time.sleep(0.05)
            finally:
                stop.set()
        for person in people:
            person.result()
        injector.stop()
    observed.exits += _child_exits(cluster)
    return observed


def _repeat(tick: Callable[[], bool], pause: float, stop: threading.Event) -> None:
    while not stop.is_set():
        if not tick():
            stop.wait(pause)


class _EndDetector:
    def __init__(self, raw_redis: RawRedis, patience: float, rest: float) -> None:
        self._raw_redis, self._patience, self._rest = raw_redis, patience, rest
        self._moved_at = self._busy_at = time.monotonic()
        self.ended = 0

    def is_over(self, *, busy: bool) -> bool:
        now, ended, unfinished = time.monotonic(), 0, 1
        with suppress(StoreUnavailable):
            ended, unfinished = self._raw_redis.count()
        if ended > self.ended:
            self.ended, self._moved_at = ended, now
        if busy or unfinished:
            self._busy_at = now
            return now - self._moved_at > self._patience
        # A late report can still reopen a run that has ended.
        return now - self._busy_at > self._rest


def _child_exits(cluster: Cluster) -> Iterator[str]:
    """Find pool processes that died unexpectedly. Only their worker's log shows that."""
    for worker in cluster.pools:
        log = (cluster.processes.directory / f"{worker}.log").read_text(errors="replace")
        yield from (f"in {worker}: {line}" for line in _CHILD_EXIT.findall(log))
