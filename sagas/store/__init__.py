"""The Redis store and the memory store, behind the engine's one port."""
