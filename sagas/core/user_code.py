"""Where the user's validators, and the functions that name locks and limits, are called.

They may block, as on a query. So an `.aio` call, which works on its caller's loop, sends them away.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

RUNNER: ContextVar[Callable[[Callable[[], Any]], Any] | None] = ContextVar("runner", default=None)


def run_user_code(function: Callable[[], T]) -> T:
    runner = RUNNER.get()
    result: T = runner(function) if runner else function()
    return result
