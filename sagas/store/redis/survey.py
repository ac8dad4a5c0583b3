"""Readings for `sagas doctor`. They write nothing and run no script, so any Redis gives them."""

from collections.abc import Iterator
from typing import NamedTuple

from sagas.core.enums import Status
from sagas.store.redis.store import RedisStore

# As in lua/prelude.lua.
QUEUE_SPAN = 2**42


class Survey(NamedTuple):
    """Times are the store's, in milliseconds."""

    now: int
    skew: int
    pulse: int | None
    """When a keeper last wrote."""
    oldest_timer: int | None
    oldest_unsent: int | None
    waiting: dict[str, int]
    """How many unclaimed messages each queue has, if it has any."""
    workers: list[bytes]
    unfinished: int


def survey(store: RedisStore) -> Survey:
    keys = store.keys
    skew = int(store.command("HGET", keys.server, "skew") or 0)
    now = store.wall_clock() - skew
    pulse = store.command("HGET", keys.pulse, "at")
    waiting = {}
    for name, number in store.command("HGETALL", keys.queues).items():
        base = int(number) * QUEUE_SPAN
        if count := store.command("ZCOUNT", keys.mail, base, f"({base + QUEUE_SPAN}"):
            waiting[name.decode()] = count
    return Survey(
        now=now,
        skew=skew,
        pulse=pulse and int(pulse),
        oldest_timer=lowest(store, keys.timers, 0, now),
        oldest_unsent=lowest(store, keys.mail, 0, now),
        waiting=waiting,
        workers=store.command("ZRANGEBYSCORE", keys.workers, f"({now}", "+inf"),
        unfinished=sum(store.command("ZCARD", keys.status(s)) for s in Status if not s.ended),
    )


def unclaimed_mail(store: RedisStore) -> Iterator[bytes]:
    cursor = None
    while cursor != 0:
        cursor, found = store.command("ZSCAN", store.keys.mail, cursor or 0, "COUNT", 500)
        yield from (text for text, _ in found)


def lowest(store: RedisStore, key: str, least: int, up_to: int) -> int | None:
    found = store.command("ZRANGEBYSCORE", key, least, up_to, "WITHSCORES", "LIMIT", 0, 1)
    return int(float(found[1])) if found else None
