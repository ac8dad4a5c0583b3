"""`python -m benchmarks.worker CONTENDER URL FLAG...`: every contender's worker starts alike.

CONTENDER is a name, or as JSON the options of `Shapes`.
"""

import json
import os
import sys

from celery.signals import worker_ready

from benchmarks.contenders import ON_CELERY
from benchmarks.lab import OWN_POOL
from benchmarks.load import READY
from benchmarks.shapes import Shapes
from sagas.admin.workers import run_worker


def _announce(**_: object) -> None:
    # Celery has taken over sys.stdout by now.
    os.write(1, f"{READY}\n".encode())


if __name__ == "__main__":
    name, url, *flags = sys.argv[1:]
    contender = ON_CELERY[name](url) if name in ON_CELERY else Shapes(url, **json.loads(name))
    worker_ready.connect(_announce)
    quiet = ("--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=WARNING")
    if (own := f"--pool={OWN_POOL}") in flags:
        sys.exit(run_worker(contender.app, [*quiet, *(flag for flag in flags if flag != own)]))
    contender.app.worker_main(["worker", *quiet, *flags])
