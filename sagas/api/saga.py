"""`Saga`: a named plan that can be started."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Generic, TypeVar

from sagas.api import starting
from sagas.api.backend import BackendSource, require_label
from sagas.api.run import Run
from sagas.api.starting import Launch, Lockable, check_by_and_reason, prepare
from sagas.authoring.plan import Blueprint
from sagas.core.errors import InvalidInput

In = TypeVar("In")
R = TypeVar("R")


class Saga(Lockable[In], Generic[In, R]):
    """What `@shop.saga` makes of a function."""

    def __init__(self, blueprint: Blueprint, backend: BackendSource) -> None:
        self._traced = self._blueprint = blueprint
        self._backend = backend

    @property
    def name(self) -> str:
        return self._blueprint.name

    @property
    def aio(self) -> "AsyncSaga[In, R]":
        return AsyncSaga(self)

    def __repr__(self) -> str:
        return f"<saga {self.name}>"

    def start(
        self, input: In, *, key: str | None = None, by: str | None = None, reason: str | None = None
    ) -> Run[R]:
        """Returns once the run is durable. The same key and input give the same run."""
        return self._launch(input, by, reason, key).start()

    def start_many(
        self, inputs: Mapping[str, In], *, by: str | None = None, reason: str | None = None
    ) -> dict[str, Run[R]]:
        """Start a run for each key. Nothing is stored unless every input is valid.

        It is safe to repeat. `Conflict` is raised last, and lists in `keys` those not started.
        """
        if not isinstance(inputs, Mapping):
            raise InvalidInput(
                f"start_many takes a mapping of keys to inputs, not a {type(inputs).__name__}."
            )
        check_by_and_reason(by, reason)
        backend, starts = self._backend(), {}
        for key, input in inputs.items():
            require_label(key, "each key")
            try:
                starts[key] = self._launch(input, by, reason, key).request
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
    ) -> Run[R]:
        """Start if and only if `tx` commits. It needs no Redis until then.

        `tx` is a SQLAlchemy session or connection, or `django.db.connection` inside `atomic`.
        """
        # Imported here, since it brings in SQLAlchemy.
        from sagas.api import on_commit

        return on_commit.start(tx, key, partial(self._launch, input, by, reason))

    def _launch(self, input: In, by: str | None, reason: str | None, key: str | None) -> Launch:
        value = self._blueprint.input.from_caller(input)
        return prepare(self._backend(), self._blueprint, value, key=key, by=by, reason=reason)


class AsyncSaga(Generic[In, R]):
    """`saga.aio`: the same calls, which do not block the event loop."""

    def __init__(self, saga: Saga[In, R]) -> None:
        self._saga = saga

    async def start(
        self, input: In, *, key: str | None = None, by: str | None = None, reason: str | None = None
    ) -> Run[R]:
        return await asyncio.to_thread(self._saga.start, input, key=key, by=by, reason=reason)

    async def start_many(
        self, inputs: Mapping[str, In], *, by: str | None = None, reason: str | None = None
    ) -> dict[str, Run[R]]:
        return await asyncio.to_thread(self._saga.start_many, inputs, by=by, reason=reason)

    async def start_on_commit(
        self,
        tx: object,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
    ) -> Run[R]:
        """`tx` is an `AsyncSession` or an `AsyncConnection`."""
        from sagas.api import on_commit

        return await on_commit.start_async(tx, key, partial(self._saga._launch, input, by, reason))
