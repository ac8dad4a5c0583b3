"""Showing `current_task` and its request to the async code of a step.

Celery keeps both for each thread, but all async steps share one, and may start others.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from sagas.transport import compat

_lent: ContextVar[dict[int, Any] | None] = ContextVar("sagas_task", default=None)
"""The top of each of Celery's stacks in the task's own thread, by the id of the stack."""


@cache
def _lending(plain: type) -> type:
    """A stack that, where the thread has put nothing on it, goes by the `contextvars` context."""

    def top(self: Any) -> Any:
        own = vars(plain)["top"].fget(self)
        return (_lent.get() or {}).get(id(self)) if own is None else own

    def stack(self: Any) -> list[Any]:
        lent = (_lent.get() or {}).get(id(self))
        own: list[Any] = vars(plain)["stack"].fget(self)
        return own if lent is None or lent in own else [lent, *own]

    # This is where Celery finds the parent of a task that the step sends.
    listed = {"stack": property(stack)} if "stack" in vars(plain) else {}
    return type(plain.__name__, (plain,), {"top": property(top), "is_lending": True, **listed})


@contextmanager
def lending(task: Any) -> Iterator[None]:
    stacks: list[Any] = [compat.task_stack(), task.request_stack]
    for stack in stacks:
        if not hasattr(stack, "is_lending"):
            stack.__class__ = _lending(stack.__class__)
    tops = {id(stack): stack.top for stack in stacks}
    token = _lent.set(tops)
    try:
        yield
    finally:
        _lent.reset(token)
        # A background task keeps its context after the step is over.
        tops.clear()
