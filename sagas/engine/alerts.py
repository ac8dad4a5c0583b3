"""Delivering an alert to the application's handlers."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from sagas.core.journal import payload_value
from sagas.core.messages import AlertMessage, encode_message
from sagas.engine.engine import Engine
from sagas.engine.timeouts import run_async
from sagas.engine.unawaited import call_fully
from sagas.reports.models import Alert
from sagas.reports.reasons import describe

Handler = Callable[[Alert], Any]


def deliver(engine: Engine, message: AlertMessage, handlers: Sequence[Handler]) -> None:
    """Call the handlers. Each runs at least once: the alert is owed until all have returned."""
    cause, reason = message.cause, None
    if cause:
        refs = [cause.note] if cause.note else []
        notes = engine.insist(lambda: engine.store.payloads(message.run_id, refs)) if refs else {}
        reason = describe(cause, next(map(payload_value, notes.values()), None))
    alert = Alert(
        id=message.id,
        run_id=message.run_id,
        key=message.key,
        saga=message.saga,
        status=message.status,
        step_id=cause.step if cause else None,
        reason=reason,
    )
    errors = []
    for handler in handlers:
        try:
            _call(handler, alert)
        except Exception as error:
            errors.append(error)
    if errors:
        raise ExceptionGroup(f"alert {alert.id} will be delivered again", errors)
    engine.insist(lambda: engine.store.drop_messages([encode_message(message)]))


def _call(handler: Handler, alert: Alert) -> None:
    if inspect.iscoroutine(pending := call_fully(handler, alert)):
        run_async(lambda: pending)
