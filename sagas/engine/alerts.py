"""Delivering an alert to the application's handlers."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from sagas.core.journal import payload_value
from sagas.core.messages import AlertMail, encode_mail
from sagas.engine.engine import Engine
from sagas.engine.timeouts import run_async
from sagas.engine.unawaited import call_fully
from sagas.reports.build import describe
from sagas.reports.models import Alert

Handler = Callable[[Alert], Any]


def deliver(engine: Engine, mail: AlertMail, handlers: Sequence[Handler]) -> None:
    """The alert stays owed until every handler has returned, so each runs at least once."""
    cause, reason = mail.cause, None
    if cause:
        refs = [cause.note] if cause.note else []
        notes = engine.insist(lambda: engine.store.payloads(mail.run_id, refs)) if refs else {}
        reason = describe(cause, next(map(payload_value, notes.values()), None))
    alert = Alert(
        id=mail.id,
        run_id=mail.run_id,
        key=mail.key,
        saga=mail.saga,
        status=mail.status,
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
    engine.insist(lambda: engine.store.drop_mail([encode_mail(mail)]))


def _call(handler: Handler, alert: Alert) -> None:
    if inspect.iscoroutine(pending := call_fully(handler, alert)):
        run_async(lambda: pending)
