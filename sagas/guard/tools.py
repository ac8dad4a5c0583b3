"""The server's tools. The guard lists them itself, since a client need not."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import anyio
from mcp import Client, types
from pydantic import ValidationError

from sagas.core.context import Unavailable
from sagas.core.enums import Kind
from sagas.guard import verbatim
from sagas.guard.python_steps import PythonSteps
from sagas.guard.settings import GuardSettings, plain_name
from sagas.guard.steps import Json, PythonStep, ToolInfo
from sagas.guard.upstream import Upstream
from sagas.guard.wording import quoted
from sagas.mcp.declarations import Classification, classify

log = logging.getLogger("sagas.guard")

_ANY_OBJECT = {"type": "object"}


class ToolCache:
    def __init__(self, settings: GuardSettings, own: Collection[str], upstream: Upstream) -> None:
        self._settings, self._own, self._upstream = settings, own, upstream
        self._python, self._loop = PythonSteps(settings, upstream), asyncio.get_running_loop()
        self._known: dict[str, types.Tool] = {}
        self._listed_by: Client | None = None
        self._changes = 0
        self._warned: set[str] = set()

    def forget(self) -> None:
        self._listed_by, self._changes = None, self._changes + 1

    async def callable(self, client: Client, page: Json) -> list[Json]:
        """Return the tools on a page of the server's listing that the guard would let through."""
        listed = _tools_on(page)
        # A server need not announce its changes.
        if any(self._known.get(tool.name) != tool for _, tool in listed):
            self.forget()
        if self._listed_by is not client:
            await self.refresh(client)
        return [raw for raw, tool in listed if self._can_be_called(tool)]

    def _can_be_called(self, tool: types.Tool) -> bool:
        if tool.name in self._own or (tool.execution and tool.execution.task_support == "required"):
            return False
        kind = self._classify(tool.name).kind
        return self._settings.rules.verdict(tool.name, kind).action != "deny"

    def restricts_reads(self) -> bool:
        """Whether a pattern keeps the client from calling some readonly tool freely."""
        rules = self._settings.rules
        held = (
            name for name in self._known if rules.verdict(name, Kind.READONLY).action != "allow"
        )
        return any(self._classify(name).kind is Kind.READONLY for name in held)

    async def info(self, client: Client, name: str, arguments: Json | None) -> ToolInfo:
        """Classify a call. Raises `Unavailable` if the tools can't be listed or declared."""
        if self._listed_by is not client or name not in self._known:
            await self.refresh(client)
        self._require_declared()
        # A dry run quotes the data, so it must be no way round a rule on reads.
        if self._is_dry_run(name, arguments or {}) and not self.restricts_reads():
            return ToolInfo(Classification(Kind.READONLY, "declared", "it is a dry run"))
        classification = self._classify(name)
        undo = classification.compensation
        repeats = bool(undo and self._classify(undo.tool_name).idempotent)
        return ToolInfo(classification, repeats, self._python.by_name.get(plain_name(name)))

    def _is_dry_run(self, name: str, arguments: Json) -> bool:
        python = self._python.by_name.get(plain_name(name))
        return any(
            name in each.dry_runs and arguments.get(each.dry_runs[name]) is True
            for each in self._settings.python
            if python and each.name == python.source
        )

    def python_step(self, step: str) -> PythonStep | None:
        """Find a step's functions, from another thread. Raises `Unavailable` as `info` does."""

        async def find() -> PythonStep | None:
            if self._listed_by is not (client := await self._upstream.ready()):
                await self.refresh(client)
            self._require_declared()
            return self._python.by_name.get(step)

        return asyncio.run_coroutine_threadsafe(find(), self._loop).result()

    def _require_declared(self) -> None:
        # Going on would pass calls with no undo, where the user has asked for one.
        if self._python.mistake:
            raise Unavailable(self._python.mistake)

    async def refresh(self, client: Client) -> None:
        changes = self._changes
        try:
            with anyio.fail_after(self._settings.start_timeout):
                self._known = await _every_page(client)
        except Exception as error:
            self.forget()
            why = "it did not answer" if isinstance(error, TimeoutError) else quoted(str(error))
            raise Unavailable(f"the server's tools can't be listed: {why}") from error
        # A change that was announced meanwhile may be missing from it.
        if self._changes == changes:
            self._listed_by = client
        self._python.declare(self._known)
        if self._python.mistake:
            self._warn_once(f"every call is refused, because of {self._python.mistake}.")
            return
        for name in self._settings.declared.keys() - self._known.keys():
            self._warn_once(f"--declare names {quoted(name)}, a tool that the server lacks.")
        for name in self._settings.fails_cleanly - self._known.keys():
            self._warn_once(f"--fails-cleanly names {quoted(name)}, a tool that the server lacks.")
        for action, pattern in self._settings.rules.unused([*self._known, *self._own]):
            self._warn_once(f"--{action} {quoted(pattern)} matches none of the server's tools.")
        for name in self._known:
            classification = self._classify(name)
            if classification.kind is Kind.UNDECLARED and classification.source != "none":
                self._warn_once(f"{quoted(name)} counts as undeclared: {classification.reason}.")

    def _classify(self, name: str) -> Classification:
        tool = self._known.get(name) or types.Tool(name=name, input_schema=_ANY_OBJECT)
        found = classify(tool, self._known, self._settings.declared, trusted=self._settings.trusted)
        python = self._python.by_name.get(plain_name(name))
        if python and python.step._undoes_in_python:
            reason = f"{python.source} gives it an undo"
            return replace(found, kind=Kind.COMPENSABLE, reason=reason, compensation=None)
        return found

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("sagas guard: %s", text)


def _tools_on(page: Json) -> list[tuple[Json, types.Tool]]:
    """Read each tool that has a name. One that is malformed declares nothing."""
    found = []
    for raw in page["tools"] if isinstance(page.get("tools"), list) else ():
        if isinstance(raw, dict) and isinstance(raw.get("name"), str):
            tool = types.Tool(name=raw["name"], input_schema=_ANY_OBJECT)
            with suppress(ValidationError):
                tool = types.Tool.model_validate(raw, by_name=False)
            found.append((raw, tool))
    return found


async def _every_page(client: Client) -> dict[str, types.Tool]:
    """List every tool. Unlike an import, a guard serves on if names or cursors are repeated."""
    tools: dict[str, types.Tool] = {}
    cursor, seen = None, set[str | None]()
    while client.server_capabilities.tools is not None:
        page = await verbatim.fetch("tools/list", client.list_tools(cursor=cursor))
        tools |= {tool.name: tool for _, tool in _tools_on(page)}
        if not (cursor := page.get("nextCursor")) or cursor in seen:
            break
        seen.add(cursor)
    return tools
