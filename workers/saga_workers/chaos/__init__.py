"""The shop under load while its processes are killed, and an audit of what came of it."""
