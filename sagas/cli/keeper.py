"""`keeper`: the workers' keeper, on its own."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext

import click

from sagas.admin import tools
from sagas.api.app import Sagas
from sagas.cli import options, screen
from sagas.cli.target import Target

_LOOPBACK = "127.0.0.1"


@options.command
@click.option(
    "--metrics-port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Serve Prometheus metrics at /metrics. 0 takes a free port.",
)
@click.option(
    "--metrics-host", metavar="HOST", help=f"The address to serve them on; {_LOOPBACK} by default."
)
def keeper(
    target: Target, metrics_port: int | None, metrics_host: str | None, as_json: bool
) -> None:
    """Act on deadlines and resend lost messages until Ctrl-C.

    Every worker does this already. Without the app, it acts on deadlines and sends nothing.
    """
    if metrics_host is not None and metrics_port is None:
        raise click.UsageError("--metrics-host needs --metrics-port.")
    target.reach()
    if isinstance(target.directory, Sagas):
        target.directory._store.admission.require()
    stop = threading.Event()
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, lambda *_: stop.set())
    with _metrics(target, metrics_host or _LOOPBACK, metrics_port) as url:
        _announce(target, url, as_json)
        # In a thread: a handler that set the event while its own thread held it would deadlock.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(tools.keep, target.directory, stop).result()


def _metrics(target: Target, host: str, port: int | None) -> AbstractContextManager[str | None]:
    if port is None:
        return nullcontext()
    # Imported here, since it brings in prometheus_client.
    from sagas.admin.metrics import serving

    return serving(target.directory._backend(), host, port)


def _announce(target: Target, metrics_url: str | None, as_json: bool) -> None:
    sends = isinstance(target.directory, Sagas)
    if as_json:
        facts = {"namespace": target.namespace, "sends_messages": sends, "pid": os.getpid()}
        screen.emit(facts | ({"metrics_url": metrics_url} if metrics_url else {}))
        return
    limit = "" if sends else " Without the app it sends no messages."
    screen.say(f"Keeping namespace {target.namespace}.{limit} Ctrl-C stops it.")
    if metrics_url:
        screen.say(f"Metrics are at {metrics_url}")
