"""Naming the step that blocks the event loop, and so holds up every other async step."""

import asyncio
import logging
import sys
import threading
import time
import traceback

from sagas.engine import background_work

log = logging.getLogger("sagas")

_BLOCKED_SECONDS = 1.0
_FRAMES = 6


class LoopWatch:
    """Another thread calls `look` several times a second."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._thread = loop, 0
        self._answered, self._since = True, 0.0
        self._task: asyncio.Task[object] | None = None

    def look(self) -> None:
        now = time.monotonic()
        if self._answered:
            self._answered, self._since, self._task = False, now, None
            self._loop.call_soon_threadsafe(self._answer)
        elif (task := asyncio.current_task(self._loop)) is not self._task:
            # A loop that goes from one task to another is only busy.
            self._since, self._task = now, task
        elif now - self._since >= _BLOCKED_SECONDS:
            self._since = float("inf")
            self._complain(task)

    def _answer(self) -> None:
        self._thread, self._answered = threading.get_ident(), True

    def _complain(self, task: "asyncio.Task[object] | None") -> None:
        frame = sys._current_frames().get(self._thread)
        # Only the lines of code are shown, which hold none of a run's values.
        where = "".join(traceback.format_stack(frame, _FRAMES)).rstrip() if frame else ""
        subject = task.subject if isinstance(task, background_work.Task) else None
        who = "Something outside a step's function"
        if subject and (slot := subject[1]):
            who = f"Step {slot.step} of run {subject[0]}"
        log.warning(
            "%s has blocked the event loop for %g s, which holds up every async step here. "
            "Await the call, or make the step a plain function.\n%s",
            *(who, _BLOCKED_SECONDS, where),
        )
