"""Which error replies of the real SDKs come before the tool, judged by the tool's own ledger."""

import pytest
from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel

from sagas.mcp.outcomes import Replies, did_nothing
from tests.guard.test_filesystem import SERVER

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Receipt(BaseModel):
    id: int


async def is_proof(client, tool, arguments):
    try:
        reply = await client.call_tool(tool, arguments)
        assert reply.is_error
    except MCPError as error:
        reply = error
    return did_nothing(tool, reply, Replies(), fails_cleanly=False)


@pytest.mark.parametrize(
    ("tool", "how"),
    [
        ("missing", ""),
        ("charge", 7),
        *(("charge", how) for how in ("crash", "no", "output", "nested", "again")),
        *(("charge", code) for code in ("-32600", "-32601", "-32602", "-32603")),
    ],
)
async def test_pythons_reply_is_proof_only_if_the_tool_did_not_run(tool, how):
    server, ledger = MCPServer("bank"), []

    @server.tool()
    async def charge(how: str) -> Receipt:
        ledger.append(how)
        if how in ("nested", "again"):
            await server.call_tool("missing" if how == "nested" else "charge", {})
        if how == "output":
            return {"id": "ch_1"}
        if how.startswith("-"):
            raise MCPError(int(how), "Method not found")
        raise TimeoutError if how == "crash" else ToolError("Unknown tool: charge")

    async with Client(server) as client:
        assert await is_proof(client, tool, {"how": how}) == (not ledger)


async def test_typescripts_refusals_are_proof_and_its_tools_errors_are_not(tmp_path):
    async with Client(StdioServerParameters(command=str(SERVER), args=[str(tmp_path)])) as client:
        assert await is_proof(client, "missing", {})
        assert await is_proof(client, "write_file", {"path": 7})
        paths = {"source": str(tmp_path / "a"), "destination": str(tmp_path / "b")}
        assert not await is_proof(client, "move_file", paths)
