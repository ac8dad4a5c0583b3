"""One round of one contender, on fresh servers that fsync every commit, with fresh workers."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from tempfile import gettempdir

import click
import psutil

from benchmarks.contenders import ON_CELERY
from benchmarks.cpu import Figures
from benchmarks.lab import OWN_POOL, ROOT, Lab
from benchmarks.load import FIGURES, ORDERS, PATIENCE, Load, post
from benchmarks.peers import stands
from benchmarks.peers.install import OFFLINE
from saga_workers.processes import ProcessError

# By the end of a contender's name. Plain steps get the pool's 32 threads, which is what DBOS has.
_POOLS = {"gevent": ("gevent", 16), "async": (OWN_POOL, 500), "threads": (OWN_POOL, 500)}


def prepare() -> None:
    """Ready this process for measuring."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # CELERY_BROKER_URL would send the load to someone's real broker.
    for variable in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[variable]
    if _in_memory(folder := Path(gettempdir()).resolve()):
        click.echo(f"Warning: fsync does nothing in {folder}. Set TMPDIR to a disk.", err=True)


def _in_memory(folder: Path) -> bool:
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    nearest = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype in ("tmpfs", "ramfs")


def measure(name: str, workload: str, load: Load) -> Figures:
    return (_offline if name == "restate" else _round)(name, workload, load)


def _round(name: str, workload: str, load: Load) -> Figures:
    with ExitStack() as stack:
        lab = Lab(stack, workload)
        if name in ON_CELERY:
            url = lab.start_redis()
            lab.spawn("client", sys.executable, "-m", "benchmarks.client", name, url)
            pool = _POOLS.get(name.rpartition("-")[2], (load.pool, load.concurrency))
            lab.start_celery(name, url, load.workers, *pool)
        else:
            stands.PEERS[name](lab)
        post(lab.folder / ORDERS, {"load": asdict(load), "roles": lab.roles})
        lab.processes.until(f"the figures of {name}", (lab.folder / FIGURES).exists, PATIENCE)
        return dict(json.loads((lab.folder / FIGURES).read_text()))


def _offline(name: str, workload: str, load: Load) -> Figures:
    """The whole round, in a network that has only loopback."""
    command = [*OFFLINE, sys.executable, "-m", "benchmarks.measure"]
    command += [name, workload, json.dumps(asdict(load))]
    # In a session of its own it hears one signal, ours, and so can finish clearing up.
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, start_new_session=True
    ) as child:
        try:
            output, _ = child.communicate()
        finally:
            child.terminate()
            child.wait()
    if child.returncode:
        raise ProcessError(f"The round of {name} failed.")
    return dict(json.loads(output))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(json.dumps(_round(sys.argv[1], sys.argv[2], Load(**json.loads(sys.argv[3])))))
