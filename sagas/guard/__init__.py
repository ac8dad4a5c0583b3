"""`sagas guard`: a proxy between an MCP client and its server, which runs each call as a step.

A tool call goes from `proxy` to `calls`, which records it in one of `sessions` and has it approved.
`worker` then claims it, and `upstream` sends it to the real server. `sweeper` does the work that no
client waits for, such as undos. `serve` starts and stops them all. A guard needs no broker.
"""
