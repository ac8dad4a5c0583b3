"""`Planner`: reviews the plans that an agent proposes, and starts those that pass."""

import dataclasses
from functools import cached_property, partial
from types import EllipsisType
from typing import Any, Generic, TypeVar

import msgspec

from sagas.api.backend import BackendSource
from sagas.api.run import Run
from sagas.api.starting import Lockable, Meta, PreparedStart, check_start
from sagas.authoring.planner.menu import Offers, proposal_schema
from sagas.authoring.planner.review import review
from sagas.core.errors import InvalidPlan
from sagas.core.notes import plain
from sagas.core.plan import picked_fields
from sagas.core.validation import require_meta
from sagas.engine.starting import StartRequest
from sagas.engine.yielding import in_loops_thread
from sagas.reports.models import Review

In = TypeVar("In")
R = TypeVar("R")


def _shown(verdict: Review) -> Review:
    return dataclasses.replace(verdict, args=plain(verdict.args))


class Planner(Lockable[In], Generic[In, R]):
    """A saga whose plan an agent proposes. `@shop.planner` makes one; don't construct it yourself.

    Args:
        offers: The menu that was recorded from the function.
        backend: Returns the engine to start runs on.
    """

    def __init__(self, offers: Offers, backend: BackendSource) -> None:
        self._traced = self._offers = offers
        self._backend = backend

    @property
    def name(self) -> str:
        """The name that was given to `@shop.planner`."""
        return self._offers.name

    @property
    def aio(self) -> "AsyncPlanner[In, R]":
        """The same methods as coroutines, which don't block the event loop."""
        return AsyncPlanner(self)

    def __repr__(self) -> str:
        return f"<planner {self.name}>"

    def schema(self, input: In | EllipsisType = ...) -> dict[str, Any]:
        """Describe the proposals that the menu allows.

        Args:
            input: The input that the proposal is for. With it, a bound that comes from the input
                is given as its value, and not by name. No secret of the input is shown.

        Returns:
            A JSON Schema, to give to a model as a tool's parameters.

        Raises:
            InvalidInput: The input is not valid.
        """
        return self._schema(input if input is ... else self._offers.input.from_caller(input))

    def review(self, proposal: object, input: In) -> Review:
        """Check a proposal as `start` would, without starting it or using the store.

        Args:
            proposal: The agent's plan, as JSON values, text or bytes.
            input: The run's input, of the type that the function declares.

        Returns:
            The verdict. Its `accepted` says whether `start` would run the proposal, and its
                `feedback` is text to give back to the agent.

        Raises:
            InvalidInput: The input is not valid.
        """
        return self._review(proposal, self._offers.input.from_caller(input))

    def start(
        self,
        proposal: object,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
        meta: Meta | None = None,
    ) -> Run[R]:
        """Review a proposal and, if it is accepted, start a run of it.

        Args:
            proposal: The agent's plan, as JSON values, text or bytes.
            input: The run's input, of the type that the function declares.
            key: Your name for the run, of up to 200 characters. The same key, plan and input give
                the same run, so give one wherever the call may be repeated.
            by: Who started it, for the journal.
            reason: Why, for the journal.
            meta: Up to 16 labels, such as `{"tenant": "acme"}`, for `ctx.meta` and for listings.
                They are stored in clear.

        Returns:
            A handle on the run. Call its `wait` for the outcome.

        Raises:
            InvalidPlan: The proposal was refused. The error's `review` says why.
            InvalidInput: An argument is not valid.
            Conflict: The key has started a run with another plan, input or meta.
            StoreUnavailable: The store can't be reached, or can't take the run. The run may exist,
                so repeat the call with the same key.
        """
        prepare = partial(self._prepare_start, proposal, input, by, reason, meta, key)
        return in_loops_thread(prepare).start()

    def start_on_commit(
        self,
        tx: object,
        proposal: object,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
        meta: Meta | None = None,
    ) -> Run[R]:
        """Review a proposal now, and start it if and only if your transaction commits.

        The start is written to the outbox inside `tx`, so it works while Redis is unreachable.

        Args:
            tx: A SQLAlchemy session or connection, or `django.db.connection` inside `atomic`.
            proposal: The agent's plan, as JSON values, text or bytes.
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
            InvalidPlan: `Sagas` was given no `outbox`, or the proposal was refused.
            Conflict: The outbox has this key with another saga, input or meta.
            StoreUnavailable: The outbox can't be reached, or has not been migrated.
        """
        # Imported here, since it brings in SQLAlchemy.
        from sagas.api import on_commit

        return on_commit.start(
            tx, key, partial(self._prepare_start, proposal, input, by, reason, meta)
        )

    def _prepare_start(
        self,
        proposal: object,
        input: In,
        by: str | None,
        reason: str | None,
        meta: Meta | None,
        key: str | None,
    ) -> PreparedStart:
        value = self._offers.input.from_caller(input)
        return self._prepare(proposal, value, key=key, by=by, reason=reason, meta=meta)

    def _schema(self, value: Any) -> dict[str, Any]:
        return proposal_schema(self._offers, value if value is ... else self._as_json(value))

    def _review(self, proposal: object, value: Any) -> Review:
        return _shown(review(self._offers, proposal, self._as_json(value))[0])

    def _as_json(self, value: Any) -> Any:
        return msgspec.json.decode(self._offers.input.to_json(value, self._picked))

    @cached_property
    def _picked(self) -> frozenset[str]:
        return picked_fields(self._offers.document)

    def _prepare(
        self,
        proposal: object,
        value: Any,
        *,
        key: str | None,
        by: str | None,
        reason: str | None,
        meta: Meta | None = None,
    ) -> PreparedStart:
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
        labels = require_meta(meta)
        meaning = [
            [step.id for step in plan.steps],
            plain(verdict.args),
            *([labels] if labels else []),
        ]
        fingerprint = codec.fingerprint(value, self.name, vault.digests, meaning) if key else ""
        reviewed = msgspec.json.encode(verdict)
        terms = {"meta": labels, **self._offers.queues.terms(value)}
        request = StartRequest(plan, text, key, fingerprint, by, reason, reviewed, **terms)
        return PreparedStart(backend, request)


class AsyncPlanner(Generic[In, R]):
    """`planner.aio`: the methods that start runs, for async code."""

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
        meta: Meta | None = None,
    ) -> Run[R]:
        """`Planner.start`, for async code."""
        planner = self._planner
        start = partial(planner.start, proposal, input, key=key, by=by, reason=reason, meta=meta)
        return await planner._backend().engine.host.call_async(start)

    async def start_on_commit(
        self,
        tx: object,
        proposal: object,
        input: In,
        *,
        key: str | None = None,
        by: str | None = None,
        reason: str | None = None,
        meta: Meta | None = None,
    ) -> Run[R]:
        """Review a proposal now, and start it if and only if your transaction commits.

        The start is written to the outbox inside `tx`, so it works while Redis is unreachable.

        Args:
            tx: A SQLAlchemy `AsyncSession` or `AsyncConnection`.
            proposal: The agent's plan, as JSON values, text or bytes.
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
            InvalidPlan: `Sagas` was given no `outbox`, or the proposal was refused.
            Conflict: The outbox has this key with another saga, input or meta.
            StoreUnavailable: The outbox can't be reached, or has not been migrated.
        """
        from sagas.api import on_commit

        prepare = partial(self._planner._prepare_start, proposal, input, by, reason, meta)
        return await on_commit.start_async(tx, key, prepare)
