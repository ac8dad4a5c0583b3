"""The real engine in memory, on a clock that skips ahead. The two names below are public."""

from sagas.testing.harness import Case, Harness

__all__ = ["Case", "Harness"]
