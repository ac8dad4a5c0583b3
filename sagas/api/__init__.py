"""The public classes. They connect the engine to its store, its broker and SQL."""
