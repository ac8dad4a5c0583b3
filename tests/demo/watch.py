"""Runs the demo as a user would, and checks that nothing outlives it."""

import os
import subprocess
import time
from contextlib import contextmanager

import psutil

STATUSES = ["completed", "compensated", "completed", "needs_human"]


def working_in(folder):
    """The processes whose working folder is under this one."""
    everyone = psutil.process_iter(["cwd"])
    return [process for process in everyone if (process.info["cwd"] or "").startswith(str(folder))]


@contextmanager
def demo(folder, *command, **env):
    scratch = folder / "scratch"
    scratch.mkdir()
    plain = {"TMPDIR": str(scratch), "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    env = {**os.environ, **plain, **env}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=env, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()
    # A killed worker's children are not ours to wait for, and take a moment to go.
    deadline = time.monotonic() + 10
    while working_in(scratch) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert working_in(scratch) == []
    assert list(scratch.glob("sagas-demo-*")) == []


def output(folder, *command, **env):
    with demo(folder, *command, **env) as process:
        said, complained = process.communicate()
    assert process.returncode == 0, said + complained
    return said, complained
