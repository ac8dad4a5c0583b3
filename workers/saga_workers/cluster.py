"""The whole shop as local processes: Redis, the providers, worker pools and Flower."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx

from saga_catalogue.policy import FULFILMENT, PAYMENTS
from saga_workers.processes import Processes, clean_env
from saga_workers.settings import Settings
from saga_workers.shop import Shop
from sagas.store.redis.local import LOOPBACK, LocalRedis, free_port

_CELERY = ("celery", "-A", "saga_workers.app")
_SAGAS_WORKER = ("sagas.cli", "-A", "saga_workers.app", "worker")


@dataclass(frozen=True)
class Pool:
    """One worker. Its `kind` is a pool of Celery's, or "sagas" for `sagas worker`."""

    queues: tuple[str, ...]
    kind: str = "prefork"
    concurrency: int = 2
    handoff: bool = False
    async_steps: bool = False


POOLS = {PAYMENTS: Pool((PAYMENTS,)), FULFILMENT: Pool((FULFILMENT,))}


class Cluster:
    """Runs the shop on free loopback ports, inside a `with` block.

    Args:
        directory: Where data and logs go.
        settings: The shop's settings. The addresses of Redis and the providers are filled in.
        pools: The workers to start, by name.
        flower: Whether to start Flower too.
    """

    shop: Shop

    def __init__(
        self,
        directory: Path,
        settings: Settings | None = None,
        *,
        pools: Mapping[str, Pool] = POOLS,
        flower: bool = False,
    ) -> None:
        self.settings = settings or Settings()
        self.pools = pools
        self.redis = LocalRedis(directory / "redis")
        self.processes = Processes(directory)
        self.until = self.processes.until
        self.flower_url: str | None = None
        self._flower = flower
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.redis)
            stack.callback(self.processes.close)
            urls = {"store": self.redis.url, "providers": self._start_providers()}
            self.settings = self.settings.model_copy(update=urls)
            self.shop = Shop(self.settings)
            stack.callback(self.shop.close)
            if self._flower:
                self._spawn_flower()
            self.start_workers(*self.pools)
            if self._flower:
                self.until("Flower to hear from the workers", self._flower_is_listening)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start_workers(self, *names: str) -> None:
        """Start these pools together, and return when all are consuming."""
        for name in names:
            self.spawn_worker(name)
        for name in names:
            self.processes.until_logged(name, " ready.")

    def spawn_worker(self, name: str) -> None:
        """Start a pool, without waiting for it."""
        pool = self.pools[name]
        stock = (*_CELERY, "worker", f"--pool={pool.kind}")
        module, *words = _SAGAS_WORKER if pool.kind == "sagas" else stock
        self._spawn(
            name,
            module,
            *words,
            *(f"--hostname={name}@%h", f"--queues={','.join(pool.queues)}"),
            *(f"--concurrency={pool.concurrency}", "--loglevel=INFO"),
            *("--without-mingle", "--without-gossip"),
            *(["--task-events"] if self._flower else []),
            **({"SHOP_HANDOFF": "True"} if pool.handoff else {}),
            **({"SHOP_ASYNC_STEPS": "True"} if pool.async_steps else {}),
        )

    def kill_worker(self, name: str) -> None:
        """SIGKILL a worker and its pool processes."""
        self.processes.kill(name)

    def restart_worker(self, name: str) -> None:
        self.kill_worker(name)
        self.start_workers(name)

    def _spawn(self, name: str, module: str, *args: str, **env: str) -> None:
        # A prefork worker that is killed leaves a temporary folder behind.
        scratch = {"TMPDIR": str(self.processes.directory.absolute())}
        env = {**clean_env(), **scratch, **self.settings.to_env(), **env}
        self.processes.spawn(name, [sys.executable, "-m", module, *args], env)

    def _start_providers(self) -> str:
        self._spawn("providers", "saga_catalogue.providers", "--port=0")
        self.processes.until_logged("providers", "Serving ")
        return self.processes.log("providers").partition("Serving ")[2].split()[0]

    def _spawn_flower(self) -> None:
        port = free_port()
        self.flower_url = f"http://{LOOPBACK}:{port}"
        flags = (f"--address={LOOPBACK}", f"--port={port}")
        self._spawn("flower", *_CELERY, "flower", *flags, FLOWER_UNAUTHENTICATED_API="true")

    def _flower_is_listening(self) -> bool:
        # Events are not kept for a listener that comes late; a heartbeat shows that it has come.
        with suppress(httpx.HTTPError):
            reply = httpx.get(f"{self.flower_url}/api/workers?status=1", trust_env=False)
            return len(reply.raise_for_status().json()) >= len(self.pools)
        return False
