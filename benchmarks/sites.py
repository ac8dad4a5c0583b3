"""A Redis that lasts for many rounds, with this process as its client."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from multiprocessing import get_context
from typing import Any

from redis import Redis

from benchmarks.cpu import Figures, timed
from benchmarks.lab import OWN_POOL, Lab
from benchmarks.load import PATIENCE, Clients
from benchmarks.shapes import Shapes
from sagas.store.redis.local import DURABLE

_CLIENTS = 16


class Site:
    def __init__(self, stack: ExitStack, workload: str = "noop", **options: Any) -> None:
        """`options` are those of `Shapes`."""
        self.lab, self._options = Lab(stack, workload), options
        self.url = self.lab.start_redis()
        self.redis: Any = stack.enter_context(Redis.from_url(self.url))
        self.shapes = Shapes(self.url, **options)
        stack.callback(self.shapes.app.close)
        self._clients = stack.enter_context(closing(Clients(self.shapes.submit, _CLIENTS)))

    @contextmanager
    def staffed(self, workers: int) -> Iterator[None]:
        try:
            pool = (OWN_POOL, 500) if self._options.get("awaits") else ("solo", 1)
            self.lab.start_celery(json.dumps(self._options), self.url, workers, *pool)
            yield
        finally:
            self.lab.stop_workers()

    def timed(self, work: Callable[[], float], units: int) -> Figures:
        return timed(work, units, self.lab.roles)

    def time_sagas(self, backlog: int) -> Figures:
        watch = partial(self.lab.processes.until, "the results", timeout=PATIENCE)
        return self.timed(partial(self._clients.seconds, backlog, watch), backlog)

    @contextmanager
    def filling(self) -> Iterator[None]:
        """What is not timed goes without fsync."""
        self.redis.config_set("appendfsync", "no")
        yield
        self.redis.config_set("appendfsync", DURABLE["appendfsync"])
        self.lab.processes.until("Redis to finish rewriting its log", self._is_quiet, PATIENCE)

    def put_to_sleep(self, count: int) -> list[str]:
        """Start that many real runs."""
        hands = min(os.cpu_count() or 1, 4, count)
        with self.filling(), get_context("spawn").Pool(hands) as pool:
            shares = [range(first, count, hands) for first in range(hands)]
            started = pool.map(partial(_start_sleepers, self.url), shares)
        return [run_id for share in started for run_id in share]

    def bytes_used(self) -> int:
        """Less the buffers of clients and of the log, which come and go."""
        self.lab.processes.until("Redis to free memory", self._has_freed)
        memory = self.redis.info("memory")
        return int(memory["used_memory"] - memory["mem_clients_normal"] - memory["mem_aof_buffer"])

    def _has_freed(self) -> bool:
        return not self.redis.info("memory")["lazyfree_pending_objects"]

    def _is_quiet(self) -> bool:
        state = self.redis.info("persistence")
        return not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"])


def _start_sleepers(url: str, numbers: range) -> list[str]:
    shapes = Shapes(url)
    with closing(shapes.app):
        return [shapes.sleeper.start(number).id for number in numbers]
