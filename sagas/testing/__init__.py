"""Tests your sagas on the real engine, in memory, with a clock that skips ahead."""

from sagas.testing.harness import Case, Harness

__all__ = ["Case", "Harness"]
