import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from tests.support.spawned import worker_command

T = TypeVar("T")

ROOT = Path(__file__).parents[2]
PATIENCE = 60
"""Seconds after which a test has hung. It is no measure of speed."""


@contextmanager
def worker(log: Path, module: str, *options: str, **env: str) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", *worker_command(module, *options)]
    command += ["--without-mingle", "--without-gossip", "--without-heartbeat"]
    # Celery lets its own variables override an app's broker.
    own = {name: value for name, value in os.environ.items() if not name.startswith("CELERY_")}
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=ROOT, env=own | env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def eventually(look: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found
