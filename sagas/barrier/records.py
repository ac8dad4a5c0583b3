"""What a service does with the barrier's records outside a call."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import scoped_session

from sagas.barrier import transactions, values
from sagas.barrier.transactions import Db
from sagas.core.context import Duration, Landed, NotLanded, to_milliseconds
from sagas.core.errors import InvalidInput, InvalidPlan
from sagas.sql import barrier as rows
from sagas.sql.barrier import CallState


def probe(
    db: Db | scoped_session[Any], key: str, *, attempt: int | str | None = None
) -> Landed[Any] | NotLanded:
    """Whether the call with this key landed. It waits for one that is uncommitted, and commits.

    With `attempt`, "not landed" stays true of that attempt and those before it. The key itself
    can't be barred, since the engine's next attempt has the same one.
    """
    values.checked_key(key, "key")
    last = values.checked_attempt(attempt)
    db = transactions.resolve(db, "await db.run_sync(probe, key)")
    connection = transactions.join(db)
    try:
        # A plain read would miss an uncommitted call.
        with connection.begin_nested() as trial:
            known = rows.take(connection, key)
            if known.state == CallState.OPEN and last and last > (known.fence or 0):
                rows.write(connection, key, state=CallState.FENCED.value, fence=last)
            else:
                trial.rollback()
        # Never left to the caller: the answer must not leave before its fence is durable.
        db.commit()
    except BaseException:
        db.rollback()
        raise
    if known.state == CallState.LANDED:
        return Landed(json.loads(known.outcome or "null"))
    return NotLanded()


def prune(
    db: Db | scoped_session[Any],
    older_than: Duration,
    *,
    standing: bool = False,
    limit: int = 10_000,
) -> int:
    """Forget up to `limit` old keys, and give how many. The caller commits.

    A do that stands is kept unless `standing`, since its undo would then find nothing to undo.
    """
    try:
        age = timedelta(milliseconds=to_milliseconds(older_than, "older_than"))
    except InvalidPlan as error:
        raise InvalidInput(str(error)) from None
    if isinstance(limit, bool) or not isinstance(limit, int) or not 0 < limit <= 10**9:
        raise InvalidInput(f"limit takes a count from 1 to 1,000,000,000, not {limit!r}.")
    db = transactions.resolve(db, "await db.run_sync(prune, older_than)")
    return rows.delete(transactions.join(db), datetime.now(UTC) - age, standing, limit)


def migrate(db: str | sa.URL | sa.Engine | Db | scoped_session[Any]) -> None:
    """Make or upgrade the barrier's table. With a session or a connection, the caller commits."""
    if isinstance(db, str | sa.URL):
        from sagas.sql.database import Database

        with closing(Database(db, "barrier")) as database:
            database.migrate()
    elif isinstance(db, sa.Engine):
        with db.begin() as connection:
            migrate(connection)
    else:
        rows.upgrade(transactions.join(transactions.resolve(db, "await db.run_sync(migrate)")))
