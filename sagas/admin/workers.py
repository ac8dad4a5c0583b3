"""Running a Celery worker on the async pool."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from celery.platforms import detached

from sagas.transport import tuning
from sagas.transport.intake import IntakeStep
from sagas.transport.pool import DEFAULT_THREADS, THREADS_SETTING, AsyncPool

DEFAULT_CONCURRENCY = 500
_DETACH = ("-D", "--detach")


def run_worker(app: Any, flags: Sequence[str], threads: int = DEFAULT_THREADS) -> int:
    """`flags` are those of `celery worker`. Returns the exit status."""
    tuning.set_setting(app.conf, "worker_pool", f"{AsyncPool.__module__}:{AsyncPool.__name__}")
    tuning.set_setting(app.conf, THREADS_SETTING, threads)
    tuning.set_default(app.conf, "worker_concurrency", DEFAULT_CONCURRENCY)
    # Celery's four messages for each slot would be thousands.
    tuning.set_default(app.conf, "worker_prefetch_multiplier", 1)
    app.steps["consumer"].add(IntakeStep)
    rest = [flag for flag in flags if flag not in _DETACH]
    # To detach, Celery would start `celery worker` afresh, on its own pool.
    with detached(workdir=os.getcwd()) if len(rest) < len(flags) else nullcontext():
        return int(app.start(["worker", *rest]) or 0)
