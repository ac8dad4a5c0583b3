"""Deployments that differ in `global_keyprefix`, and the runs that were stored without one."""

import json
import os
from pathlib import Path

import pytest
import sqlalchemy as sa
from redis import Redis

from sagas import Client, StoreUnavailable
from sagas.admin import move_runs
from sagas.engine.keeper import Keeper
from tests.api.processes import PATIENCE, eventually, worker
from tests.cli import desk
from tests.formats import dumps, tables
from tests.formats.depot import NEW_KEY, OLD_KEY, Depot
from tests.formats.scenes import SCENES
from tests.formats.test_stored import COMMITTED, read
from tests.sharing.office import Office, command, refusal

STORED = Path(__file__).parents[1] / "formats" / "stored" / "8cbe797-sqlite"
BARE, LIVE = "sagas:{sagas}:", "live[1]:"
ENDED = LIVE + BARE + "status:compensated"


def before_the_prefix(url, redis, count=1, **traits):
    """Runs that no record of apps covers, as the last release left them."""
    runs = Office(url, **traits).flow.start_many({f"k{n}": 600 for n in range(count)})
    redis.delete(BARE + "apps")
    return runs["k0"]


def stored(url, prefix):
    with Redis.from_url(url, **dumps.TEXT) as redis:
        found = dumps.dump(redis).items()
    return {key.removeprefix(prefix): held for key, held in found if key.startswith(prefix + BARE)}


def write(office, outbox, key):
    office.shop._backend().outbox._after_commit.schedule = lambda *_: None
    with sa.create_engine(outbox, poolclass=sa.NullPool).begin() as tx:
        office.flow.start_on_commit(tx, 600, key=key)


def do_chores(office):
    for chore in office.shop._backend().keeper_jobs().values():
        chore()


def keys(office):
    return sorted(run.key for run in office.shop.runs())


def test_what_the_last_release_stored_is_moved_and_finishes(url, redis, tmp_path):
    queued = {LIVE + name: held for name, held in read(STORED / "broker.json").items()}
    with Redis.from_url(url, **dumps.TEXT) as raw:
        dumps.load(raw, read(STORED / "store.json") | queued)
    ledger, sql = tmp_path / "ledger.jsonl", f"sqlite:///{tmp_path}/sql.db"
    ledger.write_bytes((STORED / ledger.name).read_bytes())
    tables.load(sql, (STORED / "tables.sql").read_text(encoding="utf-8"))
    tables.migrate(sql)
    options = dict.fromkeys(("archive", "outbox"), sql)
    depot = Depot(url, ledger, lease=1, secret_keys=[NEW_KEY, OLD_KEY], **options)
    depot.app.conf.broker_transport_options = {"global_keyprefix": LIVE}
    (tmp_path / "prefixed.py").write_text(
        "from tests.formats.depot import app\n"
        f"app.conf.broker_transport_options = {depot.app.conf.broker_transport_options}\n"
    )
    env = {"DEPOT": json.dumps(depot.settings), "PYTHONPATH": f"{tmp_path}{os.pathsep}."}
    serve = (tmp_path / "worker.log", "prefixed", "--pool=solo", "--queues=celery,payments")
    with worker(*serve, **env) as early:
        assert early.wait(PATIENCE) != 0
    assert "move-runs" in serve[0].read_text()
    # However recently the fixture was recorded, its workers have gone.
    redis.delete(BARE + "workers", BARE + "pulse")

    exports = read(STORED / "exports.json")
    assert command(depot.shop, "move-runs")["start_keys"] == len(exports)
    assert redis.keys("sagas:*") == [BARE + "plans"]
    assert keys(depot) == sorted(exports)
    with worker(*serve, **env):
        runs = {name: depot.shop.find(key=name) for name in exports}
        eventually(lambda: depot.calls("pager of alerting"))
        for name, run in runs.items():
            if after := SCENES[name].after:
                after(depot, run)
        for name, run in runs.items():
            assert (name, run.wait(PATIENCE, until="ended").status) == (name, SCENES[name].ends)
        for key in COMMITTED:
            eventually(lambda key=key: depot.shop.find(key=key)).wait(PATIENCE)
    expected = {name: SCENES[name].calls for name in exports} | COMMITTED
    assert {name: [call["action"] for call in depot.calls(name)] for name in expected} == expected
    assert [problem for run in runs.values() for problem in run.verify()] == []
    again = SCENES["completed"].begin(depot, "completed")
    assert again.id == exports["completed"]["report"]["run_id"]


@pytest.mark.parametrize("recorded", [False, True])
def test_runs_without_the_prefix_are_never_taken_for_absent(url, redis, recorded):
    run = Office(url).flow.start(600, key="k0") if recorded else before_the_prefix(url, redis)
    live = Office(url, prefix=LIVE)
    for act in (
        live.join,
        lambda: live.flow.start(600, key="k0"),
        lambda: live.shop.find(key="k0"),
        lambda: live.shop.get(run.id),
    ):
        with pytest.raises(StoreUnavailable, match="has runs without it"):
            act()
    assert command(live.shop, "move-runs", "--dry-run")["unfinished"] == 1
    assert stored(url, LIVE) == {}
    assert command(live.shop, "move-runs")["runs"] == 1
    assert live.flow.start(600, key="k0").id == run.id
    assert command(live.shop, "move-runs")["runs"] == 0


def test_a_move_may_be_interrupted_at_any_point(url, redis, monkeypatch):
    before_the_prefix(url, redis, count=8)
    expected, rename, rounds = stored(url, ""), move_runs._rename, 0

    def rename_one(store, names):
        if names:
            rename(store, names[:1])
            raise OSError("interrupted")

    monkeypatch.setattr(move_runs, "_rename", rename_one)
    while redis.keys("sagas:*") != [BARE + "plans"]:
        live, rounds = Office(url, prefix=LIVE), rounds + 1
        assert refusal(live.shop, "move-runs") == "interrupted"
        with pytest.raises(StoreUnavailable, match="being moved"):
            live.flow.start(600, key="k0")
    assert rounds == len(expected) - 1
    assert "again without --leave" in refusal(live.shop, "move-runs", "--leave")
    assert command(live.shop, "move-runs")["runs"] == 8
    moved = stored(url, LIVE)
    del moved[BARE + "apps"]
    assert moved == expected


def test_a_key_that_was_written_during_the_move_is_not_overwritten(url, redis, monkeypatch):
    before_the_prefix(url, redis)
    rename = move_runs._rename

    def write_first(*args):
        redis.hset(LIVE + BARE + "starts", "late", "id fingerprint")
        rename(*args)

    monkeypatch.setattr(move_runs, "_rename", write_first)
    assert "both exist" in refusal(Office(url, prefix=LIVE).shop, "move-runs")
    assert [redis.hkeys(each + BARE + "starts") for each in ("", LIVE)] == [["k0"], ["late"]]


def test_a_process_that_still_has_no_prefix_starts_nothing_after_the_move(url, redis):
    running = Office(url)
    running.flow.start(600, key="k")
    command(Office(url, prefix=LIVE).shop, "move-runs")
    with pytest.raises(StoreUnavailable):
        running.flow.start(600, key="k")
    with pytest.raises(StoreUnavailable, match="were moved under"):
        Office(url).join()
    assert not redis.exists(BARE + "starts")
    command(running.shop, "apps", "--add")
    assert Office(url).flow.start(600).summary().status == "running"
    Office(url, prefix=LIVE).join()


def test_nothing_is_moved_while_a_worker_or_a_keeper_is_live(url, redis):
    old, live = Office(url), Office(url, prefix=LIVE)
    old.flow.start(600)
    old.shop._announce(b"note", 600_000)
    assert "still at work" in refusal(live.shop, "move-runs")
    old.shop._announce(b"note", 0)
    Keeper(Client(url)._backend().engine).tick()
    assert "still at work" in refusal(live.shop, "move-runs")
    assert stored(url, LIVE) == {}


def test_runs_that_two_prefixes_may_have_mixed_are_moved_only_on_a_persons_word(url, redis):
    run = before_the_prefix(url, redis)
    live, staging = Office(url, prefix=LIVE), Office(url, prefix="staging:")
    staging.app.send_task("its.own")
    assert '"staging:"' in refusal(live.shop, "move-runs")
    command(live.shop, "move-runs", "--all-ours")
    assert live.shop.find(key="k0").id == run.id
    with pytest.raises(StoreUnavailable, match="start keys of its own went with them"):
        staging.join()
    assert "already moved" in refusal(staging.shop, "move-runs")
    command(staging.shop, "move-runs", "--leave")
    assert staging.flow.start(600, key="k0").id != run.id


def test_another_deployments_runs_can_be_left(url, redis):
    run, staging = before_the_prefix(url, redis), Office(url, prefix="staging:")
    before = stored(url, "")
    assert command(staging.shop, "move-runs", "--leave")["left"]
    assert staging.flow.start(600, key="k0").id != run.id
    assert "can't be merged" in refusal(staging.shop, "move-runs")
    assert stored(url, "") == before
    assert "no global_keyprefix" in refusal(Office(url).shop, "move-runs")
    command(staging.shop, "move-runs", "--leave", "--dry-run", status=2)


def test_runs_that_are_known_to_be_anothers_need_no_word(url):
    Office(url, prefix="staging:").join()
    Office(url).flow.start(600)
    Office(url, prefix="staging:").join()
    unrelated = Office(url, "ads", prefix="ads:", steps={"ad.buy": None}).join()
    assert command(unrelated.shop, "move-runs")["runs"] == 0


def test_an_access_list_that_allows_only_the_prefix_is_enough_to_work(url, redis):
    redis.execute_command("ACL", "SETUSER", "own", "on", ">word", "~own:*", "&*", "+@all")
    office = Office(url.replace("//", "//own:word@"), prefix="own:")
    assert office.flow.start(600).summary().status == "running"


def test_a_move_needs_no_dangerous_command(url, redis):
    before_the_prefix(url, redis)
    rules = ("on", ">word", "~sagas:*", "~own:*", "+@all", "-@dangerous", "-scan")
    redis.execute_command("ACL", "SETUSER", "mover", *rules)
    shop = Office(url.replace("//", "//mover:word@"), prefix="own:").shop
    assert "may run SCAN" in refusal(shop, "move-runs")
    redis.execute_command("ACL", "SETUSER", "mover", "+scan")
    assert command(shop, "move-runs")["runs"] == 1


def test_doctor_on_an_empty_namespace_points_to_the_prefix(url):
    Office(url, prefix=LIVE).flow.start(600, key="k")
    assert Client(url).find(key="k") is None
    found = desk.data("--store", url, "doctor", status=1)["findings"]
    assert any(f'has runs under the key prefix "{LIVE}"' in each["text"] for each in found)


def test_prefixes_that_share_a_database_have_their_own_rows(url, database_url):
    options = {"outbox": database_url, "archive": database_url, "retention": 0}
    live, staging = (Office(url, prefix=each, **options) for each in (LIVE, "staging:"))
    command(live.shop, "migrate")
    for office, key in ((live, "both"), (live, "live"), (staging, "both")):
        write(office, database_url, key)
    for office in (staging, live):
        do_chores(office)
    live.shop.find(key="live").cancel()
    eventually(lambda: do_chores(live) or not live.shop._store.command("ZCARD", ENDED))
    assert (keys(live), keys(staging)) == (["both", "live"], ["both"])


def test_a_row_is_left_to_the_store_of_the_app_that_wrote_it(url, database_url):
    live = Office(url, outbox=database_url)
    staging = Office(url.removesuffix("0") + "1", outbox=database_url)
    command(live.shop, "migrate")
    write(live, database_url, "k")
    do_chores(staging)
    assert "Redis database 0" in command(staging.shop, "outbox")["starts"][0]["problem"]
    do_chores(live)
    assert (keys(live), keys(staging)) == (["k"], [])


def test_rows_without_the_prefix_are_moved_too(url, database_url, caplog):
    def as_the_last_release_did(key):
        write(old, database_url, key)
        with sa.create_engine(database_url, poolclass=sa.NullPool).begin() as tx:
            unsign = sa.text("UPDATE sagas_outbox SET start = :start WHERE key = :key")
            tx.execute(unsign, {"start": '{"input":600.0}', "key": key})

    options = {"outbox": database_url, "archive": database_url, "retention": 0}
    old, live = Office(url, **options), Office(url, prefix=LIVE, **options)
    stranger = Office(url.removesuffix("0") + "1", **options)
    command(old.shop, "migrate")
    as_the_last_release_did("first")
    eventually(lambda: do_chores(live) or "starts wait in the outbox" in caplog.text)
    assert command(live.shop, "move-runs")["outbox_rows"] == 1

    archived = old.flow.start(600, key="archived")
    archived.cancel()
    eventually(lambda: do_chores(old) or not old.shop._store.command("EXISTS", BARE + "all"))
    write(old, database_url, "signed")
    write(stranger, database_url, "theirs")
    command(live.shop, "move-runs")
    as_the_last_release_did("late")
    eventually(lambda: do_chores(live) or len(keys(live)) > 3)
    do_chores(stranger)
    assert (keys(live), keys(stranger)) == (["archived", "first", "late", "signed"], ["theirs"])
    assert live.shop.get(archived.id).verify() == []
