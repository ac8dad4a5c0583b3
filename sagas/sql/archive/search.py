"""Searches the archive.

Given two filters and a limit, a query planner may walk a whole index. So we fetch the next ids from
each filter's index, take the sparsest set, and test only those against the other filters.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlmodel import Session, col

from sagas.core.filters import Filter
from sagas.engine.ports import Listed, ListedBatch
from sagas.engine.snapshot import decode_header
from sagas.sql.archive.tables import PayloadRow, RunRow, StepRow
from sagas.sql.database import Database

BATCH = 500
# If fewer than one run in this many has the key prefix, the index of keys is used instead.
_RARE = 10
# No key holds it, since it is not printable.
_LAST_CHARACTER = "\U0010ffff"


class _Index(NamedTuple):
    table: type[RunRow] | type[StepRow]
    test: sa.ColumnElement[bool]


class ArchiveSearch:
    def __init__(self, database: Database, namespace: str, wanted: Filter) -> None:
        self._database, self._namespace, self._wanted = database, namespace, wanted
        self._use_key_index, self._count = False, 0
        equalities: list[tuple[type[RunRow] | type[StepRow], Any, str | None]] = [
            (RunRow, RunRow.status, wanted.status),
            (RunRow, RunRow.saga, wanted.saga),
            (RunRow, RunRow.reason_code, wanted.reason_code),
            (StepRow, StepRow.step, wanted.step),
        ]
        self._indexes = [
            _Index(table, column == str(value)) for table, column, value in equalities if value
        ]

    def stretch(self, before: str | None, lowest: str | None, enough: int) -> ListedBatch:
        """Return the next batch of matches, and the id to go on from."""
        prefix = self._wanted.key_prefix
        needs_filtering = len(self._indexes) + bool(prefix) > 1 or (
            prefix and not self._use_key_index
        )
        # Most pages are filled by the first few runs, so a batch starts small.
        count = self._count = (
            min(2 * max(self._count, enough), BATCH) if needs_filtering else enough
        )
        with self._database.transaction() as tx:
            choices = [self._next(tx, index, before, lowest, count) for index in self._indexes]
            if self._use_key_index:
                choices.append(self._next_by_key(tx, before, lowest, count))
            ids = min(
                choices or [self._next(tx, _Index(RunRow, sa.true()), before, lowest, count)],
                key=lambda found: (found[-1] if len(found) == count else "", len(found)),
            )
            matches = self._matching(tx, ids) if needs_filtering and ids else ids
            runs = self._read(tx, matches[:enough])
        self._use_key_index |= bool(prefix) and len(matches) * _RARE < len(ids)
        if len(matches) > enough:
            return ListedBatch(runs, matches[enough - 1])
        return ListedBatch(runs, ids[-1] if len(ids) == count else None)

    def ids(self, before: str | None, count: int) -> list[str]:
        """Return the next run ids, without filtering or reading the runs."""
        with self._database.transaction() as tx:
            return self._next(tx, _Index(RunRow, sa.true()), before, None, count)

    def _next(
        self, tx: Session, index: _Index, before: str | None, lowest: str | None, count: int
    ) -> list[str]:
        run_id = col(index.table.run_id)
        query = sa.select(run_id).where(col(index.table.namespace) == self._namespace, index.test)
        query = query.distinct() if index.table is StepRow else query
        return _newest(tx, query, run_id, before, lowest, count)

    def _next_by_key(
        self, tx: Session, before: str | None, lowest: str | None, count: int
    ) -> list[str]:
        # A range, where LIKE would give meaning to % and _, and in SQLite ignore case.
        key, prefix = col(RunRow.key), self._wanted.key_prefix or ""
        keyed = sa.select(col(RunRow.run_id)).where(
            col(RunRow.namespace) == self._namespace, key >= prefix, key < prefix + _LAST_CHARACTER
        )
        # The offset keeps a planner from merging the two queries, and walking the runs by id.
        found = keyed.order_by(key.desc()).offset(0).subquery()
        return _newest(tx, sa.select(found.c.run_id), found.c.run_id, before, lowest, count)

    def _matching(self, tx: Session, ids: Sequence[str]) -> list[str]:
        tests = [index.test for index in self._indexes if index.table is RunRow]
        if prefix := self._wanted.key_prefix:
            tests.append(sa.func.substr(RunRow.key, 1, len(prefix)) == prefix)
        if step := self._wanted.step:
            own = (col(StepRow.namespace) == self._namespace, col(StepRow.run_id) == RunRow.run_id)
            tests.append(sa.exists().where(*own, col(StepRow.step) == step))
        # The tests are selected, beside a column in no index, so that rows are fetched only by id.
        query = sa.select(col(RunRow.run_id), sa.case((sa.and_(*tests), col(RunRow.version))))
        rows = tx.connection().execute(query.where(self._of(RunRow, ids)))
        return sorted((run_id for run_id, version in rows if version is not None), reverse=True)

    def _of(
        self, table: type[RunRow] | type[PayloadRow], ids: Sequence[str]
    ) -> sa.ColumnElement[bool]:
        return sa.and_(col(table.namespace) == self._namespace, self._in(table.run_id, ids))

    def _in(self, column: Any, values: Sequence[str]) -> Any:
        if self._database.is_sqlite:
            return column.in_(values)
        return column == sa.any_(sa.literal(list(values), sa.ARRAY(sa.String)))

    def _read(self, tx: Session, ids: Sequence[str]) -> list[Listed]:
        if not ids:
            return []
        query = sa.select(col(RunRow.run_id), col(RunRow.format), col(RunRow.header))
        runs = {
            run_id: Listed(run_id, form, header.encode(), {}, {}, True, 0)
            for run_id, form, header in tx.connection().execute(query.where(self._of(RunRow, ids)))
        }
        refs = {run_id: ref for run_id, run in runs.items() if (ref := _note(run))}
        if refs:
            stored = col(PayloadRow.salt).concat(PayloadRow.value)
            notes = sa.select(col(PayloadRow.run_id), col(PayloadRow.ref), stored)
            notes = notes.where(self._of(PayloadRow, list(refs)))
            # As an expression, so that each run's payloads are read once, not once for each ref.
            notes = notes.where(self._in(col(PayloadRow.ref).concat(""), list(refs.values())))
            for run_id, name, text in tx.connection().execute(notes):
                runs[run_id].notes[name] = text.encode()
        return [runs[run_id] for run_id in ids if run_id in runs]


def _newest(
    tx: Session, query: Any, run_id: Any, before: str | None, lowest: str | None, count: int
) -> list[str]:
    query = query.where(run_id < before) if before else query
    query = query.where(run_id >= lowest) if lowest else query
    return list(tx.connection().scalars(query.order_by(run_id.desc()).limit(count)).all())


def _note(run: Listed) -> str | None:
    cause = decode_header(run.header).cause if b'"note":' in run.header else None
    return cause.note if cause else None
