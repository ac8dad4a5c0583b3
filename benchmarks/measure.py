"""One round of one contender, on a fresh Redis that fsyncs every write, with fresh workers."""

import random
import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from redis import Redis

from benchmarks.contenders import CONTENDERS, PATIENCE, Contender, expected
from saga_workers.processes import Processes, clean_env
from sagas.store.local import LocalRedis


@dataclass(frozen=True)
class Load:
    backlog: int
    singles: int
    warmup: int
    clients: int
    workers: int


@dataclass(frozen=True)
class Figures:
    per_second: float
    cpu_ms: float
    p50_ms: float
    other_cores: float


def measure(name: str, load: Load) -> Figures:
    with (
        TemporaryDirectory(prefix="sagas-bench-") as folder,
        LocalRedis(Path(folder)) as server,
        closing(Processes(Path(folder))) as processes,
        ThreadPool(load.clients) as pool,
    ):
        _start_workers(processes, name, server.url, load.workers)
        contender = CONTENDERS[name](server.url)

        def seconds(count: int) -> float:
            shares = [range(i, count, load.clients) for i in range(min(count, load.clients))]
            job = pool.map_async(partial(_drain, contender), shares, chunksize=1)
            processes.until("the results", job.ready, PATIENCE)
            starts, ends = zip(*job.get(), strict=True)
            return float(max(ends) - min(starts))

        with closing(contender.app):
            seconds(load.warmup)
            singles = []
            for _ in range(load.singles):
                # At random, so that submissions don't fall in step with anyone's polling.
                time.sleep(random.uniform(0.02, 0.06))
                singles.append(seconds(1))
            ours, everyone = _our_cpu(), _machine_cpu()
            span = seconds(load.backlog)
            ours, everyone = _our_cpu() - ours, _machine_cpu() - everyone
    return Figures(
        per_second=load.backlog / span,
        cpu_ms=1000 * ours / load.backlog,
        p50_ms=1000 * statistics.median(singles),
        other_cores=max(0, everyone - ours) / span,
    )


def _start_workers(processes: Processes, name: str, url: str, count: int) -> None:
    env = {**clean_env(), "PYTHONPATH": str(Path(__file__).parents[1])}
    for worker in (f"worker{i}" for i in range(count)):
        processes.spawn(worker, [sys.executable, "-m", "benchmarks.worker", name, url, worker], env)
    with Redis.from_url(url) as redis:
        # A worker that is ready is blocked reading its queue.
        processes.until(
            "the workers", lambda: sum(c["cmd"] == "brpop" for c in redis.client_list()) >= count
        )


def _drain(contender: Contender, sagas: Sequence[int]) -> tuple[float, float]:
    start = time.perf_counter()
    waits = [contender.submit(saga) for saga in sagas]
    for saga, wait in zip(sagas, waits, strict=True):
        if (result := wait()) != expected(saga):
            raise RuntimeError(f"saga {saga} gave {result!r}, not {expected(saga)!r}")
    return start, time.perf_counter()


def _our_cpu() -> float:
    """Seconds used by the client, the workers and the server."""
    me, total = psutil.Process(), 0.0
    for process in [me, *me.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def _machine_cpu() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + float(getattr(times, "steal", 0))
