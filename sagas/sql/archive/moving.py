"""Filing archived runs under another namespace, when their keys in Redis get a prefix."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from sagas.sql.archive.copies import _COMMITS, _EVENTS, _PAYLOADS, _PLANS, _RUNS, _STEPS
from sagas.sql.database import Database


def refile(database: Database, old: str, new: str, run_ids: Sequence[str]) -> None:
    """All or nothing. Plans are copied, since runs that stay may need them too."""
    used = sa.select(_RUNS.c.plan_hash).where(_RUNS.c.namespace == old, _RUNS.c.run_id.in_(run_ids))
    plans = sa.select(sa.literal(new), _PLANS.c.plan_hash, _PLANS.c.document)
    plans = plans.where(_PLANS.c.namespace == old, _PLANS.c.plan_hash.in_(used))
    insert = sqlite.insert(_PLANS) if database.is_sqlite else postgresql.insert(_PLANS)
    copy = insert.from_select(["namespace", "plan_hash", "document"], plans)
    with database.transaction(write=True) as tx:
        tx.connection().execute(copy.on_conflict_do_nothing())
        for table in (_RUNS, _STEPS, _COMMITS, _EVENTS, _PAYLOADS):
            theirs = table.update().where(table.c.namespace == old, table.c.run_id.in_(run_ids))
            tx.connection().execute(theirs.values(namespace=new))
