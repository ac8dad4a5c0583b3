"""An operator's desk: the command line, with the store and the provider's ledger in view."""

import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from click.testing import CliRunner, Result
from redis import Redis

from sagas import Client, Report, Run
from sagas.cli.main import main

HERE = Path(__file__).parent
SAGAS = str(Path(sys.executable).with_name("sagas"))
PATIENCE = 30
IN_DOUBT = {"capture": "cut", "look-up": "down"}


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def sagas(*words: str, status: int = 0, stdin: str | bytes | None = None) -> Result:
    result = CliRunner().invoke(main, words, input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def data(*words: str, status: int = 0, stdin: str | bytes | None = None) -> Any:
    return json.loads(sagas(*words, "--json", status=status, stdin=stdin).stdout)


def error(*words: str, status: int, stdin: str | bytes | None = None) -> str:
    """The class and the message of the error that the command ends with."""
    found = data(*words, status=status, stdin=stdin)["error"]
    return f"{found['class']}: {found['message']}"


@contextmanager
def process(*command: str, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, **options) as child:
        try:
            yield child
        finally:
            child.kill()


class Desk:
    def __init__(self, url: str) -> None:
        self.url, self.client = url, Client(url)
        self.redis: Any = Redis.from_url(url, decode_responses=True)

    def fault(self, key: str, faults: dict[str, str]) -> None:
        self.redis.delete(f"faults:{key}")
        if faults:
            self.redis.hset(f"faults:{key}", mapping=faults)

    def order(
        self, total: int = 20, faults: dict[str, str] | None = None, key: str = "", note: str = ""
    ) -> str:
        """Start an order, wait until it settles, and return its key."""
        key = key or f"order-{uuid.uuid4().hex[:6]}"
        self.fault(key, faults or {})
        given = json.dumps({"ref": key, "total": total, "note": note})
        sagas("start", "order", "--input", "-", "--key", key, stdin=given)
        self.settled(key)
        return key

    def run(self, key: str) -> Run[Any]:
        found = self.client.find(key=key)
        assert found
        return found

    def settled(self, key: str) -> Report[Any]:
        return self.run(key).wait(PATIENCE)

    def request(self, key: str) -> str:
        return self.run(key).report().approvals[0].id

    def ledger(self, key: str) -> list[list[Any]]:
        return [json.loads(entry) for entry in self.redis.lrange(f"ledger:{key}", 0, -1)]

    def actions(self, key: str) -> list[str]:
        return [action for action, _ in self.ledger(key)]


class Terminal:
    """The real command on a pseudo-terminal."""

    def __init__(self, screen: int, child: "subprocess.Popen[bytes]") -> None:
        self._screen, self._child, self._seen = screen, child, b""

    def read(self, until_text: str | None = None) -> str:
        while until_text is None or until_text.encode() not in self._seen:
            assert select.select([self._screen], [], [], PATIENCE)[0], self._seen
            chunk = b""
            with suppress(OSError):
                chunk = os.read(self._screen, 65536)
            if not chunk:
                assert until_text is None, self._seen
                break
            self._seen += chunk
        return self._seen.decode()

    def answer(self, text: str) -> int:
        os.write(self._screen, text.encode())
        self.read()
        return self._child.wait(PATIENCE)


@contextmanager
def terminal(*words: str, columns: int = 80) -> Iterator[Terminal]:
    screen, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    unset = ("COLUMNS", "LINES", "NO_COLOR")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    try:
        with process(SAGAS, *words, env=env | {"TERM": "xterm"}, **streams) as child:
            os.close(device)
            yield Terminal(screen, child)
    finally:
        os.close(screen)
