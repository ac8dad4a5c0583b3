"""Run many seeded histories, or replay one: `./ops/simulate --help`."""

import argparse
import multiprocessing
import sys
import time
import traceback
from collections import Counter

from tests.simulation.history import simulate


def check(seed):
    """Odd seeds are the unruly world."""
    try:
        history = simulate(seed, unruly=bool(seed % 2))
    except Exception:
        return seed, traceback.format_exc(), Counter()
    tally = Counter(event.__struct_config__.tag for event in history.promises.events)
    tally.update({f"ended {history.report().status}": 1, "late landings": int(history.tainted)})
    return seed, history.story() if history.promises.broken else None, tally


def main():
    parser = argparse.ArgumentParser(prog="ops/simulate", description="Simulate seeded histories.")
    parser.add_argument("--histories", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=None, help="processes; all cores by default")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one history's trace")
    options = parser.parse_args()
    if options.replay is not None:
        history = simulate(options.replay, unruly=bool(options.replay % 2))
        print(history.story(last=10**6))
        return bool(history.promises.broken)
    started, failed, totals = time.monotonic(), [], Counter()
    seeds = range(options.first, options.first + options.histories)
    with multiprocessing.Pool(options.jobs) as pool:
        for seed, story, tally in pool.imap(check, seeds, chunksize=50):
            totals += tally
            if story:
                failed.append(seed)
                if len(failed) == 1:
                    print(story, flush=True)
    print(", ".join(f"{name} {count:,}" for name, count in sorted(totals.items())))
    print(f"{len(seeds):,} histories in {time.monotonic() - started:.0f} s, {len(failed)} failed")
    if failed:
        print("Replay one with --replay SEED:", *failed[:20])
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
