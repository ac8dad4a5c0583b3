"""`Saga`: a named plan that can be started."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Generic, TypeVar

from sagas.api import starting
from sagas.api.backend import BackendSource
from sagas.api.run import Run
from sagas.api.schedules import Schedulable
from sagas.api.starting import Lockable, Meta, PreparedStart, check_by_and_reason, prepare
from sagas.authoring.children import Runnable
from sagas.authoring.tracing import Startable
from sagas.core.errors import InvalidInput
from sagas.core.validation import require_label, require_meta
from sagas.engine.schedules.records import Schedule

In = TypeVar("In")
R = TypeVar("R")


class Saga(Lockable[In], Schedulable[In], Runnable[In, R], Generic[In, R]):
    """A saga or a workflow that can be started. `@shop.saga` and `@shop.workflow` make one.

    Args:
        blueprint: What was declared.
        backend: Returns the engine to start runs on.
        schedules: The app's schedules, which `schedule` adds to.
    """

    def __init__(
        self, blueprint: Startable, backend: BackendSource, schedules: dict[str, Schedule]
    ) -> None:
        self._traced = self._own = blueprint
        self._backend, self._schedules = backend, schedules

    @property
    def _blueprint(self) -> Startable:
        return self._own.newest

    @property
    def name(self) -> str:
        """The name that was given to the decorator."""
        return self._blueprint.name

    @property
    def aio(self) -> "AsyncSaga[In, R]":
        """The same methods as coroutines, which don't block the event loop."""
        return AsyncSaga(self)

    def __repr__(self) -> str:
        return f"<{'workflow' if self._own.document.workflow else 'saga'} {self.name}>"

    def start(
        self,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
        meta: Meta | None = None,
    ) -> Run[R]:
        """Start a run, and return once it is stored. Workers then run its steps.

        Args:
            input: The run's input, of the type that the function declares.
            key: Your name for the run, of up to 200 characters. The same key and input give the
                same run, so give one wherever the call may be repeated.
            by: Who started it, for the journal.
            reason: Why, for the journal.
            meta: Up to 16 labels, such as `{"tenant": "acme"}`, for `ctx.meta` and for listings.
                They are stored in clear.

        Returns:
            A handle on the run. Call its `wait` for the outcome.

        Raises:
            InvalidInput: An argument is not valid.
            Conflict: The key has started a run with another saga, input or meta.
            StoreUnavailable: The store can't be reached, or can't take the run. The run may exist,
                so repeat the call with the same key.
            InvalidPlan: The app has `task_always_eager` on.
        """
        return self._prepare_start(input, by, reason, meta, key).start()

    def start_many(
        self,
        inputs: Mapping[str, In],
        *,
        by: str | None = None,
        reason: str | None = None,
        meta: Meta | None = None,
    ) -> dict[str, Run[R]]:
        """Start a run for each key, in batches. It is safe to repeat.

        Args:
            inputs: The input of each run, by its start key.
            by: Who started them, for the journal.
            reason: Why, for the journal.
            meta: Up to 16 labels, such as `{"tenant": "acme"}`, for `ctx.meta` and for listings.
                They are stored in clear.

        Returns:
            A handle on each run, by its key.

        Raises:
            InvalidInput: A key or an input is not valid. No run was started.
            Conflict: Some keys had started a run with another saga, input or meta. The error's
                `keys` lists them, and every other run was started.
            StoreUnavailable: The store can't be reached, or can't take the runs. Some may have
                started, so repeat the whole call.
        """
        if not isinstance(inputs, Mapping):
            raise InvalidInput(
                f"start_many takes a mapping of keys to inputs, not a {type(inputs).__name__}."
            )
        check_by_and_reason(by, reason)
        require_meta(meta)
        backend, starts = self._backend(), {}
        for key, input in inputs.items():
            require_label(key, "each key")
            try:
                starts[key] = self._prepare_start(input, by, reason, meta, key).request
            except InvalidInput as error:
                why = f"nothing was started: for the key {key!r}, {error}"
                raise InvalidInput(why) from error.__cause__
        run_ids = starting.store_all(backend.engine, starts)
        return {key: Run(backend, run_id, key) for key, run_id in run_ids.items()}

    def start_on_commit(
        self,
        tx: object,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
        meta: Meta | None = None,
    ) -> Run[R]:
        """Start a run if and only if your database transaction commits.

        The start is written to the outbox inside `tx`, so it works while Redis is unreachable.

        Args:
            tx: A SQLAlchemy session or connection, or `django.db.connection` inside `atomic`.
            input: The run's input, of the type that the function declares.
            key: Your name for the run, as in `start`. The default is a random one.
            by: Who started it, for the journal.
            reason: Why, for the journal.
            meta: Up to 16 labels, such as `{"tenant": "acme"}`, for `ctx.meta` and for listings.
                They are stored in clear.

        Returns:
            A handle on the run. Until `tx` commits, only its `key` can be used.

        Raises:
            InvalidInput: An argument is not valid, or `tx` is not a transaction on the outbox's
                database.
            InvalidPlan: `Sagas` was given no `outbox`.
            Conflict: The outbox has this key with another saga, input or meta.
            StoreUnavailable: The outbox can't be reached, or has not been migrated.
        """
        # Imported here, since it brings in SQLAlchemy.
        from sagas.api import on_commit

        return on_commit.start(tx, key, partial(self._prepare_start, input, by, reason, meta))

    def _prepare_start(
        self, input: In, by: str | None, reason: str | None, meta: Meta | None, key: str | None
    ) -> PreparedStart:
        value = self._blueprint.input.from_caller(input)
        return prepare(
            self._backend(), self._blueprint, value, key=key, by=by, reason=reason, meta=meta
        )


class AsyncSaga(Generic[In, R]):
    """`saga.aio`: the methods that start runs, for async code."""

    def __init__(self, saga: Saga[In, R]) -> None:
        self._saga = saga

    async def start(
        self,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
        meta: Meta | None = None,
    ) -> Run[R]:
        """`Saga.start`, for async code."""
        start = partial(self._saga.start, input, key=key, by=by, reason=reason, meta=meta)
        return await self._saga._backend().engine.host.call_async(start)

    async def start_many(
        self,
        inputs: Mapping[str, In],
        *,
        by: str | None = None,
        reason: str | None = None,
        meta: Meta | None = None,
    ) -> dict[str, Run[R]]:
        """`Saga.start_many`, for async code."""
        return await asyncio.to_thread(
            self._saga.start_many, inputs, by=by, reason=reason, meta=meta
        )

    async def start_on_commit(
        self,
        tx: object,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
        meta: Meta | None = None,
    ) -> Run[R]:
        """Start a run if and only if your database transaction commits.

        The start is written to the outbox inside `tx`, so it works while Redis is unreachable.

        Args:
            tx: A SQLAlchemy `AsyncSession` or `AsyncConnection`.
            input: The run's input, of the type that the function declares.
            key: Your name for the run, as in `start`. The default is a random one.
            by: Who started it, for the journal.
            reason: Why, for the journal.
            meta: Up to 16 labels, such as `{"tenant": "acme"}`, for `ctx.meta` and for listings.
                They are stored in clear.

        Returns:
            A handle on the run. Until `tx` commits, only its `key` can be used.

        Raises:
            InvalidInput: An argument is not valid, or `tx` is not a transaction on the outbox's
                database.
            InvalidPlan: `Sagas` was given no `outbox`.
            Conflict: The outbox has this key with another saga, input or meta.
            StoreUnavailable: The outbox can't be reached, or has not been migrated.
        """
        from sagas.api import on_commit

        return await on_commit.start_async(
            tx, key, partial(self._saga._prepare_start, input, by, reason, meta)
        )
