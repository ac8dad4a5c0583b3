"""Commits wait for a trip under gevent, and the process forks. Run with the store's URL."""

# ruff: noqa: E402

from gevent import monkey

monkey.patch_all()

import math
import os
import sys

import gevent

from sagas.store.redis import durability, round_trips
from sagas.store.redis.store import RedisStore
from tests.store.commits import eventually
from tests.store.test_groups import COMMITTED, committing, next_commits, outcome

round_trips._STUCK_SECONDS = durability.FRESH_SECONDS = math.inf
store = RedisStore(sys.argv[1], "gevent")
calls = committing(store, next_commits(store, 10))
trips, sizes, forked = store._plain, [], []
line, real = trips._line.get(), trips._exchange


def exchange(line, group, *, with_clock):
    if forked:
        sizes.append(len(group))
        real(line, group, with_clock=with_clock)
    else:
        eventually(lambda: forked)


trips._exchange = exchange
for _ in range(2):
    # The first goes alone, and the second keeps the sender busy.
    gevent.spawn(trips.send_all, [("PING",)])
eventually(lambda: line.left_at < math.inf)
commits = [gevent.spawn(outcome, call) for call in calls]
eventually(lambda: line.waiting.qsize() == len(calls))
if child := os.fork():
    monkey.get_original("os", "waitpid")(child, 0)
forked.append(True)
made = [commit.get(timeout=30) for commit in commits].count(COMMITTED)
if not child:
    print(f"child: {made} committed", flush=True)
    os._exit(0)
print(f"parent: {made} committed in trips of {sizes}")
