"""`sagas server`: a durable local Redis in the foreground."""

import json
import signal
import time
from contextlib import suppress
from pathlib import Path

import click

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
    """Run a durable local Redis until Ctrl-C."""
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
