"""Reads a tool's mcp-compensate block (draft 0.2), and chooses the tool's kind from it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from sagas.core.enums import Kind
from sagas.core.errors import InvalidInput

if TYPE_CHECKING:
    from mcp.types import Tool

EXTENSION = "dev.chronomcp/compensate"
# Draft 0.2 still negotiates as 0.1.
EXTENSION_SETTINGS = {"version": "0.1"}

Source = Literal["declared", "block", "annotation", "none"]

_PATH = re.compile(r"\$\.(input|output)(\.[A-Za-z_][A-Za-z0-9_]*)+")
_KINDS = ("readonly", "compensable", "irreversible")
_BLOCK_FIELDS = ("reversibility", "compensation", "sideEffectScope", "notes")
_COMPENSATION_FIELDS = ("toolName", "parameterMapping", "timeoutMs", "maxRetries")


class Unmapped(Exception):
    """A path of an undo's mapping finds nothing, so the undo must not be sent."""

    def __init__(self, message: str, path: str = "") -> None:
        super().__init__(message)
        self.path = path


@dataclass(frozen=True)
class Compensation:
    """The tool that undoes a call, and the path that each of its arguments comes from."""

    tool_name: str
    mapping: Mapping[str, str]
    timeout_ms: int = 5000
    max_retries: int = 3

    @property
    def takes_result(self) -> bool:
        return any(path.startswith("$.output.") for path in self.mapping.values())


@dataclass(frozen=True)
class CompensateBlock:
    """An mcp-compensate block that has been checked."""

    kind: Kind
    compensation: Compensation | None = None
    """Only a compensable tool has one. On the others it is checked, and then dropped."""
    scope: tuple[str, ...] = ()
    notes: str | None = None


@dataclass(frozen=True)
class Classification:
    """A tool's kind and undo, with the reason that it was given them."""

    kind: Kind
    source: Source
    """What decided the kind: the operator's declaration, the tool's block, or its annotation."""
    reason: str
    idempotent: bool = False
    scope: tuple[str, ...] = ()
    notes: str | None = None
    compensation: Compensation | None = None

    @property
    def needs_first_result(self) -> bool:
        """Whether the undo reads the result, which rules out repeating the call.

        `idempotentHint` does not promise that a repeat returns the same result.
        """
        return bool(self.compensation and self.compensation.takes_result)


def read_declarations(value: object) -> dict[str, CompensateBlock]:
    """Check an operator's declarations: a JSON object of tool names and their blocks."""
    if not isinstance(value, Mapping):
        raise InvalidInput(
            "declarations must be a JSON object of tool names and their mcp-compensate blocks, "
            f"not {_shown(value)}."
        )
    blocks = {}
    for name, block in value.items():
        if not (isinstance(name, str) and name):
            raise InvalidInput(f"a declaration needs the name of a tool, not {_shown(name)}.")
        try:
            blocks[name] = _read_block(block)
        except InvalidInput as error:
            raise InvalidInput(f"the declaration of {_shown(name)} is invalid: {error}.") from None
    return blocks


def classify(
    tool: "Tool", tools: Collection[str], declared: Mapping[str, CompensateBlock], *, trusted: bool
) -> Classification:
    """Choose a tool's kind from the operator's declaration, its own block, or its annotations.

    `tools` names every tool that the server has. Nothing is guessed from a name.
    """
    hints = tool.annotations if trusted else None
    idempotent = bool(hints and hints.idempotent_hint)
    source: Source
    if tool.name in declared:
        block, source, reason = declared[tool.name], "declared", "the operator declared it"
    elif not trusted:
        return Classification(
            Kind.UNDECLARED, "none", "the server is untrusted, and nobody declared it"
        )
    elif EXTENSION in (meta := tool.meta or {}):
        source, reason = "block", "its mcp-compensate block says so"
        try:
            block = _read_block(meta[EXTENSION])
        except InvalidInput as error:
            reason = f"its mcp-compensate block is invalid: {error}"
            return Classification(Kind.UNDECLARED, source, reason, idempotent)
    elif hints and hints.read_only_hint:
        return Classification(
            Kind.READONLY, "annotation", "it is annotated readOnlyHint", idempotent
        )
    else:
        reason = "it has no mcp-compensate block, and is not annotated readOnlyHint"
        return Classification(Kind.UNDECLARED, "none", reason, idempotent)
    undo = block.compensation
    if undo and undo.tool_name not in tools:
        reason = f"its undo is {_shown(undo.tool_name)}, a tool that the server lacks"
        return Classification(Kind.UNDECLARED, source, reason, idempotent, block.scope, block.notes)
    return Classification(block.kind, source, reason, idempotent, block.scope, block.notes, undo)


def map_arguments(
    mapping: Mapping[str, str],
    arguments: Mapping[str, Any] | None,
    result: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """Build an undo's arguments. `result` is the call's whole result, as the protocol has it."""
    mapped = {}
    for name, path in mapping.items():
        if not _PATH.fullmatch(path):
            raise Unmapped(f"{_shown(path)}, for {_shown(name)}, is not a path", path)
        value: Any = {"input": arguments, "output": result}
        walked = "$"
        for part in path.split(".")[1:]:
            if not isinstance(value, Mapping) or part not in value:
                lack = f'has no "{part}"' if isinstance(value, Mapping) else "is not an object"
                raise Unmapped(f"{path}, for {_shown(name)}, finds nothing: {walked} {lack}", path)
            value, walked = value[part], f"{walked}.{part}"
        mapped[name] = value
    return mapped


def _read_block(value: object) -> CompensateBlock:
    block = _object(value, "the block", _BLOCK_FIELDS)
    kind = _required(block, "reversibility")
    if kind not in _KINDS:
        raise _wrong("reversibility", "readonly, compensable or irreversible", kind)
    undo = None
    if kind == "compensable" or "compensation" in block:
        undo = _read_compensation(_required(block, "compensation"))
    scope, notes = block.get("sideEffectScope", []), block.get("notes")
    if not (isinstance(scope, list | tuple) and all(isinstance(each, str) for each in scope)):
        raise _wrong("sideEffectScope", "a list of strings", scope)
    if "notes" in block and not isinstance(notes, str):
        raise _wrong("notes", "a string", notes)
    return CompensateBlock(Kind(kind), undo if kind == "compensable" else None, tuple(scope), notes)


def _read_compensation(value: object) -> Compensation:
    undo = _object(value, "compensation", _COMPENSATION_FIELDS)
    name = _required(undo, "compensation.toolName")
    if not (isinstance(name, str) and name):
        raise _wrong("compensation.toolName", "the name of a tool", name)
    mapping = _required(undo, "compensation.parameterMapping")
    if not (isinstance(mapping, Mapping) and all(isinstance(key, str) for key in mapping)):
        raise _wrong("compensation.parameterMapping", "an object of names and paths", mapping)
    for argument, path in mapping.items():
        if not (isinstance(path, str) and _PATH.fullmatch(path)):
            field = f"{_shown(argument)} in compensation.parameterMapping"
            raise _wrong(field, "a path, such as $.input.id or $.output.structuredContent.id", path)
    return Compensation(
        name,
        dict(mapping),
        _integer(undo.get("timeoutMs", Compensation.timeout_ms), "timeoutMs", least=1),
        _integer(undo.get("maxRetries", Compensation.max_retries), "maxRetries", least=0),
    )


def _object(value: object, field: str, known: tuple[str, ...]) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise _wrong(field, "an object", value)
    for key in value:
        if key not in known:
            raise InvalidInput(f"{field} has no field {_shown(key)} (it has {', '.join(known)})")
    return value


def _required(owner: Mapping[str, Any], field: str) -> Any:
    key = field.rpartition(".")[2]
    if key not in owner:
        raise InvalidInput(f"{field} is missing")
    return owner[key]


def _integer(value: object, field: str, least: int) -> int:
    # To JSON Schema, 5000.0 is an integer and true is not.
    number = int(value) if isinstance(value, float) and value.is_integer() else value
    if type(number) is not int or number < least:
        raise _wrong(f"compensation.{field}", f"an integer of at least {least}", value)
    return number


def _wrong(field: str, wanted: str, value: object) -> InvalidInput:
    return InvalidInput(f"{field} must be {wanted}, not {_shown(value)}")


def _shown(value: object) -> str:
    """Quote a server's value for a person to read: short, and with no control codes."""
    return f"{value!r:.80}"
