"""Hand-off: claiming a run's next call in the commit that reports the last one.

The next call then needs no message. `Executor.handle` has the loop, and this module chooses
whether there is a next call that may be made so.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from sagas.core.commands import Slot
from sagas.core.decide.draft import Draft
from sagas.core.decide.operation import key_outlasts
from sagas.core.enums import DO, READONLY
from sagas.core.events import Intent
from sagas.core.journal import Payload
from sagas.core.messages import CallMessage, queued_calls
from sagas.engine.call import CallResult, WantedCall, difference, prepare
from sagas.engine.engine import Engine
from sagas.engine.ports import StepCode
from sagas.engine.snapshot import FRESH_SECONDS, Snapshot

# Past either, the worker goes back to its queue, so that one long run starves no other.
MOST_CALLS = 50
LONGEST_SECONDS = 1.0


class Relay(Protocol):
    """A worker's means of running a task for which there is no message."""

    longest: float
    """For how many seconds it may go from call to call."""

    def accepts(self, message: CallMessage) -> bool:
        """Whether a message for this call could have come here, and would have run at once."""

    def run(self, message: CallMessage, task: str, work: Callable[[], CallResult]) -> None:
        """Run `work` as the task with the id `task`."""


def descends(task: str, first: str) -> bool:
    """Whether a task was handed off from `first`, the only one that the main process knows."""
    return task.startswith(f"{first}+")


def as_if_committed(before: Snapshot, draft: Draft, payloads: Sequence[Payload]) -> Snapshot:
    known = before.stored.payloads | {each.ref: each.stored for each in payloads}
    return Snapshot(draft.state, replace(before.stored, payloads=known), before.asked_at)


def can_lose_report(before: Snapshot, slot: Slot) -> bool:
    """Whether losing this call's report would cost no more than one safe repeat.

    Only then may a workflow's function run before the report is stored, since it is the user's
    code and may kill the process.
    """
    state = before.state
    op, policy = state.op(slot.step, slot.operation), state.policy(slot.step, slot.operation)
    # With other branches under way the commit often loses a race, which wastes the function's turn.
    alone = slot.operation is DO and len(state.header.active) == 2
    if not (alone and op.attempts == 1 and policy.retries) or policy.accepts:
        return False
    repeat_at = before.stored.now + before.leap + policy.timeout + policy.backoff
    repeat_at += 2 * state.header.lease
    repeatable = policy.idempotent and key_outlasts(state.header, op, policy, repeat_at)
    return repeatable or state.plan.declaration(slot.step).kind is READONLY


class HandOff(NamedTuple):
    """The chain of calls that follow from one message, so far."""

    engine: Engine
    find_code: Callable[[str], StepCode | None]
    relay: Relay
    worker: str
    first_task: str
    began_at: float
    calls: int = 0

    def next_call(
        self, before: Snapshot, report: Draft, payloads: Sequence[Payload]
    ) -> WantedCall | None:
        """The call to claim together with a report that is decided, and not yet committed."""
        host, state = self.engine.host, report.state
        if self.calls >= MOST_CALLS or host.monotonic() >= self.began_at + self.relay.longest:
            return None
        message = self._newly_queued(report)
        code = message and self.find_code(state.plan.step(message.step).step)
        if not (message and code):
            return None
        planned, slot = state.plan.declaration(message.step), message.slot
        # A rule or a read is the user's code, and must not hold up the report of another call.
        actual = code.declaration
        reads = actual.before and slot.operation is DO
        if difference(planned, actual, slot) or actual.approval == "rule" or reads:
            return None
        try:
            prepared = prepare(self.engine, as_if_committed(before, report, payloads), slot, code)
        except Exception:
            # The call gets a message, and whoever receives that meets the trouble and records it.
            return None
        if host.monotonic() - before.asked_at >= FRESH_SECONDS:
            return None
        return WantedCall(message, f"{self.first_task}+{self.calls + 1}", code, prepared)

    def _newly_queued(self, report: Draft) -> CallMessage | None:
        """A call that this very report has queued. Any other has a message on its way."""
        calls = queued_calls(report.state)
        for event in report.events:
            if type(event) is not Intent:
                continue
            for call in calls:
                is_new = (call.step, call.operation) == (event.step, event.operation)
                if is_new and not call.probe and self.relay.accepts(call):
                    return call
        return None
