"""Finding runs, with or without a Celery app."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Unpack

from sagas.api.backend import (
    DEFAULT_LEASE_SECONDS,
    DEFAULT_NAMESPACE,
    Backend,
    open_archive,
    require_label,
    require_settings,
)
from sagas.api.listing import Filters, make_filter, summaries
from sagas.api.run import Run
from sagas.core.errors import NotFound
from sagas.engine.engine import Engine
from sagas.engine.ports import Durability
from sagas.store.redis.durability import choose_durability
from sagas.store.redis.store import RedisStore

if TYPE_CHECKING:
    from sqlalchemy import URL

_ASYNC_BATCH = 50


class Directory(ABC):
    """The runs of one namespace."""

    @abstractmethod
    def _backend(self) -> Backend: ...

    @property
    def aio(self) -> "AsyncDirectory":
        return AsyncDirectory(self)

    def get(self, run_id: str) -> Run[Any]:
        """Raises `NotFound` if there is no such run."""
        if not (isinstance(run_id, str) and run_id.isascii() and run_id.isalnum()):
            raise NotFound(f"{run_id!r:.80} is not a run's id. For a start key, use find(key=).")
        backend = self._backend()
        return Run(backend, run_id, backend.load(run_id, whole=False).state.header.key)

    def find(self, *, key: str) -> Run[Any] | None:
        """The run that was started with this key."""
        backend = self._backend()
        found = backend.engine.insist(partial(backend.engine.store.find, require_label(key, "key")))
        return Run(backend, found[0], key) if found else None

    def runs(self, **filters: Unpack[Filters]) -> Iterator[Run[Any]]:
        """Newest first, fetched as you go. To go on later, give the last one's id as `before`."""
        backend = self._backend()
        found = summaries(backend, make_filter(backend, filters))
        return (Run(backend, summary.run_id, summary.key) for summary in found)


class AsyncDirectory:
    """`shop.aio` and `client.aio`: the same calls, which do not block the event loop."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory

    async def get(self, run_id: str) -> Run[Any]:
        return await asyncio.to_thread(self._directory.get, run_id)

    async def find(self, *, key: str) -> Run[Any] | None:
        return await asyncio.to_thread(self._directory.find, key=key)

    async def runs(self, **filters: Unpack[Filters]) -> AsyncIterator[Run[Any]]:
        runs = await asyncio.to_thread(self._directory.runs, **filters)
        while batch := await asyncio.to_thread(list, islice(runs, _ASYNC_BATCH)):
            for run in batch:
                yield run


class Client(Directory):
    """Reads and repairs runs with only the store's URL. Keepers send the messages that it owes."""

    def __init__(
        self,
        store_url: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        min_replicas: int = 0,
        durability: Durability | None = None,
        archive: "str | URL | None" = None,
    ) -> None:
        require_settings(namespace, min_replicas)
        store = RedisStore(
            store_url,
            namespace,
            min_replicas=min_replicas,
            durability=choose_durability(durability),
        )
        lease = DEFAULT_LEASE_SECONDS * 1000
        archived = open_archive(archive, store, None)
        engine = Engine(
            archived.store if archived else store, None, namespace=namespace, lease=lease
        )
        self._wired = Backend(engine, redis=store, archive=archived)

    def _backend(self) -> Backend:
        return self._wired
