"""`server` and `keeper`: a local Redis, and a keeper, each in the foreground."""

import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import click

from sagas import (
    Client,
)
from sagas.admin import namespace
from sagas.cli import options, screen
from sagas.cli.target import Target
from sagas.store.redis.local import LOOPBACK, STOP_SIGNALS, LocalRedis, ServerError


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=6379,
    show_default=True,
    help="The port to listen on; 0 picks a free one.",
)
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=".sagas",
    show_default=True,
    help="The folder for its data and its log.",
)
@click.option("--host", default=LOOPBACK, show_default=True, help="The address to listen on.")
@click.option("--json", "as_json", is_flag=True, help="Print its URL, folder and pid as JSON.")
def server(port: int, directory: Path, host: str, as_json: bool) -> None:
    """Run a local Redis that keeps every write, until Ctrl-C."""
    if not host.strip():
        raise click.BadParameter("expected an address, got nothing", param_hint="--host")
    for signum in STOP_SIGNALS:
        signal.signal(signum, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), LocalRedis(directory, port, host) as redis:
            if host != LOOPBACK:
                click.echo(f"It has no password: whoever reaches {host} can use it.", err=True)
            if as_json:
                facts = {"url": redis.url, "dir": str(redis.directory), "pid": redis.pid}
                click.echo(json.dumps(facts))
            else:
                click.echo(f"Serving {redis.url} from {redis.directory}. Ctrl-C stops it.")
            while redis.pid:
                time.sleep(0.1)
            raise ServerError(f"The server exited. Its log is {redis.log}.")
    except ServerError as error:
        raise click.ClickException(str(error)) from None


@options.command
@click.option(
    "--metrics-port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Serve Prometheus metrics at /metrics. 0 takes a free port.",
)
@click.option(
    "--metrics-host", metavar="HOST", help=f"The address to serve them on; {LOOPBACK} by default."
)
def keeper(
    target: Target, metrics_port: int | None, metrics_host: str | None, as_json: bool
) -> None:
    """Fire timers and resend lost messages, until Ctrl-C.

    Every worker already does this, so you need it only while no worker runs, or to serve
    metrics. Without -A it fires timers, but sends no messages.
    """
    if metrics_host is not None and metrics_port is None:
        raise click.UsageError("--metrics-host needs --metrics-port.")
    target.reach()
    namespace.require_admitted(target.directory)
    stop = threading.Event()
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, lambda *_: stop.set())
    with _metrics(target, metrics_host or LOOPBACK, metrics_port) as url:
        _announce(target, url, as_json)
        # In a thread: a handler that set the event while its own thread held it would deadlock.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(namespace.run_keeper, target.directory, stop).result()


def _metrics(target: Target, host: str, port: int | None) -> AbstractContextManager[str | None]:
    if port is None:
        return nullcontext()
    # Imported here, since it brings in prometheus_client.
    from sagas.admin.metrics import serving

    return serving(target.directory._backend(), host, port)


def _announce(target: Target, metrics_url: str | None, as_json: bool) -> None:
    sends = not isinstance(target.directory, Client)
    if as_json:
        facts = {"namespace": target.namespace, "sends_messages": sends, "pid": os.getpid()}
        screen.emit(facts | ({"metrics_url": metrics_url} if metrics_url else {}))
        return
    limit = "" if sends else " Without the app it sends no messages."
    screen.say(f"Keeping namespace {target.namespace}.{limit} Ctrl-C stops it.")
    if metrics_url:
        screen.say(f"Metrics are at {metrics_url}")
