"""Named child processes that log to files, and that all end with their owner's `close`."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from sagas.store.redis.local import LoggedProcess, uninterrupted

T = TypeVar("T")


class ProcessError(Exception):
    """A process exited unexpectedly, or a wait timed out."""


class Processes:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._running: dict[str, LoggedProcess] = {}
        self._newest: dict[str, LoggedProcess] = {}
        """Includes those that have ended, whose logs can still be read."""

    def spawn(self, name: str, command: Sequence[str], env: Mapping[str, str]) -> None:
        if name in self._running:
            raise ProcessError(f"{name} is already running")
        with (self.directory / f"{name}.log").open("ab") as log, uninterrupted():
            process = LoggedProcess(command, log, self.directory, env)
            self._running[name] = self._newest[name] = process

    def pid(self, name: str) -> int:
        """Return its process id, which is also the id of its process group."""
        return self._running[name].popen.pid

    def log(self, name: str) -> str:
        """What it has written since it last started."""
        return self._newest[name].output()

    def kill(self, name: str) -> None:
        """SIGKILL it and its children."""
        self._running[name].kill()
        del self._running[name]

    def wait(self, name: str, timeout: float = 60) -> None:
        """Wait for it to end by itself, and raise unless its exit status is 0."""
        try:
            status = self._running[name].popen.wait(timeout)
        except subprocess.TimeoutExpired:
            raise ProcessError(f"Waited {timeout:g} s for {name} to end.") from None
        del self._running[name]
        if status:
            raise self._exit(name, status)

    def signal(self, name: str, signum: int) -> None:
        """Signal it and its children."""
        self._running[name].signal(signum)

    def exited(self) -> dict[str, int]:
        """Return the exit status of each process that has exited unexpectedly."""
        statuses = {name: process.popen.poll() for name, process in self._running.items()}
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


def clean_env() -> dict[str, str]:
    """Copy the environment, without what could point a child at someone's real servers."""
    ours = ("CELERY_", "FLOWER_", "SAGAS_", "SHOP_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}
