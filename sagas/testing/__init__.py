"""The real engine in memory, on a clock that skips ahead."""
