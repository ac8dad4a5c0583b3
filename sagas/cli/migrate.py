"""`migrate`: bringing the library's SQL tables up to date."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from sagas.cli import options, screen
from sagas.cli.target import Target

if TYPE_CHECKING:
    from sagas.sql.database import Database


@options.command
@click.option("--outbox", metavar="URL", help="Only this outbox, with no app.")
@click.option("--barrier", metavar="URL", help="Only this service's barrier, with no app.")
@click.option("--check", is_flag=True, help="Change nothing, and fail if a migration is due.")
def migrate(
    target: Target, outbox: str | None, barrier: str | None, check: bool, as_json: bool
) -> None:
    """Create or update the tables of the app's archive and outbox.

    It needs no Redis, and is safe to repeat, to interrupt, and to run twice at once.
    """
    # Imported here, since it brings in SQLAlchemy.
    from sagas.sql.database import Database

    urls: dict[Any, Any] = {
        "archive": target._flags["--archive"],
        "outbox": outbox,
        "barrier": barrier,
    }
    if outbox is None and barrier is None and urls["archive"] is None:
        if target.has_app:
            urls = {"archive": target.shop._archive_url, "outbox": target.shop._outbox_url}
        else:
            urls = {"archive": target.archive_url}
    databases = [Database(url, part) for part, url in urls.items() if url is not None]
    if not databases:
        raise click.UsageError(
            "there is no database to migrate. Give -A with an app that has archive= or outbox=, "
            "or give --archive, --outbox or --barrier."
        )
    results = []
    for database in databases:
        results.append(_migrated(database, check))
        if not as_json:
            screen.say(_sentence(results[-1]))
    up_to_date = all(result["after"] == result["newest"] for result in results)
    if as_json:
        screen.emit({"up_to_date": up_to_date, "databases": results})
    if not up_to_date:
        raise click.exceptions.Exit(1)


def _migrated(database: "Database", check: bool) -> dict[str, Any]:
    from sagas.sql import migrations

    with closing(database):
        before, after = [database.version()] * 2 if check else database.migrate()
    versions = {"before": before, "after": after, "newest": migrations.newest(database.part)}
    numbers = {name: int(version or 0) for name, version in versions.items()}
    return {"part": database.part, "database": database.address, **numbers}


def _sentence(result: dict[str, Any]) -> str:
    if result["after"] != result["newest"]:
        state = "is at version {after}, and needs {newest}. Run `sagas migrate`."
    elif result["before"] == result["after"]:
        state = "is up to date, at version {after}."
    else:
        state = "went from version {before} to {after}."
    return ("The {part} at {database} " + state).format(**result)
