"""A Redis that lasts for many rounds, with fresh workers for each."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from redis import Redis

from benchmarks.contenders import PATIENCE
from benchmarks.measure import start_workers
from benchmarks.shapes import Shapes
from saga_workers.processes import Processes
from sagas.store.local import DURABLE, LocalRedis


class Site:
    def __init__(self, stack: ExitStack) -> None:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="sagas-scale-")))
        self._url = stack.enter_context(LocalRedis(folder)).url
        self._redis = stack.enter_context(Redis.from_url(self._url))
        self.processes = stack.enter_context(closing(Processes(folder)))
        self.shapes = Shapes(self._url)
        stack.callback(self.shapes.app.close)

    @contextmanager
    def staffed(self, workers: int) -> Iterator[None]:
        """Workers left idle would run their keepers during the other site's round."""
        with closing(self.processes):
            start_workers(self.processes, "shapes", self._url, workers)
            yield

    def put_to_sleep(self, count: int) -> list[str]:
        """Start that many real runs. This is not timed, so it goes without fsync."""
        self._redis.config_set("appendfsync", "no")
        hands = min(os.cpu_count() or 1, 4, count)
        with get_context("spawn").Pool(hands) as pool:
            shares = [range(first, count, hands) for first in range(hands)]
            started = pool.map(partial(_start_sleepers, self._url), shares)
        self._redis.config_set("appendfsync", DURABLE["appendfsync"])
        self.processes.until("Redis to finish rewriting its log", self._is_quiet, PATIENCE)
        return [run_id for share in started for run_id in share]

    def megabytes(self) -> float:
        return float(self._redis.info("memory")["used_memory"]) / 1e6

    def _is_quiet(self) -> bool:
        state = self._redis.info("persistence")
        return not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"])


def _start_sleepers(url: str, numbers: range) -> list[str]:
    shapes = Shapes(url)
    with closing(shapes.app):
        return [shapes.sleeper.start(number).id for number in numbers]
