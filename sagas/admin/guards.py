"""Checks what a guard is given, and its store, before the guard starts."""

from collections.abc import Callable, Collection

from sagas.admin.parsing import parse_json
from sagas.api.client import Client
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.validation import require_name
from sagas.engine.engine import Engine
from sagas.mcp import python_files
from sagas.mcp.declarations import read_declarations
from sagas.mcp.options import Declared, gather

PRESETS = python_files.PRESETS


def read_declared(
    path: str | None, read: Callable[[str], bytes], preset: str | None, clean: Collection[str]
) -> Declared:
    """Load a file of Python, or of tool names and their mcp-compensate blocks, and a preset."""
    if path is None:
        return gather({}, preset, clean)
    if python_files.is_python(path):
        return gather(python_files.read_file(path), preset, clean)
    value = parse_json(read(path), path)
    try:
        return gather(read_declarations(value), preset, clean)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def name_problem(name: str) -> str | None:
    """Why this can't be a server's name, if it can't."""
    try:
        require_name(name, "a server's name")
    except InvalidPlan as error:
        return str(error)
    return None


def durable_engine(client: Client) -> Engine:
    """The engine for a guard to run. Raises if its Redis is set up so that it can lose writes."""
    backend = client._backend()
    assert backend.redis
    backend.redis.watch.require_durable_if_reached()
    return backend.engine
