"""The client's requests while they are being served, and the questions put to it meanwhile.

Up to protocol 2025-11-25 a question is a request to the client. From 2026-07-28 it is a result,
and the client sends its request again with the answer. Either way the work goes on in one task.
"""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, cast

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel

Context = ServerRequestContext[Any, Any]

Work = Callable[["PendingRequest"], Awaitable[dict[str, Any]]]

served: ContextVar["PendingRequest | None"] = ContextVar("served", default=None)
"""The request for which the server is being called."""

_KEPT_SECONDS = 3600
_QUESTION = "question"
_PER_CONNECTION = "io.modelcontextprotocol/"


def is_modern(version: str) -> bool:
    return version in MODERN_PROTOCOL_VERSIONS


class PendingRequest:
    """One request, and the task that is serving it."""

    def __init__(self, ctx: Context, work: Work) -> None:
        self.ctx, self.identity = ctx, _identity(ctx)
        self.on_drop: Callable[[], None] | None = None
        """Called if the client stops waiting, in place of cancelling the work."""
        self.at_server = False
        """The server is at work on it, so the server's questions may be about it."""
        self.questions = asyncio.Queue[tuple[types.InputRequest, asyncio.Future[Any]]]()
        self.task = asyncio.ensure_future(work(self))

    @property
    def forwarded_meta(self) -> types.RequestParamsMeta | None:
        """Its `_meta`, without what describes the client's own connection."""
        meta = {
            name: value
            for name, value in (self.ctx.meta or {}).items()
            if name != "progress_token" and not name.startswith(_PER_CONNECTION)
        }
        return cast(types.RequestParamsMeta, meta) or None

    async def ask(self, question: types.InputRequest, answer: type[BaseModel]) -> Any:
        """Put a question to the client, and wait for its answer."""
        if not is_modern(self.ctx.protocol_version):
            return await self.ctx.session.send_request(question, answer)
        reply: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.questions.put_nowait((question, reply))
        given = await reply
        if not isinstance(given, answer):
            raise MCPError(types.INVALID_PARAMS, "The client did not answer the question.")
        return given

    async def next_question(self) -> tuple[types.InputRequest, asyncio.Future[Any]]:
        """Wait for a question whose answer is still wanted."""
        while (entry := await self.questions.get())[1].done():
            pass
        return entry

    def drop(self) -> None:
        (self.on_drop or self.task.cancel)()


class PendingRequests:
    def __init__(self) -> None:
        self.active: list[PendingRequest] = []
        self._asked: dict[str, tuple[PendingRequest, asyncio.Future[Any]]] = {}

    async def serve(self, ctx: Context, params: Any, work: Work) -> dict[str, Any] | BaseModel:
        """Begin or resume a request. Return its result, or its next question for the client."""
        state = getattr(params, "request_state", None)
        request = self._begin(ctx, work) if state is None else self._resume(ctx, state, params)
        asking = asyncio.ensure_future(request.next_question())
        try:
            await asyncio.wait((request.task, asking), return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            request.drop()
            raise
        finally:
            asking.cancel()
        # A question goes first, since the server may have asked it for another request.
        if not asking.done():
            return request.task.result()
        question, reply = asking.result()
        state = secrets.token_urlsafe(18)
        self._asked[state] = (request, reply)
        # A client may never come back. One that does is owed the outcome, however late.
        request.task.add_done_callback(
            lambda task: task.get_loop().call_later(_KEPT_SECONDS, self._asked.pop, state, None)
        )
        return types.InputRequiredResult(input_requests={_QUESTION: question}, request_state=state)

    def _begin(self, ctx: Context, work: Work) -> PendingRequest:
        request = PendingRequest(ctx, work)
        self.active.append(request)

        def over(task: asyncio.Future[Any]) -> None:
            self.active.remove(request)
            if not task.cancelled():
                # Read, so that asyncio does not log one that no client waits for.
                task.exception()

        request.task.add_done_callback(over)
        return request

    def _resume(self, ctx: Context, state: str, params: Any) -> PendingRequest:
        """Hand the client's answer to the request that asked for it.

        The client sends `state`, so it is accepted only once, and only with the same arguments.
        """
        if state not in self._asked or self._asked[state][0].identity != _identity(ctx):
            raise MCPError(
                types.INVALID_PARAMS,
                "sagas guard: this answer belongs to no open question about these arguments, so "
                "the server was not called with it.",
            )
        request, reply = self._asked.pop(state)
        request.ctx = ctx
        if not reply.done():
            reply.set_result((params.input_responses or {}).get(_QUESTION))
        return request


def _identity(ctx: Context) -> str:
    """Return what a request asks for, as JSON text: in Python, `True` would equal 1."""
    params = ctx.params or {}
    asked = [ctx.method, *map(params.get, ("name", "uri", "arguments"))]
    return json.dumps(asked, sort_keys=True)
