"""`sagas guard`: a proxy between an MCP client and its server, which runs each call as a step.

A tool call goes from `proxy` to `sessions`, which records it and has it approved, and then to
`upstream`, which sends it to the real server. `sweeper` does the work that no client waits for,
such as undos. `serve` starts and stops them all. A guard is its own worker, and needs no broker.
"""
