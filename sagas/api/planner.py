"""`Planner`: reviews the plans that an agent proposes, and starts those that pass."""

import asyncio
import dataclasses
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import msgspec

from sagas.api.backend import BackendSource
from sagas.api.run import Run
from sagas.api.starting import Launch, Lockable, check_start, locks_for
from sagas.authoring.planner.menu import Offers, proposal_schema
from sagas.authoring.planner.review import review
from sagas.core.errors import InvalidPlan
from sagas.core.notes import plain
from sagas.core.plan import picked_fields
from sagas.engine.starting import StartRequest
from sagas.reports.models import Review

In = TypeVar("In")
R = TypeVar("R")


def _shown(verdict: Review) -> Review:
    return dataclasses.replace(verdict, args=plain(verdict.args))


class Planner(Lockable[In], Generic[In, R]):
    """What `@shop.planner` makes of a function. A proposal is JSON values, text or bytes."""

    def __init__(self, offers: Offers, backend: BackendSource) -> None:
        self._traced = self._offers = offers
        self._backend = backend

    @property
    def name(self) -> str:
        return self._offers.name

    @property
    def aio(self) -> "AsyncPlanner[In, R]":
        return AsyncPlanner(self)

    def __repr__(self) -> str:
        return f"<planner {self.name}>"

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of a proposal, for a model's tool call."""
        return proposal_schema(self._offers)

    def review(self, proposal: object, input: In) -> Review:
        """What `start` would make of the proposal. It has no effect, and needs no store."""
        return self._review(proposal, self._offers.input.from_caller(input))

    def start(
        self,
        proposal: object,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
    ) -> Run[R]:
        """Raises `InvalidPlan`, with its `review`, unless the proposal is accepted."""
        return self._launch(proposal, input, by, reason, key).start()

    def start_on_commit(
        self,
        tx: object,
        proposal: object,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
    ) -> Run[R]:
        """Review the proposal now, and start it if and only if `tx` commits."""
        # Imported here, since it brings in SQLAlchemy.
        from sagas.api import on_commit

        return on_commit.start(tx, key, partial(self._launch, proposal, input, by, reason))

    def _launch(
        self, proposal: object, input: In, by: str | None, reason: str | None, key: str | None
    ) -> Launch:
        value = self._offers.input.from_caller(input)
        return self._prepare(proposal, value, key=key, by=by, reason=reason)

    def _review(self, proposal: object, value: Any) -> Review:
        text = self._offers.input.to_json(value, self._picked)
        return _shown(review(self._offers, proposal, msgspec.json.decode(text))[0])

    @cached_property
    def _picked(self) -> frozenset[str]:
        return picked_fields(self._offers.document)

    def _prepare(
        self, proposal: object, value: Any, *, key: str | None, by: str | None, reason: str | None
    ) -> Launch:
        backend, codec = self._backend(), self._offers.input
        backend.before_start()
        vault = backend.engine.vault
        text = check_start(vault, codec, value, self._picked, key, by, reason)
        verdict, plan = review(self._offers, proposal, msgspec.json.decode(text))
        if plan is None:
            error = InvalidPlan(verdict.feedback)
            error.review = _shown(verdict)
            raise error
        # Two wordings of one plan are the same start.
        meaning = [[step.id for step in plan.steps], plain(verdict.args)]
        fingerprint = codec.fingerprint(value, self.name, vault.digests, meaning) if key else ""
        reviewed = msgspec.json.encode(verdict)
        locks, timeout = locks_for(self._offers, value)
        request = StartRequest(plan, text, key, fingerprint, by, reason, reviewed, locks, timeout)
        return Launch(backend, request)


class AsyncPlanner(Generic[In, R]):
    """`planner.aio`: the same call, which does not block the event loop."""

    def __init__(self, planner: Planner[In, R]) -> None:
        self._planner = planner

    async def start(
        self,
        proposal: object,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
    ) -> Run[R]:
        start = self._planner.start
        return await asyncio.to_thread(start, proposal, input, key=key, by=by, reason=reason)

    async def start_on_commit(
        self,
        tx: object,
        proposal: object,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
    ) -> Run[R]:
        from sagas.api import on_commit

        launch = partial(self._planner._launch, proposal, input, by, reason)
        return await on_commit.start_async(tx, key, launch)
