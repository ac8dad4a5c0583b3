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
from pydantic import SecretStr
from sqlalchemy.orm import Session

from saga_workers.processes import Processes, clean_env
from sagas import Client, Refused
from sagas.cli.main import main
from sagas.store.redis.local import LocalRedis
from tests.api.processes import ROOT, eventually
from tests.secrets.flows import ENDINGS, renewal
from tests.secrets.served import open_till
from tests.secrets.till import CARD, TOKEN, payment
from tests.support.ports import free_port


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


def everywhere(site):
    files = [path for path in site.folder.rglob("*") if path.is_file() and path != site.ledger]
    return {
        "dump": dump(site),
        "tables": tables(site),
        "flower": json.dumps(site.api("tasks")) + json.dumps(site.api("workers?refresh=1")),
        **{path.name: path.read_bytes().decode("latin-1") for path in files if path.exists()},
    }


def leaks(site, places):
    texts = {name: text.replace(site.folder.name, "") for name, text in places.items()}
    return [name for name, text in texts.items() if "planted" in text]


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
    places = everywhere(site) | {"outbox": pending}
    # The search would find what is not a secret.
    assert all("Lovelace" in places[name] for name in ("dump", "tables", "outbox"))
    assert "no good" in places["worker.log"]
    assert "pay-13" in places["flower"]
    assert leaks(site, places) == []


def test_a_workflows_secrets_are_nowhere_but_at_the_provider(site):
    runs = {ending: site.till.renew.start(renewal(ending)) for ending in ENDINGS}
    for run in runs.values():
        run.signal("code", SecretStr("planted-code"))
    reports = {ending: run.wait(60) for ending, run in runs.items()}
    (site.folder / "changed").touch()
    # A thread that still has the function suspended goes on with the old one, once.
    while reports["changes"].reason.code == "workflow_error":
        runs["changes"].retry("workflow")
        reports["changes"] = runs["changes"].wait(60)
    assert {ending: each.reason and each.reason.code for ending, each in reports.items()} == {
        "returns": None,
        "gives up": "rejected",
        "crashes": "workflow_error",
        "changes": "diverged",
    }
    assert reports["returns"].result.get_secret_value() == "planted-token"
    assert reports["changes"].reason.text.count('{"secret":"**********"}') == 2
    assert "vault planted-card\n" in site.ledger.read_text()
    assert "vault planted-code\n" in site.ledger.read_text()
    eventually(lambda: "Diverged" in json.dumps(site.api("tasks")))
    client = Client(site.server.url, archive=site.database)
    told = [client.get(run.id) for run in runs.values()]
    told = [(run.report().as_dict(), run.why(), run.journal(), run.export()) for run in told]
    places = everywhere(site) | {"reports": repr(told)}
    assert all("no luck with" in places[name] for name in ("dump", "reports", "worker.log"))
    assert leaks(site, places) == []


def test_a_workflow_is_one_trace_and_flower_shows_its_function(site):
    site.till.app.send_task("renew", ["traced"])
    run = eventually(lambda: site.till.shop.find(key="traced"))
    run.signal("code", SecretStr("planted-code"))
    assert run.wait(60).status == "completed"
    claims = [event for event in run.journal() if event.type == "claimed"]
    names = ["renew:v1" if event.step_id == "workflow" else "vault" for event in claims]
    assert (names.count("vault"), names[0], names[-1]) == (2, "renew:v1", "renew:v1")

    def shown():
        tasks = site.api("tasks")
        tasks = [tasks.get(event.data["task"], {}) for event in claims]
        return [(task.get("name"), task.get("state")) for task in tasks]

    eventually(lambda: shown() == [(f"sagas.{name}", "SUCCESS") for name in names])
    assert f"renewed [run={run.id} step=workflow " in site.processes.log("worker")
    spans = map(json.loads, (site.folder / "spans").read_text().splitlines())
    spans = [span for span in spans if span["attributes"].get("sagas.run_id") == run.id]
    start, *calls = sorted(spans, key=lambda span: span["start_time"])
    assert [span["name"] for span in (start, *calls)] == ["start renew", *names]
    assert {(span["context"]["trace_id"], span["parent_id"]) for span in calls} == {
        (start["context"]["trace_id"], start["context"]["span_id"])
    }
    assert {span["status"]["status_code"] for span in calls} == {"UNSET"}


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
