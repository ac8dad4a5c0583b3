"""A menu that agents' proposals are checked against, and started from."""

import asyncio
import hashlib
import json
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec

from sagas.api.backend import BackendSource
from sagas.api.launch import Launch, check_start
from sagas.api.locking import Lockable, locks_for
from sagas.api.run import Run
from sagas.authoring.menu import Offers
from sagas.authoring.menu_schema import proposal_schema
from sagas.authoring.review import review
from sagas.core.errors import InvalidPlan
from sagas.core.plan import RunPlan
from sagas.core.report import Review

In = TypeVar("In")
R = TypeVar("R")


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
        codec = self._offers.input
        return self._review(proposal, codec.to_json(codec.from_python(input)))[0]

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
        value = self._offers.input.from_python(input)
        return self._prepare(proposal, value, key=key, by=by, reason=reason)

    def _review(self, proposal: object, input: bytes) -> tuple[Review, RunPlan | None]:
        return review(self._offers, proposal, msgspec.json.decode(input))

    def _prepare(
        self, proposal: object, value: Any, *, key: str | None, by: str | None, reason: str | None
    ) -> Launch:
        backend = self._backend()
        backend.before_start()
        text, fingerprint = check_start(backend.engine.vault, self._offers, value, key, by, reason)
        verdict, plan = self._review(proposal, text)
        if plan is None:
            error = InvalidPlan(verdict.feedback)
            error.review = verdict
            raise error
        fingerprint, mark, of_secrets = fingerprint.partition(":")
        # Two wordings of one plan are the same start.
        meaning = json.dumps(
            [fingerprint, [step.id for step in plan.steps], verdict.args], sort_keys=True
        )
        fingerprint = hashlib.sha256(meaning.encode()).hexdigest()[:24] + mark + of_secrets
        reviewed = msgspec.json.encode(verdict)
        return Launch(
            backend,
            plan,
            text,
            key,
            fingerprint,
            by,
            reason,
            locks_for(self._offers, value),
            reviewed,
        )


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
