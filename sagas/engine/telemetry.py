"""OpenTelemetry traces, and the run, step and attempt that log records carry."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, Self

from greenlet import getcurrent

from sagas.core.commands import Slot
from sagas.core.messages import CallMessage, Message
from sagas.core.state import Header

# Each thread and greenlet has its own, and an async step inherits its caller's.
SUBJECT: ContextVar[tuple[str, Slot | None] | None] = ContextVar("sagas_subject", default=None)
_factory: Callable[..., logging.LogRecord] | None = None


class About:
    """Records made inside the block are about this run. A class, since every step pays for it."""

    __slots__ = ("_subject", "_token")

    def __init__(self, run_id: str, slot: Slot | None = None) -> None:
        self._subject = run_id, slot

    def __enter__(self) -> None:
        if logging.getLogRecordFactory() is not _factory:
            stamp_records()
        self._token = SUBJECT.set(self._subject)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        SUBJECT.reset(self._token)


def about_message(message: Message) -> About:
    return About(message.run_id, message.slot if isinstance(message, CallMessage) else None)


def log_error(level: int, message: str, error: str | None, traceback: str | None) -> None:
    """Log an error from its masked texts. `exc_info` would show the secrets in it."""
    brief = {"sagas_brief": f"{message} {error}"}
    logging.getLogger("sagas").log(level, "%s\n%s", message, traceback, extra=brief)


def brief(record: logging.LogRecord) -> str:
    """A record's message, without the traceback that `log_error` adds."""
    return str(vars(record).get("sagas_brief") or record.getMessage())


def _current_subject() -> tuple[str, Slot | None] | None:
    current = getcurrent()
    # A workflow's function has a context of its own. Its parent is the turn that is running it.
    if hasattr(current, "branches") and current.parent and current.parent.gr_context:
        return current.parent.gr_context.get(SUBJECT)
    return SUBJECT.get()


def stamp_records() -> None:
    """Add the `sagas_*` attributes to every log record. A filter would miss the app's loggers."""
    global _factory
    earlier = logging.getLogRecordFactory()
    if earlier is _factory:
        return

    def make(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = earlier(*args, **kwargs)
        run_id, slot = _current_subject() or (None, None)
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
    """A record's run, step and attempt as text, if it has any."""
    facts = vars(record)
    if not facts.get("sagas_run_id"):
        return None
    if not facts["sagas_step_id"]:
        return "run={sagas_run_id}".format_map(facts)
    text = "run={sagas_run_id} step={sagas_step_id} attempt={sagas_attempt}".format_map(facts)
    return text if facts["sagas_operation"] == "do" else f"{text} {facts['sagas_operation']}"


class CallSpan(Protocol):
    def finish(self, outcome: str, note: str | None) -> None:
        """`note` has had its secrets masked. With one, the call failed."""


class _Untraced:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass

    def finish(self, outcome: str, note: str | None) -> None:
        pass


_UNTRACED = _Untraced()


def _is_on() -> bool:
    if "opentelemetry.trace" not in sys.modules:
        return False
    from sagas.engine import spans

    return spans.are_on()


def current_trace() -> str | None:
    """The caller's `traceparent`, for a start that is made later by another process."""
    if not _is_on():
        return None
    from sagas.engine import spans

    return spans.current()


@contextmanager
def starting(saga: str, run_id: str, key: str | None, parent: str | None) -> Iterator[str | None]:
    """The span of a start. Yields the `traceparent` that the run keeps."""
    if not _is_on():
        # A keeper that does not trace still hands the caller's trace on to the workers.
        yield parent
        return
    from sagas.engine import spans

    with spans.Span(f"start {saga}", parent, _of_run(saga, run_id, key)):
        yield spans.current()


def calling(
    header: Header, slot: Slot, name: str, began_at: int | None = None
) -> AbstractContextManager[CallSpan]:
    """Around one call of a step's code. `began_at` is for a call whose worker was lost."""
    if header.trace is None or not _is_on():
        return _UNTRACED
    from sagas.engine import spans

    attributes: dict[str, str | int | None] = {
        **_of_run(header.saga, header.run_id, header.key),
        "sagas.step_id": slot.step,
        "sagas.operation": slot.operation.value + (".probe" if slot.probe else ""),
        "sagas.attempt": slot.number,
    }
    return spans.Span(name, header.trace, attributes, began_at)


def _of_run(saga: str, run_id: str, key: str | None) -> dict[str, str | int | None]:
    return {"sagas.saga": saga, "sagas.run_id": run_id, "sagas.key": key}
