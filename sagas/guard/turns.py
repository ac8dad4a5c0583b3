"""Lets one effect or undo at a time reach the server, in the order that they came.

If two ran at once, nobody could tell which came first, or which to undo first.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class Turns:
    def __init__(self) -> None:
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    def join(self, who: object) -> None:
        """Take a place in the queue, unless `who` has one. It never blocks."""
        with self._changed:
            if who not in self._queue:
                self._queue.append(who)

    def take(self, who: object) -> None:
        """Wait until it is this one's turn."""
        with self._changed:
            self.join(who)
            self._changed.wait_for(lambda: self.has_turn(who))

    def has_turn(self, who: object) -> bool:
        with self._changed:
            return bool(self._queue) and self._queue[0] is who

    def leave(self, who: object) -> None:
        with self._changed:
            if who in self._queue:
                self._queue.remove(who)
                self._changed.notify_all()

    @contextmanager
    def if_free(self) -> Iterator[bool]:
        """Hold the turn during the block, if nobody else wants it. Yields whether it is held."""
        who = object()
        with self._changed:
            if free := not self._queue:
                self._queue.append(who)
        try:
            yield free
        finally:
            self.leave(who)
