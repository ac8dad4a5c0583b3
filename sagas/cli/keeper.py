"""`keeper`: the workers' keeper, on its own."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from sagas.api import tools
from sagas.api.sagas import Sagas
from sagas.cli import options, screen
from sagas.cli.target import Target


@options.command
def keeper(target: Target, as_json: bool) -> None:
    """Act on deadlines and resend lost messages until Ctrl-C.

    Every worker does this already. Without the app, it acts on deadlines and sends nothing.
    """
    target.reach()
    stop, sends = threading.Event(), isinstance(target.directory, Sagas)
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, lambda *_: stop.set())
    if as_json:
        screen.emit({"namespace": target.namespace, "sends_messages": sends, "pid": os.getpid()})
    else:
        limit = "" if sends else " Without the app it sends no messages."
        screen.say(f"Keeping namespace {target.namespace}.{limit} Ctrl-C stops it.")
    # In a thread, since a handler that set the event while its own thread held it would deadlock.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(tools.keep, target.directory, stop).result()
