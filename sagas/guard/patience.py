"""How long to wait for a server's reply. A server that shows that it is at work gets longer."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Questions:
    """The server's open questions to the client. An older server does not say which call asks."""

    def __init__(self) -> None:
        self._open, self._answered_at = 0, -math.inf

    @contextmanager
    def asking(self) -> Iterator[None]:
        self._open += 1
        try:
            yield
        finally:
            self._open, self._answered_at = self._open - 1, time.monotonic()

    @property
    def waited_until(self) -> float:
        return time.monotonic() if self._open else self._answered_at


class Patience:
    """Runs out after `silence` seconds with no progress and no open question, or `most` in all."""

    def __init__(self, silence: float, most: float, questions: Questions) -> None:
        self.silence, self._most, self._questions = min(silence, most), most, questions
        self._began = self._heard_at = time.monotonic()

    def note_progress(self) -> None:
        self._heard_at = time.monotonic()

    async def wait(self, task: asyncio.Future[Any]) -> bool:
        """Returns whether the task is done. It is not cancelled."""
        while not task.done() and (left := self._ends_at() - time.monotonic()) > 0:
            await asyncio.wait([task], timeout=left)
        return task.done()

    def _ends_at(self) -> float:
        silent_since = max(self._heard_at, self._questions.waited_until)
        return min(silent_since + self.silence, self._began + self._most)

    @property
    def complaint(self) -> str:
        if time.monotonic() >= self._began + self._most:
            return f"the server did not reply within {self._most:g} s"
        return f"the server did not reply within {self.silence:g} s, or report progress"
