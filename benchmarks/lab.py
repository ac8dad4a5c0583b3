"""A folder on disk, and the processes that run in it."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.load import READY
from benchmarks.workload import VARIABLE
from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import LocalRedis

ROOT = Path(__file__).parents[1]
OWN_POOL = "sagas"
"""In place of a pool's name, for that of `sagas worker`."""


class Lab:
    """All of it ends with `stack`."""

    def __init__(self, stack: ExitStack, workload: str = "noop") -> None:
        self.stack, self.workload = stack, workload
        self.folder = Path(stack.enter_context(TemporaryDirectory(prefix="sagas-bench-")))
        self.processes = stack.enter_context(closing(Processes(self.folder)))
        self.roles: dict[str, list[int]] = {"workers": [], "store": []}
        # The peers' own variables could send the load to someone's real servers.
        theirs = ("DBOS", "PG", "RESTATE_", "GRANIAN_")
        self._env = {
            name: text for name, text in clean_env().items() if not name.startswith(theirs)
        }
        self._env |= {"PYTHONPATH": str(ROOT), VARIABLE: workload}

    def spawn(self, name: str, *command: object, role: str | None = None) -> None:
        self.processes.spawn(name, [str(word) for word in command], self._env)
        if role:
            self.roles[role].append(self.processes.pid(name))

    def start_redis(self) -> str:
        """It fsyncs every write. Returns its URL."""
        server = LocalRedis(self.folder)
        self.stack.callback(server.kill)
        server.start()
        assert server.pid
        self.roles["store"].append(server.pid)
        return server.url

    def start_workers(self, commands: Sequence[Sequence[object]]) -> None:
        for number, command in enumerate(commands):
            self.spawn(f"worker{number}", *command, role="workers")
        for number in range(len(commands)):
            self.processes.until_logged(f"worker{number}", READY)

    def start_celery(
        self, contender: str, url: str, count: int, pool: str = "solo", concurrency: int = 1
    ) -> None:
        # gevent must patch the standard library before anything else imports it.
        patching = ["gevent.monkey", "--module"] if pool == "gevent" else []
        command = [sys.executable, "-m", *patching, "benchmarks.worker", contender, url]
        command += [f"--pool={pool}", f"--concurrency={concurrency}"]
        self.start_workers([[*command, f"--hostname=worker{number}"] for number in range(count)])

    def stop_workers(self) -> None:
        self.processes.close()
        self.roles["workers"].clear()
