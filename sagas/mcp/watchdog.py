"""Runs an MCP server, and kills it and its children when its worker disconnects or dies.

A killed worker can clean nothing up, and not every server ends when its input does. So this is a
process of its own. It is run as a script, and imports only the standard library.
"""

import os
import select
import signal
import subprocess
import sys
import threading
import time

_GRACE_SECONDS = 1.5
_POLL_MS = 500


def _watch(worker: int, server: "subprocess.Popen[bytes]") -> None:
    hangup = select.poll()
    hangup.register(0, select.POLLHUP)
    # A fork of the worker holds the pipe open too, so the pipe alone would not tell.
    while not hangup.poll(_POLL_MS) and os.getppid() == worker:
        pass
    time.sleep(_GRACE_SECONDS)
    server.kill()


def main(worker: int, command: list[str]) -> None:
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"{command[0]} can't be started: {error.strerror}")
    threading.Thread(target=_watch, args=(worker, server), daemon=True).start()
    server.wait()
    if os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
