"""Alembic migrations, in one folder for each part, since each may have a database of its own.

A revision's id is its number. A released revision never changes.
"""

import threading
from functools import cache
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext, MigrationStep, RevisionStep
from alembic.script import ScriptDirectory

from sagas.core.errors import Refused

Part = Literal["archive", "outbox", "barrier"]

_FOLDER = Path(__file__).parent
LOCK = sa.select(sa.func.pg_advisory_xact_lock(int.from_bytes(b"sagas")))
"""Makes migrations on PostgreSQL take turns."""
# Alembic's `op` is one object for the whole process.
_one_at_a_time = threading.Lock()


@cache
def _scripts(part: Part) -> ScriptDirectory:
    return ScriptDirectory(_FOLDER, version_locations=[_FOLDER / part])


def _context(connection: sa.Connection, part: Part, **options: Any) -> MigrationContext:
    # The application's own Alembic history is in another table, and is left alone.
    opts = {"version_table": f"sagas_{part}_version", "transactional_ddl": True, **options}
    return MigrationContext.configure(connection, opts=opts)


def newest(part: Part) -> str:
    return str(_scripts(part).get_current_head())


def current(connection: sa.Connection, part: Part) -> str | None:
    found = _context(connection, part).get_current_revision()
    if found is not None and not found.isdecimal():
        raise Refused(f"The {part}'s schema version, {found!r:.80}, is not one of celery-sagas's.")
    if found is not None and int(found) > int(newest(part)):
        raise Refused(
            f"The {part} has schema version {found}, and this release knows up to "
            f"{newest(part)}. Upgrade celery-sagas."
        )
    return found


def problem(connection: sa.Connection, part: Part) -> str | None:
    """Why its tables can't be used, as the end of a sentence."""
    found = current(connection, part)
    if found == newest(part):
        return None
    state = "has no tables yet" if found is None else f"is at schema version {found}"
    return f"{state}. Run `sagas migrate`."


def upgrade(connection: sa.Connection, part: Part) -> str | None:
    """Migrate a part to its newest version, and return the version that it had.

    It runs in the caller's transaction, so that a kill leaves no half-made table.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(LOCK)
    before, scripts = current(connection, part), _scripts(part)

    def steps(heads: tuple[str, ...], _: MigrationContext) -> list[RevisionStep]:
        due = scripts.iterate_revisions("head", heads[0] if heads else None)
        return [MigrationStep.upgrade_from_script(scripts.revision_map, s) for s in due][::-1]

    context = _context(connection, part, fn=steps, script=scripts)
    with _one_at_a_time, Operations.context(context):
        context.run_migrations()
    return before
