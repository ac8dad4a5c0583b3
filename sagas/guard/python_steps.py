"""The functions that `--declare` and `--preset` give tools, and how those call the server."""

import asyncio
from collections.abc import Mapping
from typing import Any

from mcp.types import Tool

from sagas.core.context import Rejected
from sagas.core.errors import InvalidInput
from sagas.guard.settings import GuardSettings, plain_name
from sagas.guard.steps import ErrorReply, Json, PythonStep
from sagas.guard.upstream import Upstream
from sagas.mcp.options import Declared, ImportOptions
from sagas.mcp.outcomes import ToolFailed
from sagas.mcp.tool_steps import ToolSteps


class PythonSteps:
    def __init__(self, settings: GuardSettings, upstream: Upstream) -> None:
        self._settings, self._upstream, self._loop = settings, upstream, asyncio.get_running_loop()
        self._tools: Mapping[str, Tool] | None = None
        self.by_name: dict[str, PythonStep] = {}
        """By the name of each tool's step."""
        self.mistake: str | None = None
        """Why the declarations don't fit the server's tools, if they don't."""

    def declare(self, tools: Mapping[str, Tool]) -> None:
        """Run the declarations on the server's tools, unless those are as they were."""
        settings = self._settings
        if not settings.python or tools == self._tools:
            return
        declared = Declared(own_blocks=settings.declared, python=settings.python)
        options = ImportOptions(declared, settings.trusted, {"timeout": settings.call_timeout})
        try:
            made = ToolSteps(tools, options, self._call, settings.start_timeout)
        except InvalidInput as error:
            self.by_name, self.mistake = {}, str(error).rstrip(".")
        else:
            self.mistake, running = None, self._upstream.may_be_running
            self.by_name = {
                plain_name(tool): PythonStep(source, made.steps[tool], running)
                for tool, source in made.sources.items()
            }
        self._tools = tools

    async def _call(
        self, tool: str, arguments: Mapping[str, Any], seconds: float, *, reads: bool
    ) -> Json:
        """Runs on the loop of async steps, so a function that blocks can't stall the guard."""
        upstream = self._upstream
        sending = upstream.call(tool, dict(arguments), seconds, has_effect=not reads)
        reply = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(sending, self._loop))
        try:
            return upstream.checked(tool, await asyncio.shield(reply))
        except ErrorReply as error:
            raise (Rejected if error.certain or reads else ToolFailed)(str(error)) from None
        except asyncio.CancelledError:
            # The attempt must not be reported while nobody is watching its request.
            await asyncio.gather(reply, return_exceptions=True)
            raise
