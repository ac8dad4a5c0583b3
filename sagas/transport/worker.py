"""What the library adds to a worker: start-up checks, a keeper, and run ids in its log lines."""

import logging
import re
import threading
from collections.abc import Callable
from typing import Any

from celery import bootsteps, signals
from celery.app.defaults import DEFAULTS
from celery.app.log import TaskFormatter
from celery.utils.log import ColorFormatter

from sagas.engine import telemetry
from sagas.engine.keeper import Keeper
from sagas.engine.resender import Held
from sagas.transport.tasks import Tasks

_STOP_SECONDS = 5
_CELERYS_FORMATS = {str(DEFAULTS[name]) for name in ("worker_log_format", "worker_task_log_format")}
# As messages.describe writes it. The key is left out, as it is on every other line.
_CALL = re.compile(r"(run=\w+) (?:key=.* )?(step=\S+ (?:attempt|probe)=\d+)")


def attach(
    app: Any,
    namespace: str,
    tasks: Tasks,
    prepare: Callable[[Held], Keeper],
) -> None:
    """Add the boot step that runs a keeper. If `prepare` raises, the worker does not start."""

    class KeeperStep(bootsteps.StartStopStep):
        name = f"sagas.keeper.{namespace}"
        requires = ("celery.worker.components:Pool",)

        def create(self, parent: Any) -> None:
            label_lines()
            self._keeper = prepare(lambda: tasks.held_back(parent.consumer))
            # Imported here, since a process that only starts runs has no use for it.
            from celery.concurrency.prefork import TaskPool as Prefork

            processes = parent.pool if isinstance(parent.pool, Prefork) else None
            tasks.prepare(processes, after_death=lambda: _replace_dead_processes(parent))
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

    label_logs()
    app.steps["worker"].add(KeeperStep)


def _replace_dead_processes(worker: Any) -> None:
    """Make the pool check for dead processes now. Celery can just miss one, and then wait 5 s."""
    if hub := getattr(worker, "hub", None):
        hub.call_soon(worker.pool.maintain_pool)


class _LabellingFormatter(logging.Formatter):
    """Appends the run, step and attempt to a line. The record is shared, so it is not changed."""

    def __init__(self, plain: logging.Formatter) -> None:
        super().__init__()
        self._plain = plain

    def format(self, record: logging.LogRecord) -> str:
        text = self._plain.format(record)
        if label := telemetry.label(record) or _label_of_task(record):
            first, newline, rest = text.partition("\n")
            return f"{first} [{label}]{newline}{rest}"
        return text


def _label_of_task(record: logging.LogRecord) -> str | None:
    """Find the label for Celery's own lines about a task, which are logged outside the call."""
    data = getattr(record, "data", None)
    if record.name.startswith("celery.") and isinstance(data, dict):
        match = _CALL.fullmatch(str(data.get("args")))
        return match and " ".join(match.groups())
    return None


def label_lines(**_: Any) -> None:
    """Label the lines of Celery's default formatters. An application's own are left alone."""
    for logger in (logging.getLogger(), logging.getLogger("celery.task")):
        for handler in logger.handlers:
            plain = handler.formatter
            celerys = type(plain) in (ColorFormatter, TaskFormatter)
            if plain and celerys and plain._fmt in _CELERYS_FORMATS:
                handler.setFormatter(_LabellingFormatter(plain))


def _stamp_records(**_: Any) -> None:
    telemetry.stamp_records()


def label_logs() -> None:
    # Before the worker's first line, since the application's format may name the attributes.
    signals.worker_init.connect(_stamp_records)
    # A pool process that is spawned, not forked, sets its logging up afresh.
    signals.worker_process_init.connect(_stamp_records)
    signals.worker_process_init.connect(label_lines)
