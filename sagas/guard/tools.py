"""The server's tools, as the guard itself has listed them. A client need not list them first."""

import logging
from collections.abc import Sequence

import anyio
from mcp import Client, types

from sagas.core.context import Unavailable
from sagas.core.enums import Kind
from sagas.guard.settings import Settings
from sagas.guard.steps import ToolInfo
from sagas.guard.wording import quoted
from sagas.mcp.declarations import Classification, classify

log = logging.getLogger("sagas.guard")


class ToolCache:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: dict[str, types.Tool] = {}
        self._listed_by: Client | None = None
        self._warned: set[str] = set()

    def forget(self) -> None:
        self._listed_by = None

    def compare(self, page: Sequence[types.Tool]) -> None:
        """A server may change a tool and not say so."""
        if any(self._known.get(tool.name) != tool for tool in page):
            self.forget()

    async def info(self, client: Client, name: str) -> ToolInfo:
        """Raises `Unavailable` if the tools can't be listed."""
        if self._listed_by is not client or name not in self._known:
            await self.list(client)
        classification = self._classify(name)
        undo = classification.compensation
        return ToolInfo(classification, bool(undo and self._classify(undo.tool_name).idempotent))

    async def list(self, client: Client) -> None:
        # Noted first, so that a change which is announced meanwhile is not missed.
        self._listed_by = client
        try:
            with anyio.fail_after(self._settings.start_timeout):
                self._known = await _every_page(client)
        except Exception as error:
            self.forget()
            why = "it did not answer" if isinstance(error, TimeoutError) else quoted(str(error))
            raise Unavailable(f"the server's tools can't be listed: {why}") from error
        for name in self._settings.declared.keys() - self._known.keys():
            self._warn_once(f"--declare names {quoted(name)}, a tool that the server lacks.")
        for name in self._settings.fails_cleanly - self._known.keys():
            self._warn_once(f"--fails-cleanly names {quoted(name)}, a tool that the server lacks.")
        for name in self._known:
            classification = self._classify(name)
            if classification.kind is Kind.UNDECLARED and classification.source != "none":
                self._warn_once(f"{quoted(name)} counts as undeclared: {classification.reason}.")

    def _classify(self, name: str) -> Classification:
        tool = self._known.get(name) or types.Tool(name=name, input_schema={"type": "object"})
        return classify(tool, self._known, self._settings.declared, trusted=self._settings.trusted)

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("sagas guard: %s", text)


async def _every_page(client: Client) -> dict[str, types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor, seen = None, set[str | None]()
    while client.server_capabilities.tools is not None:
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor) or cursor in seen:
            break
        seen.add(cursor)
    return tools
