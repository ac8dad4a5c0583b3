"""`celery`, on a machine whose clocks are wrong. They are set before anything can import them."""

import datetime
import json
import os
import time

SKEW = json.loads(os.environ["DESK"])["skew"]


def shift(name, seconds):
    clock, fine = getattr(time, name), getattr(time, f"{name}_ns")
    setattr(time, name, lambda: clock() + seconds)
    setattr(time, f"{name}_ns", lambda: fine() + int(seconds * 1e9))


class Skewed(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(time.time(), tz)


def main():
    shift("time", SKEW)
    shift("monotonic", abs(SKEW))
    import sys

    from celery.__main__ import main as celery

    import tests.faults.served  # noqa: F401

    # `datetime` reads the clock in C, and compiled libraries need the real class.
    for name, module in list(sys.modules.items()):
        if name.startswith("sagas.") and vars(module).get("datetime") is datetime.datetime:
            module.datetime = Skewed
    celery()


if __name__ == "__main__":
    main()
