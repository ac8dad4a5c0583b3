"""Finds runs by id, key or filter: with a `Sagas`, or with a `Client` and no Celery app."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from sagas.api import answers
from sagas.api.backend import (
    DEFAULT_LEASE_SECONDS,
    DEFAULT_NAMESPACE,
    Backend,
    open_archive,
    require_settings,
)
from sagas.api.listing import Filters, make_filter, summaries
from sagas.api.run import Run
from sagas.core.errors import NotFound
from sagas.core.validation import require_label
from sagas.engine.engine import Engine
from sagas.engine.ports import Durability
from sagas.store.redis.durability import choose_durability
from sagas.store.redis.store import RedisStore

if TYPE_CHECKING:
    from sqlalchemy import URL

T = TypeVar("T")

_ASYNC_BATCH = 50


class RunFinder(ABC):
    """Finds the runs of one namespace. It is the base of `Sagas`, `Client` and `Harness`."""

    @abstractmethod
    def _backend(self) -> Backend: ...

    @property
    def aio(self) -> "AsyncRunFinder":
        """The same methods as coroutines, which don't block the event loop."""
        return AsyncRunFinder(self)

    def get(self, run_id: str) -> Run[Any]:
        """Get a run by its id.

        Args:
            run_id: The run's `id`. For a start key, use `find`.

        Returns:
            A handle on the run.

        Raises:
            NotFound: There is no such run.
            StoreUnavailable: The store can't be reached.
        """
        if not (isinstance(run_id, str) and run_id.isascii() and run_id.isalnum()):
            raise NotFound(f"{run_id!r:.80} is not a run's id. For a start key, use find(key=).")
        backend = self._backend()
        return Run(backend, run_id, backend.load(run_id, whole=False).state.header.key)

    def find(self, *, key: str) -> Run[Any] | None:
        """Find a run by its start key.

        Args:
            key: The key that the run was started with.

        Returns:
            A handle on the run, or `None` if no run has this key.

        Raises:
            InvalidInput: The key is not a line of up to 200 characters.
            StoreUnavailable: The store can't be reached.
        """
        backend = self._backend()
        found = backend.engine.insist(partial(backend.engine.store.find, require_label(key, "key")))
        return Run(backend, found[0], key) if found else None

    def runs(self, **filters: Unpack[Filters]) -> Iterator[Run[Any]]:
        """List the runs that match every filter given, in Redis and in the archive.

        Args:
            status: Only runs with this status.
            saga: Only runs of the saga or planner with this name.
            step: Only runs that have begun the step with this name. With `reason_code`, or the
                status `needs_human`, it must be the step that is in trouble.
            reason_code: Only runs whose reason has this code.
            key_prefix: Only runs whose start key begins with this.
            meta: Only runs that were started with all of these labels.
            incident: Only the runs of the incident with this id, which `sagas incidents` lists.
            since: Only runs started at or after this time: a `datetime` with a time zone, or a
                `timedelta` for that long ago.
            until: Only runs started before this time.
            before: Only runs older than the one with this id. Use it to fetch the next page.

        Returns:
            An iterator of runs, newest first, which fetches them as you go.

        Raises:
            InvalidInput: A filter is not valid.
            StoreUnavailable: The store or the archive can't be reached.
        """
        backend = self._backend()
        found = summaries(backend, make_filter(backend, filters))
        return (Run(backend, summary.run_id, summary.key) for summary in found)

    def complete(self, key: str, output: object = None, *, by: str | None = None) -> Run[Any]:
        """Say that an accepted call has taken effect. It is safe to repeat.

        If the run has gone on as if the call had failed, it parks for a person.

        Args:
            key: The call's `ctx.key`.
            output: What the step would have returned, as its own type or as JSON values.
            by: Who answered, for the journal. The default is the login name.

        Returns:
            A handle on the call's run, once the answer is recorded.

        Raises:
            NotFound: No call of a step with `accepts=` has this key.
            InvalidInput: The output is not of the step's type, or an argument is not valid.
            Refused: Only the app's code can validate the output.
            StoreUnavailable: The store can't be reached. Repeat the call.
        """
        backend = self._backend()
        header = answers.complete(backend, key, output, by).after.state.header
        return Run(backend, header.run_id, header.key)

    def reject(self, key: str, reason: str = "", *, by: str | None = None) -> Run[Any]:
        """Say that an accepted call has had no effect, and never will. It is safe to repeat.

        If the run has gone on as if the call had taken effect, it parks for a person.

        Args:
            key: The call's `ctx.key`.
            reason: Why, for the run's report. The run's secrets are masked in it. Without the keys
                to do that, it is left out.
            by: Who answered, for the journal. The default is the login name.

        Returns:
            A handle on the call's run, once the answer is recorded.

        Raises:
            NotFound: No call of a step with `accepts=` has this key.
            InvalidInput: An argument is not valid.
            StoreUnavailable: The store can't be reached. Repeat the call.
        """
        backend = self._backend()
        header = answers.reject(backend, key, reason, by).after.state.header
        return Run(backend, header.run_id, header.key)


class AsyncRunFinder:
    """`shop.aio` and `client.aio`: the same methods, for async code."""

    def __init__(self, finder: RunFinder) -> None:
        self._finder = finder

    async def _call(self, function: Callable[[], T]) -> T:
        return await self._finder._backend().engine.host.call_async(function)

    async def get(self, run_id: str) -> Run[Any]:
        """`Client.get`, for async code."""
        return await self._call(partial(self._finder.get, run_id))

    async def find(self, *, key: str) -> Run[Any] | None:
        """`Client.find`, for async code."""
        return await self._call(partial(self._finder.find, key=key))

    async def complete(self, key: str, output: object = None, *, by: str | None = None) -> Run[Any]:
        """`Client.complete`, for async code."""
        return await self._call(partial(self._finder.complete, key, output, by=by))

    async def reject(self, key: str, reason: str = "", *, by: str | None = None) -> Run[Any]:
        """`Client.reject`, for async code."""
        return await self._call(partial(self._finder.reject, key, reason, by=by))

    async def runs(self, **filters: Unpack[Filters]) -> AsyncIterator[Run[Any]]:
        """`Client.runs`, for async code."""
        runs = await asyncio.to_thread(self._finder.runs, **filters)
        while batch := await asyncio.to_thread(list, islice(runs, _ASYNC_BATCH)):
            for run in batch:
                yield run


class Client(RunFinder):
    """Reads runs and makes decisions on them, with none of the app's code.

    It has no broker. If a decision leads to a call, a worker's keeper sends the message.

    Args:
        store_url: The URL of the Redis that holds the runs.
        namespace: The namespace that the app gave its `Sagas`.
        min_replicas: How many Redis replicas must confirm a start, a claim or a decision.
        durability: `"verify"` checks that Redis keeps every write that it acknowledges. `"trust"`
            takes your word for it. `"lossy"` accepts losses, and holds unfinished runs for a person
            after a restart or failover. The default is `$SAGAS_DURABILITY`, or else `"verify"`.
        archive: The URL of the app's archive, to read runs that have left Redis.

    Raises:
        InvalidPlan: `namespace`, `min_replicas` or `durability` is not valid.
        InvalidInput: A URL is not valid.
    """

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
