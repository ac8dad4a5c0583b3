"""What the library adds to a worker: checks at start-up, and a keeper."""

import threading
from collections.abc import Callable
from typing import Any

from celery import bootsteps, signals

from sagas.engine.keeper import Keeper
from sagas.engine.resender import Held
from sagas.transport import logs
from sagas.transport.tasks import Tasks

_STOP_SECONDS = 5


def attach(
    app: Any,
    namespace: str,
    tasks: Tasks,
    prepare: Callable[[Held], Keeper],
) -> None:
    """`prepare` may raise, and stops the worker."""

    class KeeperStep(bootsteps.StartStopStep):
        name = f"sagas.keeper.{namespace}"
        requires = ("celery.worker.components:Pool",)

        def create(self, parent: Any) -> None:
            logs.label_lines()
            self._keeper = prepare(lambda: tasks.held_back(parent.consumer))
            # Imported here, since a process that only starts runs has no use for it.
            from celery.concurrency.prefork import TaskPool as Prefork

            processes = parent.pool if isinstance(parent.pool, Prefork) else None
            tasks.prepare(processes, after_death=lambda: _refill(parent))
            self._hostname = parent.hostname
            self._stop = threading.Event()
            self._thread = threading.Thread(
                target=self._keeper.run, args=(self._stop,), name="sagas-keeper", daemon=True
            )

        def start(self, parent: Any) -> None:
            signals.task_unknown.connect(self._on_unknown, weak=False)
            signals.worker_shutting_down.connect(tasks.stopping.set, weak=False)
            self._thread.start()

        def close(self, parent: Any) -> None:
            tasks.stopping.set()

        def stop(self, parent: Any) -> None:
            signals.task_unknown.disconnect(self._on_unknown)
            self._stop.set()
            if self._thread.is_alive():
                self._thread.join(_STOP_SECONDS)

        def terminate(self, parent: Any) -> None:
            self._stop.set()

        def _on_unknown(self, sender: Any, name: str, message: Any, **_: Any) -> None:
            if sender.app is app:
                tasks.on_unknown(name, message, self._hostname)

    logs.attach()
    app.steps["worker"].add(KeeperStep)


def _refill(worker: Any) -> None:
    """Celery can look for a dead process an instant too soon, and then not again for 5 s."""
    if hub := getattr(worker, "hub", None):
        hub.call_soon(worker.pool.maintain_pool)
