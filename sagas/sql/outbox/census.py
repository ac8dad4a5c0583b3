"""Every start that waits in the outbox, with its values."""

from collections.abc import Iterator

from sqlmodel import col, select

from sagas.sql.database import Database
from sagas.sql.outbox.table import Row

_PAGE = 200


def waiting_rows(database: Database, namespace: str) -> Iterator[Row]:
    waiting = select(Row).where(Row.namespace == namespace, col(Row.due_at).is_not(None))
    query = waiting = waiting.order_by(col(Row.id)).limit(_PAGE)
    while True:
        with database.transaction() as tx:
            rows = list(tx.exec(query))
        yield from rows
        if len(rows) < _PAGE:
            return
        query = waiting.where(col(Row.id) > rows[-1].id)
