"""Included in a worker, this has its prefork pool spawn its processes, as it does on macOS."""

import os

import billiard
from celery import signals


def pool_flags(pool):
    """For a kind of pool, of which "spawn" is one here."""
    return ("-P", "prefork", "-I", __name__) if pool == "spawn" else ("-P", pool)


def worker_command(module, *flags):
    """What follows `python -m`. The pool "sagas" is that of `sagas worker`."""
    for at in range(len(flags)):
        if flags[at : at + 2] == ("-P", "sagas"):
            return ["sagas.cli", "-A", module, "worker", *flags[:at], *flags[at + 2 :]]
    return ["celery", "-A", module, "worker", *flags]


@signals.worker_init.connect
def spawn(sender, **_):
    # A test process imports this too, and may run a worker of its own.
    if __name__ in (sender.include or ()):
        billiard.set_start_method("spawn", force=True)
        # Before 5.7, Celery has to be told.
        os.environ["FORKED_BY_MULTIPROCESSING"] = "1"
        # On a busy machine a new process needs more than the default 4 s for its imports.
        sender.app.conf.worker_proc_alive_timeout = 60
