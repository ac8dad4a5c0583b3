"""`python -m benchmarks.worker CONTENDER URL NAME`: every contender's worker has the same flags."""

import sys

from benchmarks.contenders import CONTENDERS
from benchmarks.shapes import Shapes

if __name__ == "__main__":
    contender, url, name = sys.argv[1:]
    {**CONTENDERS, "shapes": Shapes}[contender](url).app.worker_main(
        [
            *("worker", f"--hostname={name}", "--pool=solo", "--loglevel=WARNING"),
            *("--prefetch-multiplier=4", "--concurrency=1"),
            *("--without-gossip", "--without-mingle", "--without-heartbeat"),
        ]
    )
