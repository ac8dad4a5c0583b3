"""MCP over pipes, both to the guard's client and to a server that the guard starts.

Each message is one line. The SDK's own transports hold a line of any length in memory, and let a
call whose reply is unreadable wait for ever, so the guard has its own.
"""

import asyncio
import json
import logging
import os
import re
import signal
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, cast

import anyio
from anyio.abc import Process
from mcp import types
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from pydantic import BaseModel

from sagas.guard import surrogates
from sagas.guard.wording import quoted, visible
from sagas.mcp.connection import MAX_MESSAGE_BYTES

log = logging.getLogger("sagas.guard")

OVERSIZED = "over the limit of 16 MiB"

_EDGE = 512
_ID = rb'"id"\s*:\s*(-?[0-9]{1,20}|"[^"\\\x00-\x1f\x7f-\xff]*")'
_FLAT = rb'"\w+"\s*:\s*"[^"\\]*"'
# Only the outermost object's "id" counts, so no bracket may come between it and the line's end.
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%s\s*,\s*)*%s" % (_FLAT, _ID))
_ID_LAST = re.compile(rb"[,{]\s*%s(?:\s*,\s*%s)*\s*\}\s*$" % (_ID, _FLAT))

CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"

_GRACE_SECONDS = 0.7
_NOISE_SHOWN = 20
# What marks a result as the client's: of an elicitation, a sampling, or a list of roots.
_OUR_ANSWERS = {"action", "role", "roots"}


class Oversized(NamedTuple):
    """Stands for a line that was over the limit, and was dropped."""

    id: int | str | None


class LineSplitter:
    """Splits bytes into lines, keeping only the two ends of a line that is over the limit."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._head: bytes | None = None

    def feed(self, chunk: bytes) -> list[bytes | Oversized]:
        *ends, rest = chunk.split(b"\n")
        found: list[bytes | Oversized] = []
        for end in ends:
            self._add(end)
            line, head = bytes(self._line), self._head
            self._line, self._head = bytearray(), None
            if head is not None:
                found.append(Oversized(id_of(head, line)))
            elif line.strip():
                found.append(line)
        self._add(rest)
        return found

    def _add(self, part: bytes) -> None:
        self._line += part
        if self._head is None and len(self._line) > MAX_MESSAGE_BYTES:
            self._head = bytes(self._line[:_EDGE])
        if self._head is not None:
            del self._line[:-_EDGE]


def id_of(head: bytes, tail: bytes) -> int | str | None:
    """Find the id of a message that can't be parsed, if it is near the start or the end."""
    found = _ID_FIRST.match(head[:_EDGE]) or _ID_LAST.search(tail[-_EDGE:])
    if found is None:
        return None
    return str(json.loads(found[1])) if found[1].startswith(b'"') else int(found[1])


class ClientPipes:
    """The guard's standard input and output, in the form that the SDK's `stdio_server` takes."""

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
        """Peek at the capabilities in the client's first message, which is still served later."""
        await asyncio.wait([self._first], timeout=patience)
        first = self._first.result() if self._first.done() else None
        if isinstance(first, bytes):
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                params = json.loads(first)["params"]
                said = params.get("capabilities") or params["_meta"][CAPABILITIES]
                return types.ClientCapabilities.model_validate(said)
        return types.ClientCapabilities()

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        """Yield the streams that the SDK's server takes."""
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        pipes = cast(Any, self)

        async def write(unused: Any) -> None:
            async with to_send, unused:
                async for each in to_send:
                    await self.write(_line(each.message))

        async with (
            stdio_server(pipes, pipes) as (incoming, unused),
            anyio.create_task_group() as group,
            outgoing,
        ):
            group.start_soon(write, unused)
            yield incoming, outgoing

    async def __aiter__(self) -> AsyncIterator[str]:
        while (line := await self._lines.get()) is not None:
            if isinstance(line, bytes):
                yield surrogates.hide(line).decode(errors="replace")
                continue
            why = f"sagas guard: the message is {OVERSIZED}. The server was not called."
            log.warning("%s", why)
            error = {"code": types.INVALID_REQUEST, "message": why}
            await self.write(json.dumps({"jsonrpc": "2.0", "id": line.id, "error": error}) + "\n")

    async def write(self, text: str) -> None:
        """Write a little at a time, so that a client which does not read can't stall the guard."""
        rest = memoryview(surrogates.restore(text.encode()))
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


@asynccontextmanager
async def server_process(
    command: Sequence[str], on_end: Callable[[str], None]
) -> AsyncIterator[Any]:
    """Start a server, and yield the streams that the SDK's client takes.

    `on_end` is told why the server ended, before the calls that wait for it fail. Unlike a
    worker's server it has no watchdog, which would kill it mid-call if the guard died.
    """
    env = {name: value for name, value in os.environ.items() if not name.startswith("SAGAS_")}
    listening, speaking = os.pipe()
    echo = threading.Thread(target=_log_stderr, args=(listening,), daemon=True)
    echo.start()
    try:
        # In a session of its own: a signal to the guard must not kill it in the middle of a call.
        process = await anyio.open_process(
            command, env=env, stderr=speaking, start_new_session=True
        )
    finally:
        os.close(speaking)
    heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        assert process.stdout
        splitter, noise = LineSplitter(), 0
        with heard, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for chunk in process.stdout:
                for line in splitter.feed(chunk):
                    if message := _parse(line):
                        await heard.send(SessionMessage(message))
                    elif (noise := noise + 1) <= _NOISE_SHOWN:
                        _log_noise(line, last=noise == _NOISE_SHOWN)
            await _exits_within(process, 0.2)
            status = process.returncode
            on_end("it closed its output" if status is None else f"it exited with status {status}")

    async def write() -> None:
        assert process.stdin
        async for each in to_send:
            line = surrogates.restore(_line(each.message).encode())
            with suppress(OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
                await process.stdin.send(line)

    try:
        async with anyio.create_task_group() as group:
            group.start_soon(read)
            group.start_soon(write)
            yield incoming, outgoing
            group.cancel_scope.cancel()
    finally:
        with anyio.CancelScope(shield=True), heard, incoming, outgoing, to_send:
            await _stop(process)
            await anyio.to_thread.run_sync(echo.join, _GRACE_SECONDS)


def _log_stderr(descriptor: int) -> None:
    """Log the server's standard error with a prefix, so that it can't pass for our prompts."""
    with open(descriptor, errors="replace") as stream:
        while line := stream.readline(8192):
            log.info("server: %s", visible(line.rstrip("\n").expandtabs()))


def _parse(line: bytes | Oversized) -> types.JSONRPCMessage | None:
    """Parse a line from the server. An unreadable reply becomes an error, and noise `None`."""
    if isinstance(line, Oversized):
        return _unreadable(line.id, f"its reply is {OVERSIZED}")
    with suppress(ValueError):
        return _message(line)
    if not line.lstrip().startswith(b"{"):
        # A print with no line break runs into the reply after it. But a server may also log
        # what it was sent, so a request, an error or one of our own answers is only noise.
        with suppress(ValueError):
            reply = _message(line[line.index(b"{") :])
            if (
                isinstance(reply, types.JSONRPCResponse)
                and reply.result
                and not reply.result.keys() & _OUR_ANSWERS
            ):
                return reply
        return None
    is_reply = b'"jsonrpc"' in line and b'"method"' not in line
    return _unreadable(id_of(line, line), "its reply is not valid JSON-RPC") if is_reply else None


def _message(line: bytes) -> types.JSONRPCMessage:
    # Not pydantic's parser, which gives up sooner on nested values.
    try:
        value = json.loads(surrogates.hide(line).decode(errors="replace"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return types.jsonrpc_message_adapter.validate_python(value, by_name=False)


def _line(message: types.JSONRPCMessage) -> str:
    try:
        return message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
    except ValueError:
        # It is nested too deeply for pydantic.
        return json.dumps(message, default=_fields, ensure_ascii=False) + "\n"


def _fields(model: BaseModel) -> dict[str, Any]:
    return {name: getattr(model, name) for name in model.model_fields_set}


def _unreadable(request: int | str | None, why: str) -> types.JSONRPCError | None:
    error = types.ErrorData(code=types.PARSE_ERROR, message=why)
    return None if request is None else types.JSONRPCError(jsonrpc="2.0", id=request, error=error)


def _log_noise(line: bytes | Oversized, *, last: bool) -> None:
    what = OVERSIZED
    if isinstance(line, bytes):
        what = "not MCP: " + quoted(line[:1000].decode(errors="replace"), 200)
    more = " No more will be shown." if last else ""
    log.warning("sagas guard: dropped a line from the server that is %s.%s", what, more)


async def _exits_within(process: Process, seconds: float) -> bool:
    # Not wait(), which also waits for every grandchild that holds the pipes.
    with anyio.move_on_after(seconds):
        while process.returncode is None:
            await anyio.sleep(0.01)
    return process.returncode is not None


async def _stop(process: Process) -> None:
    assert process.stdin
    with anyio.move_on_after(_GRACE_SECONDS), suppress(OSError, anyio.BrokenResourceError):
        await process.stdin.aclose()
    for signum in (signal.SIGTERM, signal.SIGKILL):
        await _exits_within(process, _GRACE_SECONDS)
        # The whole group, since a launcher such as npx has children.
        with suppress(OSError):
            os.killpg(process.pid, signum)
    with anyio.move_on_after(_GRACE_SECONDS):
        await process.aclose()
