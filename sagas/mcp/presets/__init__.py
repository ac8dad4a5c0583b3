"""Undos for the reference MCP servers. Each has the form of a user's own file of declarations."""
