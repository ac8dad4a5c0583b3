import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import LocalRedis
from tests.support.spawned import pool_flags

ROOT = Path(__file__).parents[2]


class Reader:
    """Someone who copies the examples into an empty folder, with a Redis of their own."""

    def __init__(self, folder, url, processes):
        self.folder, self.url, self.processes = folder, url, processes
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.env = clean_env() | {"PATH": path}
        shutil.copy(Path(__file__).with_name("clients.py"), folder)

    def blocks(self, page, language):
        text = (ROOT / page).read_text().replace("redis://localhost:6379/0", self.url)
        return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)

    def save(self, name, page):
        (self.folder / name).write_text("\n\n".join(self.blocks(page, "python")))

    def start_worker(self, module, pool="prefork"):
        command = ["celery", "-A", module, "worker", "-c", "2", *pool_flags(pool)]
        self.processes.spawn("worker", command, self.env | {"PYTHONPATH": str(ROOT)})

    def run(self, line):
        done = subprocess.run(
            shlex.split(line), cwd=self.folder, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def ledger(self):
        lines = (self.folder / "ledger.txt").read_text().splitlines()
        return [line.rpartition(" ")[0] for line in lines]


@pytest.fixture
def reader(tmp_path):
    with LocalRedis(tmp_path / "redis") as server, closing(Processes(tmp_path)) as processes:
        yield Reader(tmp_path, server.url, processes)
