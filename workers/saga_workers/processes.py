"""Named child processes that log to files, and that all end with their owner's `close`."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from sagas.store.redis.local import uninterrupted

T = TypeVar("T")


class ProcessError(Exception):
    """A process exited unasked, or what was awaited never came."""


class Processes:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._offsets: dict[str, int] = {}

    def spawn(self, name: str, command: Sequence[str], env: Mapping[str, str]) -> None:
        if name in self._running:
            raise ProcessError(f"{name} is already running")
        with self._path(name).open("ab") as log, uninterrupted():
            self._offsets[name] = log.tell()
            # A group of its own, so that one signal reaches a worker and its pool together.
            self._running[name] = subprocess.Popen(
                command,
                cwd=self.directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def pid(self, name: str) -> int:
        """Also the id of its process group."""
        return self._running[name].pid

    def log(self, name: str) -> str:
        """What it has written since it last started."""
        return self._path(name).read_bytes()[self._offsets[name] :].decode(errors="replace")

    def kill(self, name: str) -> None:
        """SIGKILL it and its children."""
        self.signal(name, signal.SIGKILL)
        self._running.pop(name).wait()

    def wait(self, name: str, timeout: float = 60) -> None:
        """For one that ends by itself, and must end well."""
        try:
            status = self._running[name].wait(timeout)
        except subprocess.TimeoutExpired:
            raise ProcessError(f"Waited {timeout:g} s for {name} to end.") from None
        del self._running[name]
        if status:
            raise self._exit(name, status)

    def signal(self, name: str, signum: int) -> None:
        """Signal it and its children."""
        # macOS answers EPERM for a group that holds only zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid(name), signum)

    def exited(self) -> dict[str, int]:
        """The status of each that has exited unasked."""
        statuses = {name: process.poll() for name, process in self._running.items()}
        return {name: status for name, status in statuses.items() if status is not None}

    def until(self, what: str, ready: Callable[[], T | None], timeout: float = 60) -> T:
        """Poll until `ready` gives something true, and fail at once if a process dies."""
        deadline = time.monotonic() + timeout
        while not (value := ready()):
            for name, status in self.exited().items():
                raise self._exit(name, status)
            if time.monotonic() > deadline:
                raise ProcessError(f"Waited {timeout:g} s for {what}.")
            time.sleep(0.05)
        return value

    def until_logged(self, name: str, text: str) -> None:
        self.until(f"{name} to log {text!r}", lambda: text in self.log(name))

    def close(self) -> None:
        for name in reversed(list(self._running)):
            self.kill(name)

    def _exit(self, name: str, status: int) -> ProcessError:
        ending = self.log(name)[-2000:]
        return ProcessError(f"{name} exited with status {status}. Its log ends:\n{ending}")

    def _path(self, name: str) -> Path:
        return self.directory / f"{name}.log"


def clean_env() -> dict[str, str]:
    """This process's environment, less what could point a child at someone's real servers."""
    ours = ("CELERY_", "FLOWER_", "SAGAS_", "SHOP_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}
