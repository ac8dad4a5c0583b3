"""What a database's error proves, whichever driver raised it, and whichever library wrapped it."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from sagas.core.context import Rejected, Unavailable

# Classes of SQLSTATE: bad data, and a broken constraint.
_REFUSED = ("22", "23")
# A lost connection, a read-only standby, a deadlock or a lost race, a full server, a lock that was
# not given, and a cancelled statement or a shutdown.
_PASSING = ("08", "25006", "40", "53", "55P03", "57")


@contextmanager
def named_outcomes() -> Iterator[Callable[[], None]]:
    """Say what errors prove, until the function that it gives is called, just before the commit."""
    committing: list[None] = []
    try:
        yield lambda: committing.append(None)
    except Exception as error:
        if not committing and is_refusal(error):
            raise Rejected(_summary(error)) from None
        if not committing and _is_passing(error):
            raise Unavailable(_summary(error)) from None
        raise


def is_refusal(error: Exception) -> bool:
    return _is_a(error, "IntegrityError", "DataError") or _sqlstate(error).startswith(_REFUSED)


def _is_passing(error: Exception) -> bool:
    if state := _sqlstate(error):
        return state.startswith(_PASSING)
    # SQLite calls a missing column or a syntax error operational too.
    if getattr(_driver_error(error), "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR:
        return False
    # asyncpg lets the socket's own errors out.
    lost = isinstance(error, ConnectionError | TimeoutError | sa.exc.TimeoutError)
    lost = lost or getattr(error, "connection_invalidated", False)
    return lost or _is_a(error, "OperationalError", "InterfaceError")


def _is_a(error: Exception, *names: str) -> bool:
    """Each driver and library has its own classes, with the names that the DB-API gives them."""
    return any(cls.__name__ in names for cls in type(error).__mro__)


def _driver_error(error: Exception) -> BaseException:
    wraps = type(error).__module__.startswith(("sqlalchemy.", "django."))
    return error.__cause__ or error if wraps else error


def _sqlstate(error: Exception) -> str:
    cause = _driver_error(error)
    state = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
    return str(state or _fields(cause).get("C", ""))


def _fields(cause: BaseException) -> dict[str, str]:
    """pg8000 gives the server's message as it came."""
    return cause.args[0] if cause.args and isinstance(cause.args[0], dict) else {}


def _summary(error: Exception) -> str:
    """The first line. The rest has the statement's values, which a report should not show."""
    cause = _driver_error(error)
    text = str(_fields(cause).get("M", cause)).strip().partition("\n")[0]
    return f"{type(error).__name__}: {text}"
