"""Looks after the SQL side: migrates the library's tables, and lists what waits in the outbox."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from sagas.sql import migrations
from sagas.sql.database import Database
from sagas.sql.outbox.relay import Outbox as Outbox


class Migration(NamedTuple):
    part: str
    """Whose tables they are: "archive", "outbox" or "barrier"."""
    database: str
    before: int
    after: int
    newest: int


def migrate(urls: Mapping[Any, Any], *, check: bool) -> Iterator[Migration]:
    """Bring each part's tables up to date, in turn. With `check`, only read their versions."""
    # Every URL is checked before any database is changed.
    for database in [Database(url, part) for part, url in urls.items()]:
        with closing(database):
            before, after = [database.version()] * 2 if check else database.migrate()
        versions = (before, after, migrations.newest(database.part))
        yield Migration(database.part, database.address, *(int(each or 0) for each in versions))


def outbox_starts(outbox: Outbox, limit: int) -> list[dict[str, Any]]:
    """The committed starts that have no run, conflicts first, each with its `state`."""
    starts = []
    for entry in outbox.entries(limit):
        state = "conflict" if entry.rival_run_id else "failing" if entry.problem else "waiting"
        starts.append(entry._asdict() | {"state": state})
    return starts
