"""How long it takes to find a run, and to list a page of them, in a large archive."""

import json
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import sqlalchemy as sa

from benchmarks.archive_seed import NAMESPACE, SPACING_MS, archive_models, key_of, multiply
from benchmarks.measure import prepare
from sagas import Client
from sagas.api import listing
from sagas.core.filters import first_id_at
from sagas.sql.database import Database
from sagas.store.redis.local import LocalRedis

TARGET_MS = 50
_BY_KEY = sa.text("SELECT run_id FROM sagas_runs WHERE namespace = :namespace AND key = :key")


class Stopwatch:
    """Times whole transactions, since SQLite does much of a query's work as rows are fetched."""

    def __init__(self, database: Database) -> None:
        self.seconds, self._began = 0.0, 0.0
        self.queries: list[tuple[str, Any]] = []
        sa.event.listen(database.engine, "checkout", self._start)
        sa.event.listen(database.engine, "checkin", self._stop)
        sa.event.listen(database.engine, "after_cursor_execute", self._note)

    def _start(self, *_: Any) -> None:
        self._began = time.perf_counter()

    def _stop(self, *_: Any) -> None:
        self.seconds += time.perf_counter() - self._began

    def _note(self, _: Any, cursor: Any, statement: str, parameters: Any, *rest: Any) -> None:
        if statement.startswith("SELECT"):
            self.queries.append((statement, parameters))


def _cases(client: Client, database: Database, count: int) -> dict[str, Callable[[], int]]:
    """Each returns how many runs it found."""
    backend, half = client._backend(), timedelta(milliseconds=count * SPACING_MS // 2)
    middle = first_id_at(backend.engine.store.now() - count * SPACING_MS // 2)

    def find() -> int:
        run = client.find(key="model-completed")
        return int(run is not None and run.report().status.ended)

    def find_in_sql() -> int:
        with database.transaction() as tx:
            asked = {"namespace": NAMESPACE, "key": key_of(count // 3)}
            return len(tx.connection().execute(_BY_KEY, asked).all())

    def ls(filters: listing.Filters) -> int:
        return len(listing.page(backend, patience=math.inf, **filters).runs)

    pages: dict[str, listing.Filters] = {
        "no filter": {},
        "before, half way": {"before": middle},
        "status, common": {"status": "completed"},
        "status, rare": {"status": "compensated"},
        "status, none": {"status": "abandoned"},
        "saga, common": {"saga": "order"},
        "saga, rare": {"saga": "refund"},
        "step, common": {"step": "stock.reserve"},
        "step, rare": {"step": "payment.refund"},
        "reason code": {"reason_code": "cancelled"},
        "key prefix, of all": {"key_prefix": "order-"},
        "key prefix, of an old ninth": {"key_prefix": "order-1"},
        "key prefix, of one": {"key_prefix": key_of(count // 3)},
        "key prefix, of none": {"key_prefix": "invoice-"},
        "since": {"since": half},
        "until": {"until": half},
        "status and saga": {"status": "completed", "saga": "refund"},
        "reason code and step": {"reason_code": "step_failed", "step": "payment.capture"},
    }
    return {
        "find by key, and report": find,
        "find by key in SQL": find_in_sql,
        **{f"ls: {name}": partial(ls, filters) for name, filters in pages.items()},
    }


def _explain(database: Database, queries: list[tuple[str, Any]]) -> list[str]:
    word = "EXPLAIN QUERY PLAN" if database.is_sqlite else "EXPLAIN (COSTS OFF)"
    with database.engine.connect() as connection:
        steps = [connection.exec_driver_sql(f"{word} {sql}", given).all() for sql, given in queries]
    return list(dict.fromkeys(row[-1][:110] for rows in steps for row in rows))


def _measure(store: str, url: str, count: int, rounds: int, explain: bool) -> dict[str, Any]:
    began = time.perf_counter()
    models = archive_models(store, url)
    multiply(Database(url, "archive"), models, count)
    seeding = time.perf_counter() - began
    client = Client(store, namespace=NAMESPACE, archive=url)
    archive, cases = client._backend().archive, {}
    assert archive
    watch = Stopwatch(archive.database)
    for name, case in _cases(client, archive.database, count).items():
        found, whole, query = case(), [], []
        for _ in range(rounds):
            watch.seconds, watch.queries, began = 0.0, [], time.perf_counter()
            case()
            whole.append(1000 * (time.perf_counter() - began))
            query.append(1000 * watch.seconds)
        cases[name] = {
            "found": found,
            "query_ms": statistics.median(query),
            "whole_ms": statistics.median(whole),
            "plans": _explain(archive.database, list(watch.queries)) if explain else [],
        }
    archive.database.close()
    return {"seeding_seconds": seeding, "cases": cases}


@click.command()
@click.option("--runs", type=click.IntRange(100), default=1_000_000, show_default=True)
@click.option("--only", type=click.Choice(["postgresql", "sqlite"]), help="Just this database.")
@click.option("--rounds", type=click.IntRange(1), default=9, show_default=True)
@click.option("--explain", is_flag=True, help="Print the plans of the queries too.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def main(runs: int, only: str | None, rounds: int, explain: bool, as_json: bool) -> None:
    """Measure finding a run by key, and pages of `ls`. Exits 1 if any query time is over 50 ms.

    It starts its own Redis and PostgreSQL. A million runs take about 3 GB of disk.
    """
    results = {}
    for kind in [only] if only else ["postgresql", "sqlite"]:
        click.echo(f"Archiving {runs:,} runs in {kind}.", err=True)
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            redis = stack.enter_context(LocalRedis(folder))
            url = f"sqlite:///{folder}/archive.db"
            if kind == "postgresql":
                # By name, since the tests' helpers have no types to check.
                server = import_module("tests.support.postgres").Postgres()
                url = stack.enter_context(server).database()
            results[kind] = _measure(redis.url, url, runs, rounds, explain)
    slowest = max(case["query_ms"] for each in results.values() for case in each["cases"].values())
    if as_json:
        click.echo(json.dumps({"runs": runs, "slowest_query_ms": slowest, **results}))
    else:
        for kind, result in results.items():
            click.echo(f"{kind}, {runs:,} runs, seeded in {result['seeding_seconds']:.0f} s")
            click.echo(
                f"  {'median of ' + str(rounds):34}{'found':>6}{'queries':>12}{'in all':>12}"
            )
            for name, case in result["cases"].items():
                times = f"{case['query_ms']:9.1f} ms{case['whole_ms']:9.1f} ms"
                click.echo(f"  {name:34}{case['found']:6}{times}")
                for line in case["plans"]:
                    click.echo(f"      {line}")
        click.echo(f"The slowest took {slowest:.1f} ms of query time; the target is {TARGET_MS}.")
    if slowest >= TARGET_MS:
        raise click.exceptions.Exit(1)


if __name__ == "__main__":
    prepare()
    main(prog_name="./ops/bench-archive")
