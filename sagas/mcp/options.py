"""The options of `Sagas.mcp`, checked before any server is started."""

import difflib
import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict
from urllib.parse import urlsplit

from sagas.adapters.http.headers import Headers, HeaderSource, Settings
from sagas.authoring.options import StepOptions, UndoOptions, choice, read_options, read_scope
from sagas.core.context import Duration, RetryPolicy, to_milliseconds
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.plan import Policy
from sagas.core.validation import require_name
from sagas.mcp import python_files
from sagas.mcp.declarations import CompensateBlock, read_declarations
from sagas.mcp.python_files import PythonDeclarations, are_names

Approval = Literal["always", "never", "rule"]

_CONNECT_SECONDS = 20
_FIXED = {
    "idempotent": "MCP has no idempotency keys, so only idempotentHint makes a tool repeatable",
    "rejects": "name the tools whose errors prove that they did nothing in fails_cleanly=",
    "unavailable": "the server's reply decides whether a call was unavailable",
    "accepts": "a tool's reply is its answer, and it is given no key to answer with later",
    "marks_call": "an imported tool has no code of yours before its call",
    "when_unknown": "a block does not say that its undo is safe when the call never happened",
}


class _CallOptions(TypedDict, total=False):
    key_ttl: Duration
    queue: str
    timeout: Duration
    settle: Duration
    rate_limit: str | float
    retry: RetryPolicy
    title: str


class McpUndoOptions(_CallOptions, total=False):
    """Options for the undos of imported tools. They take the place of what a tool's block says.

    Attributes:
        on_failure: Whether unwinding halts or continues when the undo fails for good.
    """

    on_failure: Literal["halt", "continue"]


class McpOptions(_CallOptions, total=False):
    """The options of `Sagas.mcp`.

    `timeout`, `settle`, `retry`, `queue`, `rate_limit`, `key_ttl` and `title` are those of any
    step, and apply to every tool.

    Attributes:
        headers: For a URL, the name of a Celery setting, or a function, that gives a dict.
        env: For a command, its variables. It inherits only a few, such as `HOME` and `PATH`.
        cwd: For a command, the folder to run in.
        connect_timeout: The time to start or reach the server. 20 seconds by default.
        declare: Your own mcp-compensate blocks by tool name, as a dict or a JSON file's path. Or a
            function `declare(tools)` that gives tools their undos, or a Python file that has one.
        preset: Undos for a reference server: "filesystem" or "memory". `declare` comes first.
        untrusted: Believe only `declare`, and none of the server's blocks or annotations.
        fails_cleanly: The tools that have done nothing whenever they answer with an error.
        prefix: Put before each step's name.
        tools: The tools to import. All of them by default.
        approval: When irreversible tools need approval. A dict chooses for each tool.
        once_per: By tool, the arguments that tell one of its effects from another.
        scope: Added to the scope in each tool's block.
        undo: Options for every undo.
    """

    headers: HeaderSource
    env: Mapping[str, str]
    cwd: str | os.PathLike[str]
    connect_timeout: Duration
    declare: str | os.PathLike[str] | Mapping[str, Any] | Callable[[Any], object]
    preset: Literal["filesystem", "memory"]
    untrusted: bool
    fails_cleanly: Collection[str]
    prefix: str
    tools: Collection[str]
    approval: Approval | Mapping[str, Approval]
    once_per: Mapping[str, Sequence[str]]
    scope: Sequence[str]
    undo: McpUndoOptions


class ServerLocation(NamedTuple):
    """How to reach a server: by `url`, or else by `command`."""

    label: str
    """Names it in messages. A command's arguments and a URL's path may hold a secret."""
    url: str | None
    command: tuple[str, ...]
    env: dict[str, str]
    cwd: str | None
    headers: Headers
    connect_timeout: float


@dataclass(frozen=True, kw_only=True)
class Declared:
    """What the operator says of a server's tools, with what a preset adds to that."""

    own_blocks: Mapping[str, CompensateBlock] = field(default_factory=dict)
    own_clean: frozenset[str] = frozenset()
    python: tuple[PythonDeclarations, ...] = ()
    """The operator's own come first."""

    @property
    def blocks(self) -> dict[str, CompensateBlock]:
        return {k: v for each in self.python for k, v in each.blocks.items()} | {**self.own_blocks}

    @property
    def fails_cleanly(self) -> frozenset[str]:
        return self.own_clean.union(*(each.fails_cleanly for each in self.python))


def gather(
    given: Mapping[str, CompensateBlock] | PythonDeclarations,
    preset: str | None,
    fails_cleanly: Collection[str],
) -> Declared:
    presets = () if preset is None else (python_files.read_preset(preset),)
    if isinstance(given, PythonDeclarations):
        clean = given.fails_cleanly.union(fails_cleanly)
        return Declared(own_blocks=given.blocks, own_clean=clean, python=(given, *presets))
    return Declared(own_blocks=given, own_clean=frozenset(fails_cleanly), python=presets)


class ImportOptions(NamedTuple):
    """Which tools to import, and how to declare their steps."""

    declared: Declared
    trusted: bool
    step: Mapping[str, Any]
    prefix: str = ""
    tools: tuple[str, ...] | None = None
    approval: str | Mapping[str, str] = {}
    once_per: Mapping[str, Any] = {}
    scope: tuple[str, ...] = ()
    undo: Mapping[str, Any] = {}


def read_location(server: object, options: Mapping[str, Any], settings: Settings) -> ServerLocation:
    url = None
    command: tuple[str, ...] = ()
    if isinstance(server, str):
        url, label = server, _host(server)
    elif isinstance(server, list | tuple) and server and all(map(_is_word, server)):
        command = tuple(map(os.fspath, server))
        label = os.path.basename(command[0])
    else:
        raise InvalidPlan(
            f'the server is a URL, or a command such as ["python", "server.py"], not this '
            f"{type(server).__name__}."
        )
    for name in ("env", "cwd") if url else ("headers",):
        if name in options:
            raise InvalidPlan(f"{name} applies only to a {'command' if url else 'URL'}.")
    env, cwd = options.get("env", {}), options.get("cwd")
    if not (isinstance(env, Mapping) and all(isinstance(x, str) for x in (*env, *env.values()))):
        raise InvalidPlan("env takes a dict whose names and values are all text.")
    if cwd is not None and not (_is_word(cwd) and os.path.isdir(cwd)):
        raise InvalidPlan(f"cwd takes a folder that exists, not {cwd!r:.120}.")
    try:
        headers = Headers(options.get("headers"), settings)
    except InvalidPlan as error:
        raise InvalidPlan(f"headers: {error}") from None
    limit = to_milliseconds(options.get("connect_timeout", _CONNECT_SECONDS), "connect_timeout")
    folder = None if cwd is None else os.path.abspath(cwd)
    return ServerLocation(
        f'the MCP server "{label}"', url, command, dict(env), folder, headers, limit / 1000
    )


def read_import_options(options: Mapping[str, Any]) -> ImportOptions:
    undo = options.get("undo", {})
    if not isinstance(undo, Mapping):
        raise InvalidPlan('undo takes a dict of options, such as {"on_failure": "continue"}.')
    _require_known(options, McpOptions.__optional_keys__, "it")
    _require_known(undo, McpUndoOptions.__optional_keys__, "undo")
    step = {name: options[name] for name in _CallOptions.__optional_keys__ & options.keys()}
    read_options(step, StepOptions, "a step", Policy())
    read_options(undo, UndoOptions, "undo", Policy())
    prefix, tools = options.get("prefix", ""), options.get("tools")
    if prefix != "":
        require_name(prefix, "a prefix")
    if not are_names(clean := options.get("fails_cleanly", ())):
        raise InvalidPlan(f"fails_cleanly takes a list of tools' names, not {clean!r:.80}.")
    if tools is not None and not (are_names(tools) and tools):
        raise InvalidPlan(f"tools takes a list of one or more tools' names, not {tools!r:.80}.")
    if not isinstance(once_per := options.get("once_per", {}), Mapping):
        raise InvalidPlan(
            f'once_per takes a dict by tool, such as {{"refund": ["order_id"]}}, not '
            f"{once_per!r:.80}."
        )
    return ImportOptions(
        declared=gather(_declarations(options.get("declare", {})), options.get("preset"), clean),
        trusted=not choice(options, "untrusted", False, True),
        prefix=prefix,
        tools=None if tools is None else tuple(dict.fromkeys(tools)),
        approval=_approval(options.get("approval", {})),
        once_per=dict(once_per),
        scope=read_scope(options),
        step=step,
        undo=dict(undo),
    )


def nearest(name: object, names: Collection[str], otherwise: str) -> str:
    """Suggest the closest name, or else list them all after `otherwise`."""
    found = difflib.get_close_matches(str(name), names, n=1)
    return f"Did you mean {found[0]!r}?" if found else f"{otherwise} {', '.join(sorted(names))}."


def _is_word(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and "\0" not in str(value)


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InvalidPlan(
            "a server given as text must be an http or https URL. "
            'Give a command as a list: ["python", "server.py"].'
        )
    if "@" in parts.netloc:
        raise InvalidPlan("the URL holds credentials. Send them with headers= instead.")
    return parts.netloc


def _require_known(options: Mapping[str, Any], names: Collection[str], owner: str) -> None:
    for name in options:
        if name in _FIXED:
            raise InvalidPlan(f"{owner} can't take {name}=: {_FIXED[name]}.")
        if name not in names:
            raise InvalidPlan(f"{owner} has no option {name!r}. {nearest(name, names, 'It takes')}")


def _approval(given: object) -> str | dict[str, str]:
    for value in given.values() if isinstance(given, Mapping) else (given,):
        choice({"approval": value}, "approval", "always", "never", "rule")
    return dict(given) if isinstance(given, Mapping) else str(given)


def _declarations(given: object) -> dict[str, CompensateBlock] | PythonDeclarations:
    try:
        if callable(given):
            return python_files.read_function(given)
        if not isinstance(given, str | os.PathLike):
            return read_declarations(given)
        if python_files.is_python(given):
            return python_files.read_file(given)
        return read_declarations(_read_json(Path(given)))
    except InvalidInput as error:
        raise InvalidPlan(f"declare: {error}") from error.__cause__


def _read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InvalidInput(f"{path} can't be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not JSON: {error}.") from None
