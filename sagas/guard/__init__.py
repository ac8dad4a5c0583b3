"""`sagas guard`: the engine between an MCP client and its server."""
