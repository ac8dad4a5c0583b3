"""Makes `current_task` and its request visible to the async code of a step.

Celery keeps both per thread, but all async steps share one thread, and may start others.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from sagas.transport import compat

_shared_tops: ContextVar[dict[int, Any] | None] = ContextVar("sagas_task", default=None)
"""The top of each of Celery's stacks in the task's own thread, by the id of the stack."""


@cache
def _context_aware(plain: type) -> type:
    """Subclass a stack so that, when a thread has pushed nothing, it reads `_shared_tops`."""

    def top(self: Any) -> Any:
        own = vars(plain)["top"].fget(self)
        return (_shared_tops.get() or {}).get(id(self)) if own is None else own

    def stack(self: Any) -> list[Any]:
        shared = (_shared_tops.get() or {}).get(id(self))
        own: list[Any] = vars(plain)["stack"].fget(self)
        return own if shared is None or shared in own else [shared, *own]

    # This is where Celery finds the parent of a task that the step sends.
    listed = {"stack": property(stack)} if "stack" in vars(plain) else {}
    return type(
        plain.__name__, (plain,), {"top": property(top), "is_context_aware": True, **listed}
    )


@contextmanager
def share_with_async_code(task: Any) -> Iterator[None]:
    stacks: list[Any] = [compat.task_stack(), task.request_stack]
    for stack in stacks:
        if not hasattr(stack, "is_context_aware"):
            stack.__class__ = _context_aware(stack.__class__)
    tops = {id(stack): stack.top for stack in stacks}
    token = _shared_tops.set(tops)
    try:
        yield
    finally:
        _shared_tops.reset(token)
        # A background task keeps its context after the step is over.
        tops.clear()
