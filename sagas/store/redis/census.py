"""Listing the runs of several statuses, while they move from one to another."""

from collections.abc import Collection
from itertools import chain

from sagas.store.redis.store import PAGE, RedisStore


def page_of(store: RedisStore, statuses: Collection[str], before: str | None) -> list[str]:
    """Newest first. The indexes are read at one instant, so no run slips between two of them."""
    start = f"({before}" if before else "+"
    with store._reaching(), store.client.pipeline() as pipeline:
        for status in statuses:
            pipeline.zrevrangebylex(store.keys.status(status), start, "-", 0, PAGE)
        found = sorted(chain.from_iterable(pipeline.execute()), reverse=True)
    return [run_id.decode() for run_id in found[:PAGE]]
