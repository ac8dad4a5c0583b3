"""Running a Celery worker on the async pool."""

import atexit
import os
import sys
from collections.abc import Sequence
from typing import Any

from sagas.transport import compat, tuning
from sagas.transport.intake import IntakeStep
from sagas.transport.pool import DEFAULT_THREADS, THREADS_SETTING, AsyncPool, is_cold_shutdown

DEFAULT_CONCURRENCY = 500


def run_worker(app: Any, flags: Sequence[str], threads: int = DEFAULT_THREADS) -> int:
    """`flags` are those of `celery worker`. Returns the exit status."""
    tuning.set_setting(app.conf, "worker_pool", f"{AsyncPool.__module__}:{AsyncPool.__name__}")
    tuning.set_setting(app.conf, THREADS_SETTING, threads)
    tuning.set_default(app.conf, "worker_concurrency", DEFAULT_CONCURRENCY)
    # Celery's four messages for each slot would be thousands.
    tuning.set_default(app.conf, "worker_prefetch_multiplier", 1)
    app.steps["consumer"].add(IntakeStep)
    status = compat.run_worker_command(app, flags, sys.orig_argv[1:])
    if is_cold_shutdown():
        # Python would wait for the threads in which async steps are blocked.
        atexit._run_exitfuncs()
        os._exit(status)
    return status
