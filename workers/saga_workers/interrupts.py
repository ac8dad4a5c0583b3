"""Ctrl-C for a command that has processes to clean up."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from sagas.store.redis.local import STOP_SIGNALS


def hold_signals() -> None:
    """Ignore stop signals from now on. Call it before cleaning up, inside `interruptible`."""
    for signum in STOP_SIGNALS:
        signal.signal(signum, signal.SIG_IGN)


def _interrupt(*_: object) -> None:
    # A second Ctrl-C must not cut the cleaning short.
    hold_signals()
    raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[None]:
    """The first signal to stop raises `KeyboardInterrupt`, and later ones are ignored."""
    before = {signum: signal.signal(signum, _interrupt) for signum in STOP_SIGNALS}
    try:
        yield
    finally:
        for signum, handler in before.items():
            signal.signal(signum, handler)
