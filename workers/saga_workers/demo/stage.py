"""A cluster in a temporary folder that is gone when the demo ends, however it ends."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from saga_workers.cluster import Cluster
from saga_workers.processes import ProcessError
from saga_workers.settings import Settings
from sagas import SagaError
from sagas.store.local import STOP_SIGNALS, ServerError


def _hold_signals() -> None:
    for signum in STOP_SIGNALS:
        signal.signal(signum, signal.SIG_IGN)


def _interrupt(*_: object) -> None:
    # A second Ctrl-C must not cut the cleaning short.
    _hold_signals()
    raise KeyboardInterrupt


@contextmanager
def stage(settings: Settings, *, flower: bool) -> Iterator[Cluster]:
    before = {signum: signal.signal(signum, _interrupt) for signum in STOP_SIGNALS}
    try:
        with (
            TemporaryDirectory(prefix="sagas-demo-") as folder,
            Cluster(Path(folder), settings, flower=flower) as cluster,
        ):
            try:
                yield cluster
            finally:
                _hold_signals()
    except (ServerError, ProcessError, SagaError) as error:
        raise click.ClickException(str(error)) from None
    finally:
        for signum, handler in before.items():
            signal.signal(signum, handler)
