"""The runbook's backup and restore, on the real shop, judged by the providers' ledger."""

import json
import shlex
import subprocess
from pathlib import Path

import psycopg
import pytest
from redis import Redis

from saga_catalogue.orders import Order
from saga_workers.audit import audit
from saga_workers.cluster import Cluster, Pool
from saga_workers.processes import clean_env
from saga_workers.settings import Settings
from sagas import Conflict
from sagas.store.redis.local import LocalRedis
from tests.cli.desk import data, sagas
from tests.runbook.page import commands, shell_lines
from tests.support.ports import free_port
from tests.support.postgres import program

ORDERED = [
    *("stock.reserve", "payment.authorise", "payment.capture"),
    *("shipment.create", "email.confirm"),
]
# What became of each between the backup and the loss. In the backup, each has a call queued.
IN_THE_BACKUP = ("archived", "unwound", "charged", "untouched", "paused")
SINCE = ("born-and-archived", "born-and-charged")


class Drill:
    def __init__(self, cluster, archive):
        self.cluster, self.shop, self.archive = cluster, cluster.shop, archive
        self.port = free_port()

    def start(self, key):
        return self.shop.order.start(Order(id=key, total=90), key=key)

    def run(self, key):
        return self.shop.engine.find(key=key)

    def effects(self, key):
        return [effect.action for effect in self.shop.providers.ledger(key).effects]

    def local(self, line):
        line = line.replace("redis://localhost:6379/0", self.cluster.redis.url)
        line = line.replace("postgresql://sagas@localhost:5432/sagas", self.archive)
        return line.replace("pg_dump", program("pg_dump")).replace("6380", str(self.port))

    def shell(self, line):
        subprocess.run(["sh", "-ec", self.local(line)], check=True, capture_output=True)

    def back_up(self):
        runs = [self.start(key) for key in IN_THE_BACKUP]
        self.cluster.until("stock", lambda: all(run.report().standing for run in runs))
        self.run("paused").pause()
        with Redis.from_url(self.cluster.redis.url) as redis:
            redis.config_set("repl-diskless-sync-delay", 0)
        for line in shell_lines("Backup"):
            self.shell(line)

    def go_on_and_lose_the_store(self, archived):
        self.run("untouched").pause()
        self.run("unwound").cancel()
        for key in ("charged", "born-and-charged"):
            self.shop.providers.fault("shipment.create", "unavailable", order=key, times=None)
        for key in SINCE:
            self.start(key)
        self.shop.app.control.add_consumer("payments")
        for key in ("charged", "born-and-charged"):
            self.cluster.until(key, lambda key=key: "payment.capture" in self.effects(key))
        self.cluster.until("the archive", lambda: len(archived()) == 3)
        self.cluster.kill_worker("before")
        self.cluster.redis.kill()
        self.shop.providers.clear_faults()

    def load_and_hold(self, monkeypatch):
        copy, serve, keep = shell_lines("Restore")
        self.shell(copy)
        processes = self.cluster.processes
        processes.spawn("spare", shlex.split(self.local(serve)), clean_env())
        processes.until_logged("spare", "Ready to accept connections")
        self.shell(keep)
        monkeypatch.setenv("SAGAS_STORE", f"redis://127.0.0.1:{self.port}/0")
        monkeypatch.setenv("SAGAS_ARCHIVE", self.archive)
        Path("keys.json").write_text(json.dumps([*SINCE, "untouched"]))
        (*survey, _, sheet), hold, verify, *_ = commands("Restore")
        with Redis(port=self.port) as redis:
            changes = redis.info("persistence")["rdb_changes_since_last_save"]
            Path(sheet).write_text(sagas(*survey).stdout)
            assert redis.info("persistence")["rdb_changes_since_last_save"] == changes
            self.said = sagas(*hold).stdout
            self.said_again = sagas(*hold).stdout
            sagas(*verify)
            processes.until("the log", lambda: not redis.info()["aof_rewrite_in_progress"])
        processes.kill("spare")
        self.sheet = json.loads(Path(sheet).read_text())
        monkeypatch.setenv("SAGAS_STORE", self.cluster.redis.url)


@pytest.fixture(scope="module")
def drill(_postgres, tmp_path_factory):
    """Held, with workers running again, and one new order completed."""
    folder = tmp_path_factory.mktemp("drill")
    _postgres.start()
    archive = _postgres.database()
    settings = Settings(archive=archive, lease=2)
    pools = {"before": Pool(("fulfilment",), "solo", 1)}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(folder)
        for name in ("SAGAS_APP", "SAGAS_NAMESPACE"):
            monkeypatch.delenv(name, raising=False)
        sagas("--archive", archive, "migrate")
        with Cluster(folder, settings, pools=pools) as cluster:
            drill = Drill(cluster, archive)
            drill.back_up()
            drill.go_on_and_lose_the_store(lambda: _archived(archive))
            drill.lost = drill.shop.providers.ledger().calls
            drill.load_and_hold(monkeypatch)
            with LocalRedis(folder / "restored", cluster.redis.port):
                cluster.pools = {"after": Pool(("fulfilment", "payments"), "solo", 1)}
                cluster.start_workers("after")
                assert drill.start("new").wait(timeout=60).status == "completed"
                drill.unasked = drill.shop.providers.ledger().calls[len(drill.lost) :]
                yield drill


def _archived(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT key FROM sagas_runs").fetchall()


def test_no_run_of_the_backup_makes_a_call_by_itself(drill):
    assert {call.order for call in drill.unasked if call.action != "pager.page"} == {"new"}
    for run in drill.sheet["runs"]:
        drill.cluster.until("a page", lambda run=run: drill.effects(run["run_id"]))
    assert drill.effects("new") == ORDERED
    assert drill.said.endswith("Held 3 runs, took 3 from the archive and retired 1 key.\n")
    assert drill.said_again.endswith("Held 3 runs, took 0 from the archive and retired 0 keys.\n")


def test_what_the_archive_saw_end_agrees_with_the_ledger(drill):
    ends = {"archived": "completed", "unwound": "compensated", "born-and-archived": "completed"}
    assert set(drill.sheet["from_archive"]) == {drill.run(key).id for key in ends}
    for key, status in ends.items():
        run = drill.run(key)
        assert (run.report().status, run.verify()) == (status, [])
        lines = audit(run.report(), drill.shop.providers.ledger(key).effects)
        assert lines and all(line.agrees for line in lines)


def test_a_forgotten_start_key_starts_nothing(drill):
    assert drill.sheet["retired"] == ["born-and-charged"]
    for key in SINCE:
        with pytest.raises(Conflict):
            drill.start(key)
        assert drill.effects(key).count("payment.capture") == 1
    assert drill.start("archived") == drill.run("archived")
    assert "has forgotten the run" in drill.run("born-and-charged").report().reason.text


def test_a_run_known_only_from_the_archive_can_be_undone(drill):
    run = drill.run("born-and-archived")
    run.undo(last=1)
    assert run.wait(timeout=60).status == "partly_compensated"
    assert (drill.effects(run.key), run.verify()) == ([*ORDERED, "email.correct"], [])


def test_the_backup_of_the_archive_can_be_restored(drill, postgres):
    empty, [line] = postgres.database(), shell_lines("The archive")
    sagas("--archive", empty, "migrate", "--check", status=1)
    line = drill.local(line).replace(drill.archive, empty)
    drill.shell(line.replace("pg_restore", program("pg_restore")))
    sagas("--archive", empty, "migrate", "--check")


def test_the_worksheet_and_the_ledger_decide_each_held_run(drill):
    runs = {run["key"]: run for run in drill.sheet["runs"]}
    seen = {call.key for call in drill.lost}
    found = {
        key: [call["step_id"] for call in run["calls"] if call["key"] in seen][:2]
        for key, run in runs.items()
    }
    assert found == {"charged": ORDERED[1:3], "untouched": [], "paused": []}
    assert [key for key, run in runs.items() if run["paused"]] == ["paused"]
    assert {drill.run(key).summary().reason.code for key in runs} == {"writes_lost"}

    names = {"order-1": "untouched", "order-2": "charged"}
    for words in commands("Restore")[-2:]:
        sagas(*(names.get(word, word) for word in words))
    assert drill.run("untouched").wait(timeout=60).status == "completed"
    assert drill.effects("untouched") == ORDERED
    assert (drill.run("charged").summary().status, drill.effects("charged")) == (
        "abandoned",
        ORDERED[:3],
    )
    assert data("verify")["problems"] == []


def test_the_first_look_finds_a_restored_shop_well(drill, monkeypatch):
    monkeypatch.setenv("SAGAS_APP", "shop")
    monkeypatch.setattr("sagas.cli.apps.load", lambda _: [drill.shop.engine])
    said = [
        sagas(*("paused" if word == "order-1" else word for word in words)).stdout
        for words in commands("First look")
    ]
    assert "sagas resume paused" in said[-1]
