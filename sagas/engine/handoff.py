"""Claiming a run's next call in the commit that reports the last, so that it needs no message."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from sagas.core.commands import ClaimCall
from sagas.core.decide.draft import Draft
from sagas.core.events import Intent
from sagas.core.journal import Payload
from sagas.core.messages import CallMessage, queued_calls
from sagas.engine.call import CallResult, PreparedCall, difference, prepare
from sagas.engine.engine import Engine
from sagas.engine.ports import StepCode
from sagas.engine.snapshot import FRESH_SECONDS, Snapshot

# Past either, the worker goes back to its queue, so that one long run starves no other.
MOST_CALLS = 50
LONGEST_SECONDS = 1.0


class Relay(Protocol):
    """A worker's means of running a task for which there is no message."""

    def accepts(self, message: CallMessage) -> bool:
        """Whether a message for it could have come here, and would have run at once."""

    def run(self, message: CallMessage, task: str, work: Callable[[], CallResult]) -> None: ...


class Offer(NamedTuple):
    message: CallMessage
    task: str
    code: StepCode
    prepared: PreparedCall


def descends(task: str, first: str) -> bool:
    """A worker's main process knows only the first task, and must be able to report the rest."""
    return task.startswith(f"{first}+")


class Stint:
    """The calls that follow from one message."""

    def __init__(
        self,
        engine: Engine,
        find_code: Callable[[str], StepCode | None],
        relay: Relay,
        worker: str,
        first: str,
    ) -> None:
        self._engine, self._find_code, self.relay = engine, find_code, relay
        self._worker, self._first = worker, first
        self._ends_at, self._calls = engine.host.monotonic() + LONGEST_SECONDS, 0
        self.offer: Offer | None = None
        self.cut_short = False
        """Whether `follow` raised, and so kept the report from being committed."""

    def follow(
        self, fresh: Sequence[Payload], before: Snapshot, draft: Draft
    ) -> tuple[ClaimCall, list[Payload]] | None:
        """Asked again whenever the report is decided again. The last answer stays in `offer`."""
        self.cut_short = True
        claim = self._claim(fresh, before, draft)
        self.cut_short = False
        return claim

    def _claim(
        self, fresh: Sequence[Payload], before: Snapshot, draft: Draft
    ) -> tuple[ClaimCall, list[Payload]] | None:
        self.offer, host = None, self._engine.host
        if self._calls >= MOST_CALLS or host.monotonic() >= self._ends_at:
            return None
        message = self._next(draft)
        code = message and self._find_code(draft.state.plan.step(message.step).step)
        if not (message and code):
            return None
        planned, slot = draft.state.plan.declaration(message.step), message.slot
        # An approval rule is the user's code, and must not hold up the report of another call.
        if difference(planned, code.declaration, slot) or code.declaration.approval == "rule":
            return None
        payloads = before.stored.payloads | {each.ref: each.stored for each in fresh}
        coming = Snapshot(draft.state, replace(before.stored, payloads=payloads), before.asked_at)
        try:
            prepared = prepare(self._engine, coming, slot, code)
        except Exception:
            # The call gets a message, and whoever receives that meets the trouble and records it.
            return None
        if host.monotonic() - before.asked_at >= FRESH_SECONDS:
            return None
        self._calls += 1
        self.offer = Offer(message, f"{self._first}+{self._calls}", code, prepared)
        args = prepared.new_args
        take = ClaimCall(
            slot, self._worker, self.offer.task, args.ref if args else None, prepared.ask
        )
        return take, [args] if args else []

    def _next(self, draft: Draft) -> CallMessage | None:
        """One that this very decision has queued. Any other has a message on its way."""
        new = [(event.step, event.operation) for event in draft.events if type(event) is Intent]
        calls = {(call.step, call.operation): call for call in queued_calls(draft.state)}
        found = (calls[each] for each in new if each in calls and not calls[each].probe)
        return next(filter(self.relay.accepts, found), None)
