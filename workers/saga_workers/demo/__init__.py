"""`sagas demo`: the shop on real processes, narrated."""
