"""One page of a long list."""

from collections.abc import Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
PAGE_SIZE = 50


class Pager(Generic[T]):
    """A number past either end gives that end, since the list may have changed meanwhile."""

    def __init__(self, every: Sequence[T], number: int) -> None:
        self.total = len(every)
        self.count = max(1, -(-self.total // PAGE_SIZE))
        self.number = min(max(number, 1), self.count)
        start = (self.number - 1) * PAGE_SIZE
        self.items = every[start : start + PAGE_SIZE]
        self.first, self.last = start + 1, start + len(self.items)
