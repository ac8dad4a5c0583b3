"""The runs that wait for a person, oldest first. Nothing is written."""

from sagas.core.enums import Status
from sagas.store.redis.scripts import Script
from sagas.store.redis.store import RedisStore

BATCH = 1_000

_REASONS = Script("list_reasons", "flags=no-writes")


def oldest(store: RedisStore, status: Status, count: int) -> list[str]:
    found = store.command("ZRANGEBYLEX", store.keys.status(status), "-", "+", "LIMIT", 0, count)
    return [run_id.decode() for run_id in found]


def parked_by_reason(store: RedisStore, most: int) -> dict[str, list[str]]:
    """The ids of the oldest `most`, under their reasons' codes."""
    keys, after = [store.keys.status(Status.NEEDS_HUMAN), store.keys.run("")], "-"
    found: dict[str, list[str]] = {}
    for read in range(0, most, BATCH):
        words = store.script(_REASONS, keys, after, min(BATCH, most - read)).decode().split()
        for run_id, code in zip(words[::2], words[1::2], strict=True):
            found.setdefault(code, []).append(run_id)
        if len(words) < 2 * BATCH:
            break
        after = f"({words[-2]}"
    return found
