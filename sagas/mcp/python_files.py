"""Loads declarations that are written in Python: a user's file or function, or a preset."""

import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from sagas.core.errors import InvalidInput, SagaError
from sagas.core.ids import digest
from sagas.mcp.declarations import CompensateBlock, read_declarations

PRESETS = ("filesystem", "memory")


@dataclass(frozen=True)
class PythonDeclarations:
    name: str
    """Names it in messages. A guard records it with each call, to find that call's undo again."""
    function: Callable[[Any], object]
    blocks: Mapping[str, CompensateBlock] = field(default_factory=dict)
    fails_cleanly: frozenset[str] = frozenset()
    dry_runs: Mapping[str, str] = field(default_factory=dict)
    """By tool, the argument that makes a call only read. Only a preset has any."""

    def apply(self, tools: Mapping[str, object]) -> None:
        """Run its `declare`. Any mistake in that raises `InvalidInput`."""
        try:
            self.function(tools)
        except (Exception, SystemExit) as error:
            code = getattr(self.function, "__code__", None)
            file = code.co_filename if code and self.name.endswith(".py") else None
            raise _mistake(self.name, file, error) from error


def is_python(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".py"


def read_preset(name: object) -> PythonDeclarations:
    if name not in PRESETS:
        raise InvalidInput(f"the presets are {' and '.join(PRESETS)}, not {name!r:.80}.")
    module = importlib.import_module(f"sagas.mcp.presets.{name}")
    found = _from_module(module, f"the {name} preset")
    return replace(found, dry_runs=getattr(module, "DRY_RUNS", {}))


def read_function(function: Callable[[Any], object]) -> PythonDeclarations:
    _require_one_argument(function, "the function")
    return PythonDeclarations(getattr(function, "__name__", "the function"), function)


def read_file(given: str | os.PathLike[str]) -> PythonDeclarations:
    """Run a file as a module of its own. Its `declare` is not called yet."""
    path = Path(given).absolute()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"{given} can't be read: {error.strerror}.") from None
    module = ModuleType(f"sagas_declarations_{digest(ascii(path))[:12]}")
    module.__file__ = str(path)
    # Dataclasses and models look their annotations up there.
    sys.modules[module.__name__] = module
    try:
        # A guard's standard output is its client's.
        with redirect_stdout(sys.stderr):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise _mistake(str(given), str(path), error) from error
    return _from_module(module, path.name)


def _from_module(module: ModuleType, name: str) -> PythonDeclarations:
    function, clean = getattr(module, "declare", None), getattr(module, "FAILS_CLEANLY", ())
    if not callable(function):
        raise InvalidInput(f"{name} must define a function `declare(tools)`.")
    _require_one_argument(function, f"{name}: declare")
    if not are_names(clean):
        raise InvalidInput(f"{name}: FAILS_CLEANLY is a list of tools' names, not {clean!r:.80}.")
    try:
        blocks = read_declarations(getattr(module, "BLOCKS", {}))
    except InvalidInput as error:
        raise InvalidInput(f"{name}: BLOCKS: {error}") from None
    return PythonDeclarations(name, function, blocks, frozenset(clean))


def are_names(value: object) -> bool:
    if not isinstance(value, list | tuple | set | frozenset):
        return False
    return all(isinstance(name, str) for name in value)


def _require_one_argument(function: Callable[..., object], label: str) -> None:
    deferred = (
        inspect.iscoroutinefunction,
        inspect.isgeneratorfunction,
        inspect.isasyncgenfunction,
    )
    if any(is_deferred(function) for is_deferred in deferred):
        raise InvalidInput(f"{label} must be a plain function, with no async or yield.")
    try:
        inspect.signature(function).bind({})
    except (TypeError, ValueError):
        raise InvalidInput(f"{label} must take one argument: the tools, by name.") from None


def _mistake(name: str, file: str | None, error: BaseException) -> InvalidInput:
    frames = traceback.extract_tb(error.__traceback__)
    line = next((each.lineno for each in reversed(frames) if each.filename == file), None)
    said = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename in (file, None):
        line, said = error.lineno, f"it is not Python: {error.msg}."
    elif isinstance(error, SagaError | NoSuchTool):
        said = str(error)
    return InvalidInput(f"{name}, line {line}: {said}" if line else f"{name}: {said}")


class NoSuchTool(KeyError):
    def __str__(self) -> str:
        return str(self.args[0])
