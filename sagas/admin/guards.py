"""Checks what a guard is given, and its store, before the guard starts."""

from sagas.admin.parsing import parse_json
from sagas.api.client import Client
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.core.validation import require_name
from sagas.engine.engine import Engine
from sagas.mcp.declarations import CompensateBlock, read_declarations


def parse_declarations(raw: bytes, path: str) -> dict[str, CompensateBlock]:
    """Parse a file of tool names and their mcp-compensate blocks."""
    value = parse_json(raw, path)
    try:
        return read_declarations(value)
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
