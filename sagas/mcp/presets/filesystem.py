"""Undos for @modelcontextprotocol/server-filesystem, made of that server's own tools.

The server writes only text, and can delete nothing. It follows symbolic links, so each undo goes by
the real path. A call that the server would refuse is refused by its read, before anyone is asked.
"""

import base64
import hashlib
import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sagas.authoring.step import Step
from sagas.core.context import Before, Ctx, Landed, NotLanded, Rejected
from sagas.core.limits import MAX_DIFF_LENGTH, MAX_VALUE_BYTES
from sagas.mcp.presets import diffs

Result = dict[str, Any]
Tools = Mapping[str, Step[..., Any]]

BLOCKS = {
    name: {"reversibility": "readonly"}
    for name in (
        *("read_file", "read_text_file", "read_media_file", "read_multiple_files", "search_files"),
        *("list_directory", "list_directory_with_sizes", "directory_tree", "get_file_info"),
        "list_allowed_directories",
    )
}
# Each ends in one rename. Not `write_file`, which may leave part of a new file on a full disk.
FAILS_CLEANLY = ["edit_file", "move_file"]
# The argument that makes a call only read, when it is true.
DRY_RUNS = {"edit_file": "dryRun"}

# A reply holds the file twice, in base64, and must stay within the limit of a message.
_MOST_READ = 4 * 1024 * 1024
_MOST_RECORDED = MAX_VALUE_BYTES - 16_384
_MISSING = re.compile(r"ENOENT: no such file or directory, stat '(.*)'", re.DOTALL)
_PREVIEW = re.compile(
    r"(`{3,})diff\nIndex: (?P<path>.*?)\n=+\n--- (?P=path)\toriginal\n"
    r"\+\+\+ (?P=path)\tmodified\n(?P<hunks>.*)\1\n\n",
    re.DOTALL,
)
# The guard passes half an emoji on as this, so such text may not reach the file as it is seen here.
_STAND_IN = "\ufdd0"
_TOO_OLD = "the server does not answer as the preset expects. Use its version 2026.8.31"
_NOTHING = "Nothing changes."
_NO_DELETE = "the {} is new, and the server has no tool that deletes one"


@dataclass
class Rewrite:
    """A file before a write or an edit."""

    path: str
    old: str
    """Its `Entry.fingerprint` before the call."""
    new: str | None
    """The same after the call, if that can be known."""
    text: str | None = None
    """What it held, unless that can't be written back."""
    loose: bool = False
    """`new` is of the file with LF for each CRLF, since the server's diff did not show them."""

    @property
    def changes_nothing(self) -> bool:
        return self.old == self.new and not self.loose

    def made(self, entry: "Entry") -> bool:
        if self.loose and entry.kind == "file":
            return _fingerprint(entry.data.replace(b"\r\n", b"\n")) == self.new
        return entry.fingerprint == self.new


@dataclass
class Move:
    source: str
    destination: str
    moved: str
    """The `Entry.fingerprint` of what is moved."""


class Entry(NamedTuple):
    """What is at a path."""

    path: str
    kind: Literal["missing", "folder", "file", "unread"]
    fingerprint: str
    data: bytes = b""
    problem: str = ""
    """Why an `unread` file was not read."""


class Files:
    def __init__(self, tools: Tools) -> None:
        self._info, self._read = tools["get_file_info"], tools["read_media_file"]
        self._edit = tools["edit_file"]

    async def look(self, ctx: Ctx, path: str) -> Entry:
        try:
            said = _text(await self._info(ctx, path=path))
        except Rejected as error:
            if missing := _MISSING.fullmatch(str(error)):
                return Entry(missing[1], "missing", "missing")
            raise
        info = dict(line.split(": ", 1) for line in said.splitlines())
        if info["isDirectory"] == "true":
            return Entry(path, "folder", "folder")
        stamp = f"{info['size']} bytes, modified {info['modified']}"
        if info["isFile"] != "true":
            # Reading a pipe would hang the server.
            return Entry(path, "unread", stamp, problem="it is not a regular file")
        if int(info["size"]) > _MOST_READ:
            return Entry(path, "unread", stamp, problem="the file is too large to record")
        try:
            # The tool for text would put U+FFFD for bytes that are not UTF-8, and not say so.
            [part] = (await self._read(ctx, path=path))["content"]
        except Rejected as error:
            if "Invalid tools/call result" in str(error):
                raise Rejected(_TOO_OLD) from None
            if not str(error).startswith(("EACCES", "EPERM")):
                raise
            return Entry(path, "unread", stamp, problem="the server may not read the file")
        data = base64.b64decode(part["resource"]["blob"] if "resource" in part else part["data"])
        return Entry(path, "file", _fingerprint(data), data)

    async def resolve(self, ctx: Ctx, path: str) -> Entry:
        """`look`, with the real path. No tool gives that, but some replies name it."""
        entry = await self.look(ctx, path)
        if entry.kind == "file":
            return entry._replace(path=(await self.preview(ctx, path, []))[0])
        if entry.kind == "folder":
            name = f"/{secrets.token_hex(8)}"
            inside = await self.look(ctx, (path or ".") + name)
            return entry._replace(path=inside.path[: -len(name)] or "/")
        return entry

    async def require_utf8(self, ctx: Ctx, entry: Entry) -> None:
        """An edit writes the whole file back, with U+FFFD for each byte that is not UTF-8."""
        harm = "An edit would destroy such bytes all through the file, so convert it to UTF-8 first"
        try:
            entry.data.decode()
        except UnicodeDecodeError as error:
            line = entry.data.count(b"\n", 0, error.start) + 1
            raise Rejected(f"{entry.path} is not UTF-8 text, at line {line}. {harm}") from None
        if entry.kind == "unread":
            # It is too large to fetch, but the server can search what it makes of it.
            try:
                await self.preview(ctx, entry.path, [{"oldText": "\ufffd", "newText": "\ufffd"}])
            except Rejected as error:
                if "Could not find exact match" in str(error):
                    return
                raise
            raise Rejected(f"{entry.path} has bytes that are not UTF-8, or U+FFFD. {harm}")

    async def preview(self, ctx: Ctx, path: str, edits: list[Any]) -> tuple[str, str]:
        """Return a file's real path, and the hunks of the diff that these edits would make."""
        found = _PREVIEW.fullmatch(
            _text(await self._edit(ctx, path=path, edits=edits, dryRun=True))
        )
        if not found:
            raise Rejected(_TOO_OLD)
        return found["path"], found["hunks"]


def declare(tools: Tools) -> None:
    files = Files(tools)
    _declare_rewrites(tools["write_file"], tools["edit_file"], files)
    _declare_move(tools["move_file"], files)
    _declare_folder(tools["create_directory"], files)


def _declare_rewrites(write: Step[..., Any], edit: Step[..., Any], files: Files) -> None:
    @write.before()
    async def before_write(ctx: Ctx, path: str, content: str) -> Before[Rewrite]:
        entry = await files.resolve(ctx, path)
        if entry.kind == "folder":
            raise Rejected(f"{path} is a folder")
        if entry.kind == "unread":
            diff = f"It replaces all of {path} ({entry.fingerprint}) with:\n"
            return _rewrite(entry, content, diff + diffs.unified(path, "", content))
        old = entry.data.decode(errors="replace")
        return _rewrite(entry, content, diffs.unified(entry.path, old, content))

    @edit.before()
    async def before_edit(
        ctx: Ctx, path: str, edits: list[Any], dryRun: bool | None
    ) -> Before[Rewrite]:
        if dryRun:
            return Before(Rewrite(path, "", ""), diff=_NOTHING)
        entry = await files.look(ctx, path)
        await files.require_utf8(ctx, entry)
        # The server matches loosely, so only it can say what the edits will make.
        real, hunks = await files.preview(ctx, path, edits)
        entry, diff = entry._replace(path=real), f"--- {real}\n+++ {real}\n{hunks}"
        if entry.kind != "file":
            return _rewrite(entry, None, diff)
        old = entry.data.decode()
        if "\r\n" in old:
            diff = f"Every CRLF in the file becomes LF.\n{diff}"
        # The server makes each CRLF an LF before it edits, and again in both sides of its diff. So
        # the diff hides a lone CR that comes to stand before an LF.
        texts = [_with_lf(each) for each in (old, *(edit["newText"] for edit in edits))]
        new = diffs.applied(hunks, _with_lf(texts[0]))
        return _rewrite(entry, new, diff, loose=any("\r" in each for each in texts))

    async def restore(ctx: Ctx, before: Rewrite) -> None:
        if before.changes_nothing:
            return
        now = await files.look(ctx, before.path)
        if now.fingerprint == before.old:
            return
        if not before.made(now) or before.text is None:
            raise _changed(before.path, now)
        await write(ctx, path=before.path, content=before.text)

    async def probe(ctx: Ctx, before: Rewrite) -> Landed[Result] | NotLanded:
        if before.changes_nothing:
            return NotLanded()
        now = await files.look(ctx, before.path)
        if before.made(now):
            return _landed(f"Successfully wrote to {before.path}")
        # A time in whole seconds does not show that nothing was written.
        if now.fingerprint == before.old and now.kind != "unread":
            return NotLanded()
        raise LookupError(f"{before.path} shows neither what it held nor what the call would write")

    for step in (write, edit):
        step.undo(idempotent=True)(restore)
        step.probe()(probe)


def _rewrite(entry: Entry, content: str | None, diff: str, loose: bool = False) -> Before[Rewrite]:
    new = None if content is None else _fingerprint(content.encode())
    state = Rewrite(entry.path, entry.fingerprint, new, loose=loose)
    if state.changes_nothing:
        return Before(state, diff=_NOTHING)
    problem = _NO_DELETE.format("file") if entry.kind == "missing" else entry.problem
    if not problem:
        try:
            text = entry.data.decode()
        except UnicodeDecodeError:
            problem = "the file is not UTF-8 text, and the server can write nothing else back"
        else:
            if len(json.dumps(text, ensure_ascii=False).encode()) > _MOST_RECORDED:
                problem = "the file is too large to record"
            elif _STAND_IN in text or _STAND_IN in (content or ""):
                problem = "the text has half a surrogate pair, or U+FDD0"
            else:
                state.text = text
    if entry.kind == "file" and (problem or len(diff) > MAX_DIFF_LENGTH):
        # An approval covers only what the diff shows, and this one does not show every byte.
        diff = f"The file now has {entry.fingerprint}.\n{diff}"
    return Before(state, diff=diff, no_undo=problem or None)


def _declare_move(move: Step[..., Any], files: Files) -> None:
    @move.before()
    async def before_move(ctx: Ctx, source: str, destination: str) -> Before[Move]:
        here, there = await files.resolve(ctx, source), await files.look(ctx, destination)
        if here.kind == "missing":
            raise Rejected(f"ENOENT: no such file or directory: {here.path}")
        # Older servers would replace it.
        if there.kind != "missing":
            raise Rejected(f"Destination already exists: {destination}")
        diff = f"rename from {here.path}\nrename to {there.path}\n"
        return Before(Move(here.path, there.path, here.fingerprint), diff=diff)

    async def both_ends(ctx: Ctx, before: Move) -> tuple[Entry, Entry]:
        return await files.look(ctx, before.source), await files.look(ctx, before.destination)

    @move.undo(idempotent=True)
    async def move_back(ctx: Ctx, before: Move) -> None:
        here, there = await both_ends(ctx, before)
        if (here.fingerprint, there.kind) == (before.moved, "missing"):
            return
        if here.kind != "missing":
            raise Rejected(f"something else is now at {before.source}, so nothing was moved back")
        if there.fingerprint != before.moved:
            raise _changed(before.destination, there)
        await move(ctx, source=before.destination, destination=before.source)

    @move.probe()
    async def probe(ctx: Ctx, before: Move) -> Landed[Result] | NotLanded:
        here, there = await both_ends(ctx, before)
        if (here.kind, there.fingerprint) == ("missing", before.moved):
            return _landed(f"Successfully moved {before.source} to {before.destination}")
        if (here.fingerprint, there.kind) == (before.moved, "missing"):
            return NotLanded()
        raise LookupError(f"someone else has changed {before.source} or {before.destination}")


def _declare_folder(create: Step[..., Any], files: Files) -> None:
    @create.before()
    async def before_create(ctx: Ctx, path: str) -> Before[None]:
        entry = await files.look(ctx, path)
        if entry.kind == "folder":
            return Before(None, diff=_NOTHING)
        if entry.kind != "missing":
            raise Rejected(f"EEXIST: file already exists: {path}")
        return Before(None, diff=f"new folder {entry.path}\n", no_undo=_NO_DELETE.format("folder"))

    @create.undo(idempotent=True)
    async def leave(ctx: Ctx) -> None:
        """Only a call for a folder that was already there is undone, and that changed nothing."""

    @create.probe()
    async def probe(ctx: Ctx, path: str) -> Landed[Result] | NotLanded:
        if (await files.look(ctx, path)).kind == "folder":
            return _landed(f"Successfully created directory {path}")
        raise LookupError(f"{path} is not there, but the call may have made folders above it")


def _changed(path: str, now: Entry) -> Rejected:
    how = "removed" if now.kind == "missing" else "changed"
    return Rejected(f"{path} has been {how} since the call, so it was left as it is")


def _fingerprint(data: bytes) -> str:
    return f"{len(data)} bytes, SHA-256 {hashlib.sha256(data).hexdigest()}"


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _text(result: Result) -> str:
    return str(result["content"][0]["text"])


def _landed(text: str) -> Landed[Result]:
    parts = [{"type": "text", "text": text}]
    return Landed(
        {
            "content": parts,
            "structuredContent": {"content": text},
            "isError": False,
            "resultType": "complete",
        }
    )
