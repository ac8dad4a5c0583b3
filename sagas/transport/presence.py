"""Each worker announces its queues and code in the store, for `sagas doctor` and the engine.

Celery's `inspect` would need the app's code, and a solo pool can't answer it during a call.
"""

import logging
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import msgspec
from celery import bootsteps

from sagas.core.errors import StoreUnavailable
from sagas.engine.ports import Durability
from sagas.transport import tuning

log = logging.getLogger("sagas")

SILENT_LEASES = 3
_PACKAGES = ("celery-sagas", "celery", "kombu", "redis")
_SHUTDOWN_SECONDS = 2


class Presence(msgspec.Struct, frozen=True):
    name: str
    queues: list[str]
    lease: int
    min_replicas: int
    versions: dict[str, str]
    lacks: list[tuning.RiskySetting]
    token: str
    """New with each connection, so that withdrawing the old note can't remove the new."""
    durability: Durability = "verify"
    code: str = ""
    """A digest of its steps and keys."""


def versions() -> dict[str, str]:
    found = {}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def attach(
    app: Any,
    namespace: str,
    announce: Callable[[bytes, int], None],
    lease: int,
    min_replicas: int,
    durability: Durability,
    code_digest: Callable[[], str],
) -> None:
    """Add a boot step that announces the worker once every lease."""

    def repeat(consumer: Any, stop: threading.Event) -> None:
        facts = (
            lease,
            min_replicas,
            versions(),
            tuning.risky_settings(app),
            secrets.token_hex(4),
            durability,
            code_digest(),
        )
        note = b""
        while not stop.is_set():
            # Remote control can add and cancel queues.
            queues = sorted(queue.name for queue in getattr(consumer.task_consumer, "queues", ()))
            earlier, note = note, msgspec.json.encode(Presence(consumer.hostname, queues, *facts))
            with suppress(StoreUnavailable):
                announce(note, SILENT_LEASES * lease)
                if earlier and earlier != note:
                    announce(earlier, 0)
            stop.wait(lease / 1000)
        with suppress(StoreUnavailable):
            announce(note, 0)

    class PresenceStep(bootsteps.StartStopStep):
        """Celery stops it when the worker loses its broker, and starts it again after."""

        name = f"sagas.presence.{namespace}"
        requires = ("celery.worker.consumer.tasks:Tasks",)
        _running: tuple[threading.Thread, threading.Event] | None = None

        def start(self, parent: Any) -> None:
            self.stop(parent)
            stop = threading.Event()
            thread = threading.Thread(None, repeat, "sagas-presence", (parent, stop), daemon=True)
            self._running = thread, stop
            thread.start()

        def stop(self, parent: Any) -> None:
            if self._running:
                self._running[1].set()

        def shutdown(self, parent: Any) -> None:
            self.stop(parent)
            if self._running:
                self._running[0].join(_SHUTDOWN_SECONDS)

    app.steps["consumer"].add(PresenceStep)
