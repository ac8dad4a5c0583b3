"""The tools of MCP servers as steps. Importing this package does not import the SDK."""
