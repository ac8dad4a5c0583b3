import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sagas import Conflict, Refused, StoreUnavailable
from sagas.sql.outbox import relay
from sagas.store.redis.local import LocalRedis
from tests.api.processes import PATIENCE, eventually
from tests.outbox.counter import Counter, Order


def test_keepers_relay_together(counter, connect, monkeypatch):
    monkeypatch.setattr(relay, "BATCH", 3)
    stop, names = threading.Event(), [f"{number:02}" for number in range(20)]
    keepers = [counter.shop._prepare_keeper(tuple) for _ in range(3)]
    database = connect(counter.url)
    with ThreadPoolExecutor(3) as pool:
        try:
            for keeper in keepers:
                pool.submit(keeper.run, stop)
            for name in names:
                with database.begin() as tx:
                    counter.start(tx, name)
            eventually(lambda: not counter.rows())
        finally:
            stop.set()
    assert counter.charges() == [f"{name} 10" for name in names]


def test_a_dead_keepers_rows_come_due_again(counter, connect):
    with connect(counter.url).begin() as tx:
        counter.start(tx, "a")
        counter.start(tx, "b")
    rows, now = counter.outbox._rows, counter.engine.store.now()
    [held] = rows.take(now, now + 3_600_000, 1)
    assert len(rows.take(now, now + 50, 9)) == 1
    eventually(lambda: counter.outbox.tick(counter.engine) or counter.started())
    assert (held.key, counter.started()) == (counter.prefix + "a", ["b"])


def test_a_slow_keeper_leaves_a_later_row_with_the_same_key(counter, connect):
    database = connect(counter.url)
    with database.begin() as tx:
        counter.start(tx, "a")
    [stale] = counter.outbox._rows.take(1, 1, 1)
    counter.relay()
    with database.begin() as tx:
        counter.start(tx, "a", total=2)
    counter.outbox._rows.remove([stale.id])
    assert counter.rows() == ["a"]


def test_a_conflict_at_relay_stays_visible_and_alerts(counter, connect):
    database, key = connect(counter.url), counter.prefix + "a"
    first = counter.order.start(Order(ref=key, total=1), key=key)
    first.wait(PATIENCE)
    with database.begin() as tx:
        second = counter.start(tx, "a", total=2)
    counter.relay()
    with pytest.raises(Conflict, match=first.id):
        second.wait()
    assert counter.alerts("a")[0][1:] == [first.id, "order", "completed", "start_conflict"]
    assert counter.outbox.backlog() == (0, 0, 1)
    with database.begin() as tx:
        with pytest.raises(Conflict):
            counter.start(tx, "a", total=2)
        same = counter.start(tx, "a", total=1)
    assert same == first

    counter.outbox.dismiss(key)
    with pytest.raises(Conflict):
        second.wait()
    with database.begin() as tx:
        third = counter.start(tx, "a", total=3)
    with pytest.raises(Conflict):
        third.wait()
    eventually(lambda: len({alert[0] for alert in counter.alerts("a")}) == 2)
    assert counter.charges() == ["a 1"]


def test_a_key_is_still_taken_once_its_run_is_archived(open_counter, connect, tmp_path):
    url = f"sqlite:///{tmp_path}/a.db"
    with LocalRedis(tmp_path) as server:
        counter = open_counter(url, store=server.url, archive=url, retention=0)
        archive, key = counter.shop._backend().archive, counter.prefix + "a"
        archive.database.migrate()
        first = counter.order.start(Order(ref=key), key=key)
        first.cancel()
        live = counter.engine.store.keys.journal(first.id)
        eventually(lambda: archive.tick(counter.engine) or not counter.redis.exists(live))
        with connect(url).begin() as tx:
            same = counter.start(tx, "a")
        assert same == first
        with connect(url).begin() as tx:
            counter.start(tx, "a", total=2)
        counter.relay()
        assert [entry.rival_run_id for entry in counter.outbox.entries(9)] == [first.id]
        archive.database.close()


def test_a_row_that_cant_be_read_holds_up_no_other_and_is_kept(lite, connect):
    with connect(lite.url).begin() as tx:
        newer, *_ = [lite.start(tx, name) for name in ("newer", "damaged", "whole")]
    lite.sql("UPDATE sagas_outbox SET format = 99 WHERE key LIKE '%newer'")
    lite.sql("UPDATE sagas_outbox SET start = '{' WHERE key LIKE '%damaged'")
    lite.relay()
    assert (lite.charges(), lite.rows()) == (["whole 10"], ["damaged", "newer"])
    with pytest.raises(Refused, match="Upgrade celery-sagas"):
        newer.wait()
    lite.sql("UPDATE sagas_outbox SET format = 1")
    lite.relay()
    lite.outbox.dismiss(lite.prefix + "damaged")
    assert (lite.charges(), lite.rows()) == (["newer 10", "whole 10"], [])


def test_the_backlog_is_of_one_namespace(counter, connect):
    other = Counter(counter.store, counter.url, counter.prefix, namespace="other")
    with connect(counter.url).begin() as tx:
        counter.start(tx, "a")
        counter.start(tx, "b")
        other.start(tx, "a", total=99)
    counter.sql("UPDATE sagas_outbox SET created_at = '2020-01-01 00:00:00' WHERE key LIKE '%b'")
    waiting, age, conflicts = counter.outbox.backlog()
    assert (waiting, conflicts) == (2, 0) and age > 365 * 86_400
    assert other.outbox.backlog().oldest_age < PATIENCE
    counter.relay()
    assert (counter.charges(), other.outbox.backlog().waiting) == (["a 10", "b 10"], 1)
    other.close()


def test_a_database_that_crashes_loses_nothing(open_counter, postgres, postgres_url, connect):
    counter = open_counter(postgres_url)
    with connect(counter.url).begin() as tx:
        relayed = counter.start(tx, "a")
    counter.relay()
    with connect(counter.url).begin() as tx:
        waiting = counter.start(tx, "b")
    postgres.stop()
    assert relayed.wait(PATIENCE).result == 10
    with pytest.raises(StoreUnavailable, match="outbox"):
        waiting.wait(0)
    postgres.start()
    with connect(counter.url).begin() as tx:
        counter.start(tx, "c")
    counter.relay()
    assert counter.charges() == ["a 10", "b 10", "c 10"]
