"""A run whose caller adds one step at a time."""

import asyncio
from collections.abc import Coroutine, Generator
from typing import Any, Literal, ParamSpec, Self, TypedDict, TypeVar, Unpack, overload

from sagas.api import waiting
from sagas.api.backend import Backend, require_label
from sagas.api.conversation import Conversation
from sagas.api.decisions import Undoing
from sagas.api.run import Run
from sagas.api.waiting import follow, follow_async
from sagas.authoring.step import Step
from sagas.core.context import Duration
from sagas.core.errors import InvalidInput
from sagas.core.plan import SessionTerms
from sagas.reports.models import Report

P = ParamSpec("P")
R = TypeVar("R")

_DEFAULT_IDLE_SECONDS = 86_400


class SessionOptions(TypedDict, total=False):
    idle: Duration | None
    on_idle: Literal["unwind", "close"]
    timeout: Duration | None


def converse(backend: Backend, key: str, options: SessionOptions) -> Conversation:
    for name in options.keys() - SessionOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {name!r}")
    idle, on_idle = options.get("idle", _DEFAULT_IDLE_SECONDS), options.get("on_idle", "unwind")
    if on_idle not in ("unwind", "close"):
        raise InvalidInput(f'on_idle takes "unwind" or "close", not {on_idle!r:.80}.')
    limit = None if idle is None else round(waiting.seconds(idle, "idle", allow_zero=False) * 1000)
    terms, timeout = SessionTerms(idle=limit, on_idle=on_idle), options.get("timeout")
    backend.before_start()
    return Conversation(backend, require_label(key, "key"), terms, waiting.seconds(timeout))


class Session:
    """A `with` block closes it, or unwinds it if the block raises anything but `Pending`."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    @property
    def run(self) -> Run[None]:
        return self._conversation.join()

    @property
    def aio(self) -> "AsyncSession":
        return AsyncSession(self._conversation)

    def __repr__(self) -> str:
        return f"<Session {self._conversation.key!r}>"

    @overload
    def do(self, step: Step[P, Coroutine[Any, Any, R]], /, *a: P.args, **k: P.kwargs) -> R: ...

    @overload
    def do(self, step: Step[P, R], /, *a: P.args, **k: P.kwargs) -> R: ...

    def do(self, step: Step[..., Any], /, *a: Any, **k: Any) -> Any:
        """Run a step on a worker, and return its output. Raises `StepFailed` or `Pending`."""
        return follow(self._conversation.host, self._conversation.do(step, a, k))

    def undo(self, **options: Unpack[Undoing]) -> Report[None]:
        """As `Run.undo`, but it waits until the undo is over or needs a person."""
        return follow(self._conversation.host, self._conversation.undo(**options))

    def close(self) -> Report[None]:
        """End the session, and keep what stands."""
        return self._conversation.close()

    def __enter__(self) -> Self:
        self._conversation.join()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        follow(self._conversation.host, self._conversation.leave(error))

    async def __aenter__(self) -> "AsyncSession":
        return await self.aio

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await self.aio.__aexit__(kind, error, trace)


class AsyncSession:
    """`session.aio`: the same calls, which do not block the event loop."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    @property
    def run(self) -> Run[None]:
        return self._conversation.join()

    @property
    def aio(self) -> Self:
        return self

    @overload
    async def do(
        self, step: Step[P, Coroutine[Any, Any, R]], /, *a: P.args, **k: P.kwargs
    ) -> R: ...

    @overload
    async def do(self, step: Step[P, R], /, *a: P.args, **k: P.kwargs) -> R: ...

    async def do(self, step: Step[..., Any], /, *a: Any, **k: Any) -> Any:
        return await follow_async(self._conversation.host, self._conversation.do(step, a, k))

    async def undo(self, **options: Unpack[Undoing]) -> Report[None]:
        return await follow_async(self._conversation.host, self._conversation.undo(**options))

    async def close(self) -> Report[None]:
        return await asyncio.to_thread(self._conversation.close)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._conversation.join)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await follow_async(self._conversation.host, self._conversation.leave(error))
