"""The guard's standard input and output, in the form that the SDK's `stdio_server` takes."""

import asyncio
import json
import logging
import os
import threading
from collections.abc import AsyncIterator
from contextlib import suppress

from mcp import types

from sagas.guard.lines import OVERSIZED, LineSplitter, Oversized

log = logging.getLogger("sagas.guard")

CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"


class ClientPipes:
    def __init__(self) -> None:
        # From here on a stray print goes to standard error, and can't break the protocol.
        self._out = os.dup(1)
        os.dup2(2, 1)
        self._loop = asyncio.get_running_loop()
        self._lines = asyncio.Queue[bytes | Oversized | None]()
        self._first: asyncio.Future[bytes | Oversized | None] = self._loop.create_future()
        self._writing = asyncio.Lock()
        threading.Thread(target=self._read, name="sagas-guard-input", daemon=True).start()

    async def capabilities(self, patience: float | None) -> types.ClientCapabilities:
        """What the client says it can do, in a first message that stays in line to be served."""
        await asyncio.wait([self._first], timeout=patience)
        first = self._first.result() if self._first.done() else None
        if isinstance(first, bytes):
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                params = json.loads(first)["params"]
                said = params.get("capabilities") or params["_meta"][CAPABILITIES]
                return types.ClientCapabilities.model_validate(said)
        return types.ClientCapabilities()

    async def __aiter__(self) -> AsyncIterator[str]:
        while (line := await self._lines.get()) is not None:
            if isinstance(line, bytes):
                yield line.decode(errors="replace")
                continue
            why = f"sagas guard: the message is {OVERSIZED}. The server was not called."
            log.warning("%s", why)
            error = {"code": types.INVALID_REQUEST, "message": why}
            await self.write(json.dumps({"jsonrpc": "2.0", "id": line.id, "error": error}) + "\n")

    async def write(self, text: str) -> None:
        """A little at a time, so that a client which does not read can't stall the guard."""
        rest = memoryview(text.encode())
        async with self._writing:
            with suppress(BrokenPipeError, ConnectionResetError):
                while rest:
                    await self._writable()
                    rest = rest[os.write(self._out, rest[:4096]) :]

    async def flush(self) -> None:
        """Nothing is ever buffered."""

    async def _writable(self) -> None:
        ready = asyncio.Event()
        try:
            self._loop.add_writer(self._out, ready.set)
        except OSError:
            # A file can't be polled, and is always ready.
            return
        try:
            await ready.wait()
        finally:
            self._loop.remove_writer(self._out)

    def _read(self) -> None:
        splitter = LineSplitter()
        # The loop may have closed while this thread waited.
        with suppress(RuntimeError):
            with suppress(OSError):
                while chunk := os.read(0, 1 << 16):
                    for line in splitter.feed(chunk):
                        self._loop.call_soon_threadsafe(self._put, line)
            self._loop.call_soon_threadsafe(self._put, None)

    def _put(self, line: bytes | Oversized | None) -> None:
        if not self._first.done():
            self._first.set_result(line)
        self._lines.put_nowait(line)
