"""Plays the scenes and writes ./fixture. `python -m tests.formats` runs it on a commit's code."""

import tests.formats.backdated  # noqa: F401, I001

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from redis import Redis

import sagas
from sagas.store.redis.local import LocalRedis
from tests.api.processes import eventually, worker
from tests.formats import dumps, tables
from tests.formats.depot import CARD, OLD_KEY, CardOrder, Depot, Order
from tests.formats.scenes import INTERRUPTED, NOT_BEGUN, SCENES, WORKED_ON, scene_of
from tests.support.postgres import Postgres

FIXTURE = Path("fixture")


def work(depot):
    options = ("--pool=threads", "--concurrency=6", "--queues=celery,payments")
    options += ("--hostname=worker@depot",)
    settings = json.dumps(depot.settings)
    return worker(Path("worker.log"), "tests.formats.backdated", *options, DEPOT=settings)


def play(depot, name, scene):
    run = scene.begin(depot, name)
    if scene.before:
        run.wait(timeout=60)
        scene.before(depot, run)
    hanging = {action for action, fault in (scene.faults or {}).items() if fault == "hang"}
    eventually(lambda: hanging <= {call["action"] for call in depot.calls(name)})
    eventually(lambda: run.summary().status == scene.left)
    return run


def play_all(depot, redis):
    with work(depot):
        runs = {name: play(depot, name, scene) for name, scene in WORKED_ON.items()}
        for name, scene in INTERRUPTED.items():
            runs[name] = scene.begin(depot, name)
            runs[name].wait(timeout=60)
        eventually(lambda: not redis.exists("sagas:{sagas}:mail"))
        ended = [run.id for run in runs.values() if run.summary().status.ended]
        eventually(lambda: not any(redis.exists(f"sagas:{{sagas}}:journal:{i}") for i in ended))
    runs |= {name: scene.begin(depot, name) for name, scene in NOT_BEGUN.items()}
    for name, scene in (INTERRUPTED | NOT_BEGUN).items():
        if scene.before:
            scene.before(depot, runs[name])
    return runs


def fill_tables(depot, sql):
    tables.commit_start(sql, depot.order, Order(ref="rival"), "completed")
    depot.shop._backend().keeper_jobs()["outbox"]()
    tables.commit_start(sql, depot.order, Order(ref="committed"), "committed")
    secret = CardOrder(ref="secret-committed", card=CARD)
    tables.commit_start(sql, depot.card, secret, secret.ref)
    tables.serve(sql, "landed", {"id": "first"})
    tables.serve(sql, "undo-early", None, do_key="overtaken")
    with suppress(sagas.Rejected):
        tables.serve(sql, "rejected", sagas.Rejected("out of stock"))


def record(sql):
    assert Path(sagas.__file__).is_relative_to(Path.cwd()), "this is not the commit's own code"
    FIXTURE.mkdir()
    ledger = Path("ledger.jsonl").absolute()
    ledger.touch()
    with LocalRedis(Path("redis")) as server, Redis.from_url(server.url, **dumps.TEXT) as redis:
        faults = {name: scene.faults for name, scene in SCENES.items() if scene.faults}
        tables.migrate(sql)
        options = {"archive": sql, "outbox": sql, "retention": 0, "secret_keys": [OLD_KEY]}
        depot = Depot(server.url, ledger, faults, **options)
        runs = play_all(depot, redis)
        fill_tables(depot, sql)
        (FIXTURE / "tables.sql").write_text(tables.dump(sql), encoding="utf-8")
        exports = {run.key: run.export() for run in runs.values()}
        keys = dumps.dump(redis)
    plans = set()
    for name, export in exports.items():
        # Runs share a plan, and one copy is enough to compare.
        if export["plan_hash"] in plans:
            del export["plan"]
        plans.add(export["plan_hash"])
        report = export["report"]
        assert (report["status"], report["started_at"][:4]) == (scene_of(name).left, "2020"), report
    store = {key: held for key, held in keys.items() if key.startswith("sagas:")}
    dumps.write(FIXTURE / "store.json", store)
    dumps.write(FIXTURE / "broker.json", {key: keys[key] for key in keys if key not in store})
    dumps.write(FIXTURE / "exports.json", exports)
    shutil.copy(ledger, FIXTURE)


if __name__ == "__main__":
    if sys.argv[1] == "sqlite":
        record(f"sqlite:///{Path('sql.db').absolute()}")
    else:
        with Postgres() as postgres:
            record(postgres.database())
