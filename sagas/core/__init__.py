"""Plans, state and the protocol, as pure functions: no I/O, no clock, no chance."""
