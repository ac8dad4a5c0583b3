"""The run, step and attempt that log records carry."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from sagas.core.commands import Slot
from sagas.core.messages import CallMail, Mail

# Each thread and greenlet has its own, and an async step inherits its caller's.
_subject: ContextVar[tuple[str, Slot | None] | None] = ContextVar("sagas_subject", default=None)
_factory: Callable[..., logging.LogRecord] | None = None


class About:
    """Records made inside the block are about this run. A class, since every step pays for it."""

    __slots__ = ("_subject", "_token")

    def __init__(self, run_id: str, slot: Slot | None = None) -> None:
        self._subject = run_id, slot

    def __enter__(self) -> None:
        if logging.getLogRecordFactory() is not _factory:
            stamp_records()
        self._token = _subject.set(self._subject)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _subject.reset(self._token)


def about_mail(mail: Mail) -> About:
    return About(mail.run_id, mail.slot if isinstance(mail, CallMail) else None)


def log_error(level: int, message: str, error: str | None, traceback: str | None) -> None:
    """In place of `exc_info`, for an error whose texts have had their secrets masked."""
    brief = {"sagas_brief": f"{message} {error}"}
    logging.getLogger("sagas").log(level, "%s\n%s", message, traceback, extra=brief)


def brief(record: logging.LogRecord) -> str:
    """Its message with no traceback."""
    return str(vars(record).get("sagas_brief") or record.getMessage())


def stamp_records() -> None:
    """Wraps the application's record factory. A filter would miss its loggers and handlers."""
    global _factory
    earlier = logging.getLogRecordFactory()
    if earlier is _factory:
        return

    def make(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = earlier(*args, **kwargs)
        run_id, slot = _subject.get() or (None, None)
        # Prefixed, since logging refuses an `extra` whose name a record already has.
        vars(record).update(
            sagas_run_id=run_id,
            sagas_step_id=slot and slot.step,
            sagas_operation=slot and slot.operation.value + (".probe" if slot.probe else ""),
            sagas_attempt=slot and slot.number,
        )
        return record

    _factory = make
    logging.setLogRecordFactory(make)


def label(record: logging.LogRecord) -> str | None:
    """The same facts as text."""
    facts = vars(record)
    if not facts.get("sagas_run_id"):
        return None
    if not facts["sagas_step_id"]:
        return "run={sagas_run_id}".format_map(facts)
    text = "run={sagas_run_id} step={sagas_step_id} attempt={sagas_attempt}".format_map(facts)
    return text if facts["sagas_operation"] == "do" else f"{text} {facts['sagas_operation']}"
