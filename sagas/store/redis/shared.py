"""The local server that a user's guards share. It outlives whichever process starts it."""

import fcntl
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import redis

from sagas.store.redis.connection import connect
from sagas.store.redis.local import LOOPBACK, LocalRedis, ServerError, free_port

_WAIT_SECONDS = 60


def data_folder() -> Path:
    base = Path(os.environ.get("XDG_DATA_HOME", ""))
    if not base.is_absolute():
        usual = "Library/Application Support" if sys.platform == "darwin" else ".local/share"
        base = Path.home() / usual
    return base / "celery-sagas"


class _Private(LocalRedis):
    def _command(self) -> list[str]:
        # The password is in a file, since any user can read a command line.
        program, *options = super()._command()
        return [program, str(self.directory / "redis.conf"), *options]


class SharedStore:
    """It has a password: whoever can write to it can approve a call."""

    def __init__(self) -> None:
        self.folder = data_folder()
        self._address = self.folder / "url"

    @property
    def exists(self) -> bool:
        return self._address.exists()

    def start(self) -> str:
        """The URL, once the server answers."""
        with self._turn():
            if not self._is_running():
                self._launch()
            url = self._address.read_text().strip()
            self._wait(lambda: _answers(url), "does not answer")
            return url

    def stop(self) -> bool:
        """Returns whether it was running."""
        if not self.exists:
            return False
        with self._turn():
            if not self._is_running():
                return False
            with suppress(redis.RedisError), connect(self._address.read_text().strip()) as client:
                client.shutdown()
            self._wait(lambda: not self._is_running(), "did not stop")
            return True

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """A client starts all its guards at once, and only one of them may start the server."""
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (self.folder / "start.lock").open("ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise ServerError(f"Can't keep a store in {self.folder}: {error}.") from None

    def _is_running(self) -> bool:
        """The server holds a lock on its log. A pid or a port could be someone else's by now."""
        with (self.folder / "redis.log").open("ab") as log:
            try:
                fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _launch(self) -> None:
        # Guards that are still running know the old port and password.
        before = urlsplit(self._address.read_text().strip() if self.exists else "")
        password = before.password or secrets.token_hex(24)
        try:
            port = free_port(before.port or 0)
        except (ServerError, ValueError):
            port = free_port()
        self._write("redis.conf", f"requirepass {password}\npidfile redis.pid\n")
        self._write("url", f"redis://:{password}@{LOOPBACK}:{port}/0\n")
        _Private(self.folder, port).start()

    def _write(self, name: str, text: str) -> None:
        draft = self.folder / f"{name}.new"
        draft.touch(mode=0o600)
        draft.write_text(text)
        draft.replace(self.folder / name)

    def _wait(self, done: Callable[[], bool], otherwise: str) -> None:
        give_up = time.monotonic() + _WAIT_SECONDS
        while not done():
            if time.monotonic() > give_up:
                raise ServerError(f"The server in {self.folder} {otherwise}. See its redis.log.")
            time.sleep(0.02)


def _answers(url: str) -> bool:
    with suppress(redis.RedisError), connect(url) as client:
        return bool(client.ping())
    return False
