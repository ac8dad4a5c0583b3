"""A large archive, made quickly: a few real runs, and copies of them written by the database."""

import base64
import random
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from celery import Celery

from sagas import Ctx, Plan, Rejected, Sagas
from sagas.core.messages import CallMessage, decode_message
from sagas.engine.ports import SendReceipt
from sagas.sql.database import Database, Table

NAMESPACE = "bench"
SPACING_MS = 1_000
MODELS = ("model-completed", "model-declined", "model-cancelled", "model-refund")
_FILLED = ("sagas_runs", "sagas_steps", "sagas_payloads")

_COPY_RUNS = """
INSERT INTO sagas_runs (namespace, run_id, key, saga, status, reason_code, version, started_at,
    ended_at, plan_hash, format, commits, head, redacted, header)
SELECT namespace, s.id, s.new_key, saga, status, reason_code, version, {moment}, {moment},
    plan_hash, format, commits, head, redacted,
    replace(replace(replace(header, run_id, s.id), key, s.new_key),
        '"started_at":' || CAST(m.at AS text), '"started_at":' || CAST(s.at AS text))
FROM seeds s CROSS JOIN (SELECT r.*, t.at FROM models t JOIN sagas_runs r ON r.run_id = t.id) m
WHERE m.run_id = s.model
"""
_COPY_STEPS = """
INSERT INTO sagas_steps (namespace, run_id, step_id, step, kind, state, attempts, args_ref,
    output_ref, record)
SELECT namespace, s.id, step_id, step, kind, state, attempts, args_ref, output_ref, record
FROM seeds s CROSS JOIN sagas_steps m WHERE m.namespace = 'bench' AND m.run_id = s.model
"""
_COPY_NOTES = """
INSERT INTO sagas_payloads (namespace, run_id, ref, salt, value)
SELECT namespace, s.id, ref, salt, value
FROM seeds s CROSS JOIN sagas_payloads m
WHERE m.namespace = 'bench' AND m.run_id = s.model AND s.noted = 1
"""


def key_of(number: int) -> str:
    return f"order-{number}"


def _shop(store: str, archive: str) -> tuple[Sagas, Any, Any]:
    app = Celery("archive", broker="memory://", set_as_current=False)
    shop = Sagas(app, store=store, namespace=NAMESPACE, archive=archive, retention=0)

    @shop.compensable("stock.reserve", idempotent=True)
    def reserve(ctx: Ctx, ref: str) -> None: ...

    @reserve.undo(idempotent=True)
    def release(ctx: Ctx, ref: str) -> None: ...

    @shop.pivot("payment.capture", idempotent=True, approval="never")
    def capture(ctx: Ctx, ref: str) -> None:
        if ref.endswith("declined"):
            raise Rejected("the card was declined")

    @shop.retriable("email.confirm", idempotent=True, approval="never")
    def confirm(ctx: Ctx, ref: str) -> None: ...

    @shop.pivot("payment.refund", idempotent=True, approval="never")
    def pay_back(ctx: Ctx, ref: str) -> None: ...

    @shop.saga("order")
    def order(plan: Plan, ref: str) -> None:
        for step in (reserve, capture, confirm):
            plan.do(step, ref=ref)

    @shop.saga("refund")
    def refund(plan: Plan, ref: str) -> None:
        plan.do(pay_back, ref=ref)

    return shop, order, refund


def archive_models(store: str, url: str) -> dict[str, tuple[str, int]]:
    """Runs one of each kind, and archives it. Returns each one's id and start, by key."""
    shop, order, refund = _shop(store, url)
    backend = shop._backend()
    assert backend.archive and backend.redis
    backend.archive.database.migrate()
    runs = {key: (refund if "refund" in key else order).start(key, key=key) for key in MODELS}
    runs["model-cancelled"].cancel(reason="ordered twice")
    while owed := backend.redis.command("ZRANGE", backend.redis.keys.messages, 0, -1):
        for message in map(decode_message, owed):
            if isinstance(message, CallMessage):
                shop._executor.handle(message, SendReceipt("celery", 0), "bench", "bench")
        backend.redis.drop_messages(owed)
    while backend.redis.page(None, None, None):
        backend.archive.tick(backend.engine)
    models = {
        key: (run.id, backend.load(run.id, whole=False).state.header.started_at)
        for key, run in runs.items()
    }
    backend.archive.database.close()
    return models


def _seeds(models: dict[str, tuple[str, int]], count: int) -> Iterator[tuple[Any, ...]]:
    """Oldest first. Of 1,000 runs, 50 were declined, 10 cancelled, and 1 is a refund."""
    chance, end = random.Random(7), min(at for _, at in models.values())
    times = range(end - count * SPACING_MS, end, SPACING_MS)
    ids = base64.b32hexencode(b"".join(at.to_bytes(6) + chance.randbytes(9) for at in times))
    text, kinds = ids.decode().lower(), chance.choices(MODELS, (939, 50, 10, 1), k=count)
    for number, (at, kind) in enumerate(zip(times, kinds, strict=True)):
        run_id, noted = text[number * 24 : number * 24 + 24], int(kind in MODELS[1:3])
        yield run_id, key_of(number), at, models[kind][0], noted


def multiply(database: Database, models: dict[str, tuple[str, int]], count: int) -> None:
    """The copies have their steps, and their reasons' payloads, but no journals."""
    indexes = [index for name in _FILLED for index in Table.metadata.tables[name].indexes]
    with database.engine.begin() as connection:
        run = connection.exec_driver_sql
        for index in indexes:
            index.drop(connection)
        run("CREATE TEMP TABLE seeds (id text, new_key text, at bigint, model text, noted int)")
        run("CREATE TEMP TABLE models (id text, at bigint)")
        rows = [{"id": run_id, "at": at} for run_id, at in models.values()]
        connection.execute(sa.text("INSERT INTO models VALUES (:id, :at)"), rows)
        cursor: Any = connection.connection.cursor()
        if database.is_sqlite:
            moment = "datetime(s.at / 1000, 'unixepoch')"
            run("PRAGMA cache_size = -200000")
            cursor.executemany("INSERT INTO seeds VALUES (?, ?, ?, ?, ?)", _seeds(models, count))
        else:
            moment = "to_timestamp(s.at / 1000.0)"
            # Without a log they fill twice as fast, and read the same.
            for name in _FILLED:
                run(f"ALTER TABLE {name} SET UNLOGGED")
            with cursor.copy("COPY seeds FROM STDIN") as copy:
                for seed in _seeds(models, count):
                    copy.write_row(seed)
            run("ANALYZE")
        for statement in (_COPY_RUNS.format(moment=moment), _COPY_STEPS, _COPY_NOTES):
            run(statement)
        for index in indexes:
            index.create(connection)
    if not database.is_sqlite:
        # As autovacuum would. Nothing analyses a SQLite file unasked, so that is left alone.
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as plain:
            plain.exec_driver_sql("VACUUM ANALYZE")
    database.close()
