"""Reading a provider's state before a call is claimed, so that the claim can record it.

A read has no effect, so it needs no claim of its own. If its worker dies, the call is still queued,
and its message is sent again.
"""

import logging
from functools import partial
from typing import Any

import msgspec

from sagas.core.commands import NeedsApproval, Reading, ReportFailedRead
from sagas.core.context import Before, CallState
from sagas.core.enums import DO, Outcome
from sagas.core.errors import InvalidInput
from sagas.core.journal import payload_text
from sagas.core.limits import MAX_DIFF_LENGTH, MAX_TEXT_LENGTH
from sagas.core.readings import Reader, StoredReading, decode_reading
from sagas.core.secrets import scrub
from sagas.engine.call import (
    Invoke,
    TakenReading,
    WantedCall,
    approval_for,
    context,
    describe_error,
    retry_after,
    secrets_in,
)
from sagas.engine.engine import Engine
from sagas.engine.masking import masking_for
from sagas.engine.snapshot import Snapshot
from sagas.engine.telemetry import log_error
from sagas.engine.unawaited import call_fully

_HIDDEN = "(not shown, since the call or the state before it holds a secret)"


def read_before(
    engine: Engine, snapshot: Snapshot, wanted: WantedCall, invoke: Invoke, patience: float
) -> WantedCall | None:
    """The call with its reading. If the read fails, that is recorded, and there is no call."""
    state, slot, (_, _, code, prepared) = snapshot.state, wanted.message.slot, wanted
    planned, previous = state.plan.declaration(slot.step), state.step(slot.step).before
    assert prepared.unread
    seconds, secrets, returned = planned.do.timeout / 1000, prepared.secrets, False
    ctx = context(engine, state, slot, slot.number, seconds, CallState())
    try:
        reader = code.reader(prepared.unread)
        value = invoke(partial(call_fully, reader.function, ctx), seconds, reader.is_async)
        read_at, returned = engine.host.monotonic(), True
        stored, secrets = _stored(reader, value, secrets)
        payload = engine.seal(msgspec.json.encode(stored))
    except BaseException as error:
        final = returned or code.classify(DO, error) is Outcome.REJECTED
        _report(engine, snapshot, wanted, error, final, patience)
        if isinstance(error, SystemExit | KeyboardInterrupt):
            raise
        return None
    shown = StoredReading(msgspec.Raw(b"null"))
    if previous:
        # Its state is left sealed, since this worker may lack that key and has no use for it.
        found = engine.insist(partial(engine.payloads, snapshot, [previous]), patience)
        shown = decode_reading(payload_text(found[previous])) if previous in found else shown
    changed = (shown.diff, shown.no_undo) != (stored.diff, stored.no_undo)
    reading = Reading(payload.ref, stored.no_undo is not None, previous, changed)
    ask = approval_for(planned, code, prepared.unread, slot, secrets, bytes(stored.state))
    if reading.no_undo and reader.asks and planned.undo and not ask:
        ask = NeedsApproval(planned.role, planned.approval_expires)
    taken = TakenReading(reading, payload, read_at)
    return wanted._replace(prepared=prepared._replace(ask=ask, secrets=secrets, read=taken))


def _stored(reader: Reader, value: object, given: list[Any]) -> tuple[StoredReading, list[Any]]:
    """Also returns the secrets of the arguments and of the state."""
    found = value if isinstance(value, Before) else Before(value)
    for name, text in (("diff", found.diff), ("no_undo", found.no_undo)):
        if not isinstance(text, str | None):
            raise InvalidInput(f"Before's {name} takes text, not a {type(text).__name__}.")
    state = reader.record(found.state)
    secrets = given + secrets_in(state)
    # A diff quotes a secret in pieces, which no mask could be sure to find.
    diff = found.diff and (_HIDDEN if secrets else _cut(found.diff, MAX_DIFF_LENGTH))
    no_undo = found.no_undo and _cut(scrub(found.no_undo, secrets), MAX_TEXT_LENGTH)
    return StoredReading(msgspec.Raw(state), diff or None, no_undo), secrets


def _cut(text: str, most: int) -> str:
    if len(text) > most:
        text = f"{text[:most]}\n… and {len(text) - most:,} more characters"
    return text.encode(errors="replace").decode()


def _report(
    engine: Engine,
    snapshot: Snapshot,
    wanted: WantedCall,
    error: BaseException,
    final: bool,
    patience: float,
) -> None:
    message = wanted.message
    masking = masking_for(engine, snapshot, message.slot, error, wanted.prepared.secrets)
    text, trace = masking.mask(describe_error(error)), masking.traceback()
    note = engine.note(f"it was not called, since the read before it failed: {text}", trace)
    report = ReportFailedRead(message.slot, note.ref, final, retry_after(error))
    engine.apply(message.run_id, report, [note], patience=patience)
    if not final:
        log_error(logging.WARNING, f"The read before {message.step} raised.", text, trace)
