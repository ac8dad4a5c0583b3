"""Signals wait in the run, one line for each name, until a `wait_for` takes them."""

from sagas.core import events as e
from sagas.core import signals
from sagas.core.commands import Signal
from sagas.core.decide.draft import Draft
from sagas.core.errors import Refused
from sagas.core.ids import digest
from sagas.core.limits import MAX_STEPS, MAX_WAITING_SIGNALS
from sagas.core.state import State


def _key(command: Signal) -> str | None:
    return digest(command.key)[:16] if command.key else None


def is_repeat(state: State, command: Signal) -> bool:
    return signals.has_key(state, command.name, _key(command))


def receive(draft: Draft, command: Signal) -> None:
    header, (waiting, keys) = draft.header, signals.counts(draft.state, command.name)
    if header.status.ended or header.unwinding or header.abandoned:
        raise Refused(f"the run is {header.status}, and waits for no more signals.")
    if waiting >= MAX_WAITING_SIGNALS or keys >= MAX_STEPS:
        raise Refused(
            f'{MAX_WAITING_SIGNALS:,} "{command.name}" signals are waiting, or {MAX_STEPS:,} have '
            "come, which is the limit."
        )
    signed, overflows = (command.by, command.reason), signals.is_full(draft.state, command.name)
    draft.emit(
        e.Signalled(draft.now, *signed, command.name, command.value, _key(command), overflows)
    )
