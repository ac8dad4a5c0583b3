"""A console on a port of its own, served from a thread."""

import ipaddress
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from sagas import Refused
from sagas.api.client import RunFinder
from sagas.console.access.logins import OneTimeLink
from sagas.console.app import Console

LOOPBACK = "127.0.0.1"


def local_console(runs: RunFinder, *, flower_url: str | None = None) -> Console:
    """A console that signs in whoever first opens the link that `serving` yields."""
    return Console(runs, authenticate=OneTimeLink(), flower_url=flower_url)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@contextmanager
def serving(console: Console, host: str = LOOPBACK, port: int = 0) -> Iterator[str]:
    """Serve the console, and yield the link to open. A `local_console`'s has a one-time token."""
    config = uvicorn.Config(
        console,
        lifespan="off",
        ws="none",
        log_config=None,
        # It would hold the link's token.
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(config)
    with _listen(host, port) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                thread.join(0.005)
                if not thread.is_alive():
                    raise Refused("the console's server did not start.")
            shown = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
            yield f"http://{f'[{shown}]' if ':' in shown else shown}:{port}{console._login.entry}"
        finally:
            server.should_exit = True
            thread.join()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise Refused(
            f"the console can't be served on {host!r:.80}, port {port}: {error}."
        ) from None
    # Connections inherit it. Without it, each reply on a kept connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
