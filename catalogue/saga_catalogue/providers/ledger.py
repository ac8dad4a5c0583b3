"""The providers' own record, in SQLite: the truth that a run's report is checked against."""

import json
import sqlite3
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from saga_catalogue.providers.wire import Call, Effect, Outcome, Records

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS calls (at REAL, action TEXT, "order" TEXT, key TEXT, outcome TEXT);
CREATE TABLE IF NOT EXISTS effects (
    at REAL, action TEXT, "order" TEXT, key TEXT, id TEXT UNIQUE, args TEXT
);
CREATE TABLE IF NOT EXISTS replies (
    action TEXT, key TEXT, args TEXT, status INTEGER, body TEXT, PRIMARY KEY (action, key)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS stock (sku TEXT PRIMARY KEY, available INTEGER);
CREATE INDEX IF NOT EXISTS calls_by_order ON calls ("order");
CREATE INDEX IF NOT EXISTS effects_by_order ON effects ("order");
INSERT OR IGNORE INTO stock VALUES ('kettle', 1000), ('filter', 1000);
"""


class Reply(NamedTuple):
    status: int
    body: dict[str, Any]


class Ledger:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.row_factory = sqlite3.Row
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def transaction(self) -> AbstractContextManager[object, bool | None]:
        """Every write belongs inside one."""
        return self._db

    def open_call(self, action: str, order: str, key: str | None) -> int:
        row = (time.time(), action, order, key)
        query = "INSERT INTO calls VALUES (?, ?, ?, ?, 'pending')"
        return self._db.execute(query, row).lastrowid or 0

    def close_call(self, call: int, outcome: Outcome) -> None:
        self._db.execute("UPDATE calls SET outcome = ? WHERE rowid = ?", (outcome, call))

    def add_effect(self, action: str, noun: str, key: str | None, args: dict[str, Any]) -> str:
        (last,) = self._db.execute("SELECT max(rowid) FROM effects").fetchone()
        effect_id = f"{noun}-{(last or 0) + 1}"
        row = (time.time(), action, args["order"], key, effect_id, json.dumps(args))
        self._db.execute("INSERT INTO effects VALUES (?, ?, ?, ?, ?, ?)", row)
        return effect_id

    def remember(self, action: str, key: str, args: dict[str, Any], reply: Reply) -> None:
        row = (action, key, json.dumps(args), reply.status, json.dumps(reply.body))
        self._db.execute("INSERT INTO replies VALUES (?, ?, ?, ?, ?)", row)

    def recall(self, action: str, key: str) -> tuple[dict[str, Any], Reply] | None:
        """The arguments that a key first came with, and the reply that they got."""
        query = "SELECT args, status, body FROM replies WHERE action = ? AND key = ?"
        row = self._db.execute(query, (action, key)).fetchone()
        return (json.loads(row[0]), Reply(row[1], json.loads(row[2]))) if row else None

    def stock(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT sku, available FROM stock"))

    def set_stock(self, sku: str, available: int) -> None:
        self._db.execute("INSERT OR REPLACE INTO stock VALUES (?, ?)", (sku, available))

    def effects(self, order: str | None = None, action: str | None = None) -> list[Effect]:
        return [_effect(row) for row in self._select("effects", order, action)]

    def effect(self, effect_id: str) -> Effect | None:
        row = self._db.execute("SELECT * FROM effects WHERE id = ?", (effect_id,)).fetchone()
        return _effect(row) if row else None

    def records(self, order: str | None = None, action: str | None = None) -> Records:
        calls = [Call(**row) for row in self._select("calls", order, action)]
        return Records(calls=calls, effects=self.effects(order, action))

    def _select(self, table: str, order: str | None, action: str | None) -> list[sqlite3.Row]:
        wanted = {'"order"': order, "action": action}
        given = {column: value for column, value in wanted.items() if value is not None}
        where = " AND ".join(f"{column} = ?" for column in given) or "1"
        query = f"SELECT * FROM {table} WHERE {where} ORDER BY rowid"
        return self._db.execute(query, list(given.values())).fetchall()


def _effect(row: sqlite3.Row) -> Effect:
    return Effect(**{**row, "args": json.loads(row["args"])})
