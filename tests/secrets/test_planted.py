"""Real Redis, SQL, a worker and Flower, searched byte by byte."""

import json
import sys
from contextlib import closing, suppress
from types import SimpleNamespace

import httpx
import pytest
import redis
import sqlalchemy
from click.testing import CliRunner
from sqlalchemy.orm import Session

from saga_workers.processes import Processes, clean_env
from sagas import Client, Refused
from sagas.cli.main import main
from sagas.store.redis.local import LocalRedis, free_port
from tests.api.processes import ROOT, eventually
from tests.secrets.served import open_till
from tests.secrets.till import CARD, TOKEN, payment


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("planted"), free_port()
    database, ledger = f"sqlite:///{folder}/sagas.db", folder / "ledger"
    with LocalRedis(folder / "redis") as server, closing(Processes(folder)) as processes:
        store = redis.Redis.from_url(server.url)
        # A compressed dump would hide what is searched for.
        store.config_set("rdbcompression", "no")
        till = open_till(server.url, database, ledger)
        till.shop._backend().archive.database.migrate()
        till.shop._backend().outbox.database.migrate()
        env = clean_env() | {"TILL": f"{server.url} {database} {ledger}", "PYTHONPATH": str(ROOT)}
        celery = [sys.executable, "-m", "celery", "-A", "tests.secrets.served:app"]
        flower = [*celery, "flower", "--address=127.0.0.1", f"--port={port}"]
        processes.spawn("flower", flower, env | {"FLOWER_UNAUTHENTICATED_API": "true"})
        options = ["-P", "threads", "-E", "-l", "DEBUG", "--without-mingle", "--without-gossip"]
        processes.spawn("worker", [*celery, "worker", *options], env)

        def api(path):
            with suppress(httpx.HTTPError):
                return httpx.get(f"http://127.0.0.1:{port}/api/{path}", trust_env=False).json()
            return {}

        eventually(lambda: api("workers?status=1"))
        sql = sqlalchemy.create_engine(database)
        yield SimpleNamespace(**locals())
        sql.dispose()


def tables(site):
    with site.sql.connect() as connection:
        names = sqlalchemy.inspect(connection).get_table_names()
        return repr([rows(connection, name) for name in names])


def rows(connection, table):
    """As tuples, since a row's own repr cuts long values short."""
    return list(map(tuple, connection.exec_driver_sql(f"SELECT * FROM {table}")))


def dump(site):
    site.store.save()
    return (site.folder / "redis" / "dump.rdb").read_bytes().decode("latin-1")


def test_a_planted_secret_is_nowhere_but_at_the_provider(site):
    runs = [site.till.pay.start(payment(amount), key=f"pay-{amount}") for amount in (10, 13, 17)]
    with Session(site.sql) as tx, tx.begin():
        runs.append(site.till.pay.start_on_commit(tx, payment(11), key="pay-11"))
        pending = repr(rows(tx.connection(), "sagas_outbox"))
    statuses = [run.wait(60).status for run in runs]
    assert statuses == ["completed", "compensated", "needs_human", "completed"]
    assert f"release {CARD} {TOKEN}" in site.ledger.read_text()
    eventually(lambda: all(run.id in tables(site) for run in runs[:2]))
    eventually(lambda: [t["state"] for t in site.api("tasks").values()].count("FAILURE") == 2)
    files = [path for path in site.folder.rglob("*") if path.is_file() and path != site.ledger]
    places = {
        "dump": dump(site),
        "tables": tables(site),
        "outbox": pending,
        "flower": json.dumps(site.api("tasks")) + json.dumps(site.api("workers?refresh=1")),
        **{path.name: path.read_bytes().decode("latin-1") for path in files if path.exists()},
    }
    # The search would find what is not a secret.
    assert all("Lovelace" in places[name] for name in ("dump", "tables", "outbox"))
    assert "no good" in places["worker.log"]
    assert "pay-13" in places["flower"]
    assert [
        name for name, text in places.items() if "planted" in text.replace(site.folder.name, "")
    ] == []


def test_redact_erases_a_run_in_both_stores(site):
    given = payment(13).model_copy(update={"payer": "Grace Hopper"})
    run = site.till.pay.start(given, key="forget-me", reason="asked by Hopper")
    before = run.wait(60)
    eventually(lambda: "Hopper" in tables(site))
    where = ["--store", site.server.url, "--archive", site.database]
    for flags, kept in [(["--dry-run"], True), ([], False), ([], False)]:
        done = CliRunner().invoke(main, [*where, "redact", "forget-me", *flags])
        assert done.exit_code == 0, done.output
        assert ["Hopper" in tables(site), "Hopper" in dump(site)] == [kept, kept]
    after = Client(site.server.url, archive=site.database).get(run.id).report()
    assert (after.redacted, after.status, after.undone) == (True, before.status, before.undone)
    assert CliRunner().invoke(main, [*where, "verify", "forget-me"]).exit_code == 0
    assert site.till.pay.start(given, key="forget-me") == run
    with pytest.raises(Refused, match="redacted"):
        run.undo()
