"""A cluster in a temporary folder that is gone when the demo ends, however it ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from saga_workers.cluster import Cluster
from saga_workers.interrupts import hold_signals, interruptible
from saga_workers.processes import ProcessError
from saga_workers.settings import Settings
from sagas import SagaError
from sagas.store.redis.local import ServerError


@contextmanager
def stage(settings: Settings, *, flower: bool) -> Iterator[Cluster]:
    try:
        with (
            interruptible(),
            TemporaryDirectory(prefix="sagas-demo-") as folder,
            Cluster(Path(folder), settings, flower=flower) as cluster,
        ):
            try:
                yield cluster
            finally:
                hold_signals()
    except (ServerError, ProcessError, SagaError) as error:
        raise click.ClickException(str(error)) from None
