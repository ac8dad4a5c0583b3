"""Counts and lists runs, and empties queues, directly in Redis, which no public name can do."""

import redis

from saga_catalogue.policy import FULFILMENT, PAYMENTS
from sagas import Status, StoreUnavailable
from sagas.api.backend import DEFAULT_NAMESPACE
from sagas.store.redis.connection import connect
from sagas.store.redis.keys import Keys

QUEUES = (PAYMENTS, FULFILMENT)


class RawRedis:
    def __init__(self, url: str) -> None:
        self._redis = connect(url)
        self._keys = Keys(DEFAULT_NAMESPACE)

    def count(self) -> tuple[int, int]:
        """How many runs have ended, and how many have not."""
        batch = self._redis.pipeline()
        for status in Status:
            batch.zcard(self._keys.status(status))
        counts = dict(zip(Status, self._execute(batch), strict=True))
        ended = sum(count for status, count in counts.items() if status.ended)
        return ended, sum(counts.values()) - ended

    def run_ids(self) -> list[str]:
        """List runs from their keys, so that one which fell out of the indexes is found too."""
        prefix = self._keys.run("")
        keys = set(self._redis.scan_iter(f"{prefix}*", count=5000))
        return sorted(key.decode().removeprefix(prefix) for key in keys)

    def purge(self) -> int:
        """Empty the queues. Gives how many messages they held."""
        batch = self._redis.pipeline()
        for queue in QUEUES:
            batch.llen(queue)
        batch.delete(*QUEUES)
        return sum(self._execute(batch)[:-1])

    def close(self) -> None:
        self._redis.close()

    def _execute(self, batch: redis.client.Pipeline) -> list[int]:
        try:
            return batch.execute()
        except (redis.ConnectionError, redis.TimeoutError) as error:
            raise StoreUnavailable(str(error)) from error
