"""Readings for monitoring. They write nothing, and cost the same however many runs there are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from sagas.core.enums import Status
from sagas.store.redis.store import RedisStore
from sagas.store.redis.survey import QUEUE_SPAN, lowest

PAGE = 200
MOST_PARKED_READ = 2_000


class _Times(msgspec.Struct):
    """Of a run's header."""

    started_at: int
    updated_at: int


_decode_times = msgspec.json.Decoder(_Times).decode


class Waiting(NamedTuple):
    messages: int
    since: int


class Parked(NamedTuple):
    since: int
    run_id: str


class Figures(NamedTuple):
    """Times are the store's, in milliseconds."""

    now: int
    runs: dict[Status, int]
    counts: dict[str, int]
    oldest_parked: Parked | None
    queues: dict[str, Waiting]
    """Every queue that has ever had a message."""
    unsent: Waiting
    oldest_timer: int | None
    pulse: int | None
    workers: int


def figures(store: RedisStore) -> Figures:
    keys, now = store.keys, store.now()
    counts, queues, pulse, workers, *runs = _ask(
        store,
        [
            ("HGETALL", keys.counts),
            ("HGETALL", keys.queues),
            ("HGET", keys.pulse, "at"),
            ("ZCOUNT", keys.workers, f"({now}", "+inf"),
            *(("ZCARD", keys.status(status)) for status in Status),
        ],
    )
    return Figures(
        now=now,
        runs=dict(zip(Status, runs, strict=True)),
        counts={name.decode(): int(count) for name, count in counts.items()},
        oldest_parked=_oldest_parked(store),
        queues={name.decode(): _waiting(store, int(n), now) for name, n in sorted(queues.items())},
        unsent=_waiting(store, 0, now),
        oldest_timer=lowest(store, keys.timers, 0, now),
        pulse=pulse and int(pulse),
        workers=workers,
    )


def _waiting(store: RedisStore, queue: int, now: int) -> Waiting:
    base, mail = queue * QUEUE_SPAN, store.keys.mail
    count = store.command("ZCOUNT", mail, base, f"({base + QUEUE_SPAN}")
    # A time of 0 means "at once", and says nothing of age.
    first = lowest(store, mail, base + 1, base + now) if count else None
    return Waiting(count, now if first is None else first - base)


def _oldest_parked(store: RedisStore) -> Parked | None:
    """The index is in order of starting, and no run can have parked before it started."""
    index, after = store.keys.status(Status.NEEDS_HUMAN), "-"
    oldest: Parked | None = None
    for _ in range(MOST_PARKED_READ // PAGE):
        page = store.command("ZRANGEBYLEX", index, after, "+", "LIMIT", 0, PAGE)
        ids = [run_id.decode() for run_id in page]
        headers = _ask(store, [("HGET", store.keys.run(run_id), "header") for run_id in ids])
        for run_id, header in zip(ids, headers, strict=True):
            try:
                times = _decode_times(header or b"")
            except ValueError:
                # That is for `sagas verify` to name.
                continue
            if oldest and times.started_at > oldest.since:
                return oldest
            if oldest is None or times.updated_at < oldest.since:
                oldest = Parked(times.updated_at, run_id)
        if len(ids) < PAGE:
            break
        after = f"({ids[-1]}"
    return oldest


def _ask(store: RedisStore, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
    with store._reaching(), store.client.pipeline(transaction=False) as pipeline:
        for words in commands:
            pipeline.execute_command(*words)
        return list(pipeline.execute())
