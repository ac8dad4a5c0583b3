"""This process's own clock."""

import sys
import time


def elapsed() -> float:
    """Seconds on a clock that can't be set. Unlike `time.monotonic`, it counts a laptop's sleep."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    if sys.platform == "darwin":
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    return time.monotonic()
