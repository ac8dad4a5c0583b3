"""The folders to which the client limits the server. The server gets no work until it has them.

From protocol 2026-07-28 a server asks for roots inside each call that needs them. An older one may
ask once, as it starts, and serve all that it can reach until the answer comes. It never says when
it has applied the answer, so the guard pings it, and gives it a moment.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import anyio
from mcp import Client, ClientSession, types
from mcp.client import ClientRequestContext
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from sagas.core.context import Unavailable
from sagas.guard.exchanges import is_modern
from sagas.guard.wording import quoted

_RootsAnswer = types.ListRootsResult | types.ErrorData

_SECONDS_TO_ASK = 0.5
_SECONDS_TO_ASK_AGAIN = 2.0
_SECONDS_TO_APPLY = 0.2


class _RootsRequest(NamedTuple):
    session: ClientSession
    version: int
    answer: asyncio.Future[_RootsAnswer]


class Roots:
    def __init__(self, ask_client: Callable[[], Awaitable[_RootsAnswer]], timeout: float) -> None:
        self._ask_client, self._timeout = ask_client, timeout
        self.offered = False
        self._version = 0
        """Rises whenever the client's roots may have changed."""
        self._known: types.ListRootsResult | None = None
        self._question: _RootsRequest | None = None
        """The server's newest."""
        self._delivered: tuple[Client, int] | None = None
        """The connection that may be given work, and the edition that it has."""
        self._asks_at_start = False

    async def answer(self, context: ClientRequestContext) -> _RootsAnswer:
        answer = asyncio.ensure_future(self._fetch())
        self._question = _RootsRequest(context.session, self._version, answer)
        return await asyncio.shield(answer)

    def changed(self) -> None:
        self._version, self._known = self._version + 1, None

    async def send_to(self, client: Client) -> bool:
        """False if the server reads its roots only as it starts, and so must be started again.

        Raises `Unavailable` if it can't be given them.
        """
        if not self.offered or is_modern(client.protocol_version):
            return True
        try:
            with anyio.fail_after(self._timeout):
                while self._delivered != (client, version := self._version):
                    if not await self._deliver(client, version):
                        return False
                    self._delivered = (client, version)
        except TimeoutError:
            late = f"the client's roots did not reach the server within {self._timeout:g} s"
            raise Unavailable(late) from None
        return True

    async def _fetch(self) -> _RootsAnswer:
        """An undo may need them after the client has left, or between its requests."""
        version, answer = self._version, await self._ask_client()
        if isinstance(answer, types.ErrorData):
            if self._known is None:
                # The server goes on without them, so the next piece of work must try again.
                self.changed()
            return self._known or answer
        if version == self._version:
            self._known = answer
        return answer

    async def _deliver(self, client: Client, version: int) -> bool:
        earlier = self._question
        if earlier and earlier.session is not client.session:
            earlier = None
        fresh = self._delivered is None or self._delivered[0] is not client
        self._asks_at_start |= fresh and earlier is not None
        if not self._asked(client, version) and (earlier or not fresh):
            await client.send_roots_list_changed()
        await _ping(client)
        patience = _SECONDS_TO_ASK
        if self._asks_at_start:
            patience = _SECONDS_TO_ASK_AGAIN if earlier else float("inf")
        with anyio.move_on_after(patience):
            while not self._asked(client, version):
                await anyio.sleep(0.01)
        if not (question := self._asked(client, version)):
            # Any other server has no use for roots, or asks for them when it needs them.
            return not self._asks_at_start
        self._asks_at_start |= fresh
        answer = await asyncio.shield(question.answer)
        if isinstance(answer, types.ErrorData):
            raise Unavailable(f"the client did not give its roots: {quoted(answer.message)}")
        await anyio.sleep(_SECONDS_TO_APPLY)
        await _ping(client)
        return True

    def _asked(self, client: Client, version: int) -> _RootsRequest | None:
        question = self._question
        ours = question and question.session is client.session and question.version >= version
        return question if ours else None


async def _ping(client: Client) -> None:
    """Any reply shows that the server has read all that was sent before."""
    try:
        await client.session.send_ping()
    except ConnectionClosedError:
        raise Unavailable("the server went away before it had the client's roots") from None
    except MCPError:
        return
