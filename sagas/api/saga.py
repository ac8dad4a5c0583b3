"""A named plan that can be started."""

import asyncio
from typing import Any, Generic, TypeVar

from sagas.api.backend import Backend, BackendSource, require_label
from sagas.api.decisions import require_reason
from sagas.api.run import Run
from sagas.authoring.tracing import Blueprint

In = TypeVar("In")
R = TypeVar("R")


class Saga(Generic[In, R]):
    """What `@shop.saga` makes of a function."""

    def __init__(self, blueprint: Blueprint, backend: BackendSource) -> None:
        self._blueprint, self._backend = blueprint, backend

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
        value = self._blueprint.input.from_python(input)
        return start(self._backend(), self._blueprint, value, key=key, by=by, reason=reason)


def check_start(
    blueprint: Blueprint, value: Any, key: str | None, by: str | None, reason: str | None
) -> tuple[bytes, str]:
    """The validated input as JSON, and its fingerprint."""
    for name, label in (("key", key), ("by", by)):
        if label is not None:
            require_label(label, name)
    require_reason(reason)
    text = blueprint.input.to_json(value)
    return text, blueprint.input.fingerprint(value, blueprint.name) if key else ""


def start(
    backend: Backend,
    blueprint: Blueprint,
    value: Any,
    *,
    key: str | None,
    by: str | None = None,
    reason: str | None = None,
) -> Run[Any]:
    text, fingerprint = check_start(blueprint, value, key, by, reason)
    run_id, _ = backend.engine.start(
        blueprint.plan, text, key=key, fingerprint=fingerprint, by=by, reason=reason
    )
    return Run(backend, run_id, key)


class AsyncSaga(Generic[In, R]):
    """`saga.aio`: the same call, which does not block the event loop."""

    def __init__(self, saga: Saga[In, R]) -> None:
        self._saga = saga

    async def start(
        self, input: In, *, key: str | None = None, by: str | None = None, reason: str | None = None
    ) -> Run[R]:
        return await asyncio.to_thread(self._saga.start, input, key=key, by=by, reason=reason)
