"""Calls whose worker went silent: finding them, for the log, the trace and Flower."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from sagas.core import events as e
from sagas.core.commands import Slot
from sagas.core.decide.operation import claimed_slot
from sagas.core.enums import Answer, Outcome
from sagas.core.ids import call_name
from sagas.core.messages import CallMessage
from sagas.core.state import Claim, State
from sagas.engine import telemetry
from sagas.engine.telemetry import About

log = logging.getLogger("sagas")


class LostCall(NamedTuple):
    message: CallMessage
    claim: Claim
    note: str

    @property
    def word(self) -> str:
        return Answer.ERROR.value if self.message.probe else Outcome.UNKNOWN.value


@runtime_checkable
class Monitored(Protocol):
    """A transport whose tasks somebody may be watching."""

    def show_failed(self, loss: LostCall) -> None: ...


def losses(before: State, tick: Sequence[e.Event]) -> Iterator[LostCall]:
    """The claims that a keeper's tick gave up."""
    for event in tick:
        if isinstance(event, e.LeaseLost | e.ProbeAnswered):
            op = before.op(event.step, event.operation)
            assert op.claim
            message = _message_for(before, claimed_slot(event.step, event.operation, op))
            yield LostCall(
                message, op.claim, f"{op.claim.worker} gave no report, and its lease ran out"
            )


def unreported(state: State, note: str) -> Iterator[LostCall]:
    """Each call that has been claimed and not heard of since."""
    for step_id, operation, op in state.active_ops():
        if op.claim:
            yield LostCall(
                _message_for(state, claimed_slot(step_id, operation, op)), op.claim, note
            )
        for doubt in op.doubts:
            if doubt.silent:
                claim = Claim(doubt.number, doubt.worker, doubt.task, doubt.claimed_at)
                yield LostCall(
                    _message_for(state, Slot(step_id, operation, doubt.number, False)), claim, note
                )


def _message_for(state: State, slot: Slot) -> CallMessage:
    task = call_name(state.plan.step(slot.step).step, slot.operation, probe=slot.probe)
    where = (slot.step, slot.operation, slot.number, slot.probe)
    return CallMessage(state.header.run_id, state.header.key, task, None, *where)


def record(before: State, loss: LostCall) -> None:
    """Note a lost call in the log, and in the run's trace."""
    message = loss.message
    with (
        About(message.run_id, message.slot),
        telemetry.calling(before.header, message.slot, message.task, loss.claim.at) as span,
    ):
        log.warning("Run %s has lost its call to %s: %s.", message.run_id, message.task, loss.note)
        span.finish(loss.word, loss.note)
