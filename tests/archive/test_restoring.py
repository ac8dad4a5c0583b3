"""Commands and reports for a run that has left Redis, and the races that they run into."""

from contextlib import nullcontext
from unittest.mock import patch

import pytest

from sagas import StoreUnavailable
from sagas.engine.ports import ArchiveUnavailable, CommitResult, NoArchive
from tests.api.processes import eventually
from tests.archive.site import meanwhile

UNDONE = ["reserve tea", "charge tea", "refund receipt for tea", "release hold on tea"]


def test_an_undo_brings_the_run_back_and_it_is_archived_again(site):
    run = site.removed()
    first = site.tables()
    assert run.undo().status == "compensating"
    site.remover.tick()
    assert site.redis.page("compensating", "order", None) == [run.id]
    assert site.tables() == first
    site.work()
    site.remover.tick()
    assert site.ledger == UNDONE
    site.assert_archived_once(run)
    assert site.sql("SELECT status FROM sagas_runs") == [("compensated",)]
    for table in ("commits", "events", "payloads"):
        assert set(first[table]) < set(site.tables()[table])


def test_a_late_report_brings_the_run_back(site):
    def given_up(run_id):
        site.lose_lease(run_id)
        run = site.shop.get(run_id)
        assert run.abandon().unknown == ["charge"]
        site.remover.tick()
        site.assert_archived_once(run)
        seen.append(run)

    seen, site.during["charge"] = [], given_up
    run = site.buy()
    assert (seen, site.ledger) == ([run], ["reserve tea", "charge tea"])
    assert not site.is_removed(run)
    assert (run.report().standing, run.verify()) == (["reserve", "charge"], [])
    assert "late_report" in [event.type for event in run.journal()]


def test_a_worker_with_no_archive_says_which_report_it_could_not_store(small_site, caplog):
    site = small_site

    def given_up(run_id):
        site.lose_lease(run_id)
        site.shop.get(run_id).abandon()
        site.remover.tick()
        site.redis.tombstones.archive = None

    site.during["charge"] = given_up
    with pytest.raises(NoArchive):
        site.buy()
    assert site.ledger == ["reserve tea", "charge tea"]
    assert "came to landed, and that is not recorded" in caplog.text


@pytest.mark.parametrize("error", [None, NoArchive, ArchiveUnavailable])
def test_an_abandoned_runs_queued_message_leaves_nothing_and_calls_nothing(small_site, error):
    site = small_site
    run = site.order.start("tea")
    run.abandon()
    site.remover.tick()
    with patch.object(site.redis.tombstones, "load", side_effect=error) if error else nullcontext():
        site.work()
    site.assert_archived_once(run)
    assert site.ledger == []


@pytest.mark.parametrize("after", ["save", "fetch"])
def test_a_run_that_changes_while_it_is_being_removed_stays(small_site, monkeypatch, after):
    site = small_site
    run = site.buy()
    meanwhile(monkeypatch, site.remover.archive._copies, after, lambda: (run.undo(), site.work()))
    site.remover.tick()
    assert not site.is_removed(run)
    site.remover.tick()
    site.assert_archived_once(run)
    assert (run.report().status, site.ledger) == ("compensated", UNDONE)


def test_a_slow_restore_cannot_bring_back_an_older_run(small_site, monkeypatch):
    site = small_site
    run, slow = site.removed(), site.keeper(None)
    others = lambda: (run.undo(), site.work(), site.remover.tick())  # noqa: E731
    meanwhile(monkeypatch, slow.archive._copies, "fetch", others)
    slow.store.tombstones.restore(run.id)
    site.assert_archived_once(run)
    assert run.report().status == "compensated"


def test_two_who_undo_a_removed_run_at_once_undo_it_once(small_site, monkeypatch):
    site = small_site
    run = site.removed()
    other = lambda: (run.undo(key="once"), site.work(), site.remover.tick())  # noqa: E731
    meanwhile(monkeypatch, site.archive._copies, "fetch", other)
    assert run.undo(key="once").status == "compensated"
    site.work()
    assert (site.ledger, run.verify()) == (UNDONE, [])


def test_a_commit_whose_reply_was_lost_is_recognised_after_the_run_has_left(
    small_site, monkeypatch
):
    site, commit, verdicts = small_site, small_site.redis.commit, []

    def twice(sent):
        commit(sent)
        site.remover.tick()
        verdicts.append((site.redis.tombstones.at(sent.run_id) is not None, commit(sent)))
        return verdicts[-1][1]

    monkeypatch.setattr(site.redis, "commit", twice)
    run = site.buy()
    assert verdicts[-1] == (True, CommitResult.COMMITTED)
    assert (run.report().status, run.verify()) == ("completed", [])


def test_a_reading_under_way_goes_on_in_the_archive(small_site):
    site = small_site
    run = site.buy()
    stored = site.redis.load(run.id)
    journal = site.redis.journal(run.id, 2)
    site.remover.tick()
    assert site.redis.payloads(run.id, [*stored.payloads, "absent"]) == stored.payloads
    assert site.redis.journal(run.id, 2) == journal


def test_a_plan_that_redis_has_lost_comes_from_the_archive(small_site):
    site = small_site
    run = site.removed()
    plans = site.redis.client.hgetall(site.redis.keys.plans)
    site.redis.client.delete(site.redis.keys.plans)
    site.client(archive=site.database_url).get(run.id).undo()
    assert site.redis.client.hgetall(site.redis.keys.plans) == plans


def back_up(site):
    client = site.redis.client
    keys = f"sagas:{{{site.namespace}}}:*"
    saved = {key: client.dump(key) for key in client.keys(keys)}

    def go_back():
        client.delete(*client.keys(keys))
        for key, value in saved.items():
            client.restore(key, 0, value)

    return go_back


def test_a_tombstone_from_an_old_backup_gives_the_newer_run(small_site):
    site = small_site
    run = site.removed()
    go_back = back_up(site)
    run.undo()
    site.work()
    site.remover.tick()
    go_back()
    assert run.report().status == "compensated"
    run.redact()
    assert (site.redis.page("compensated", None, None), run.verify()) == ([run.id], [])


def test_another_history_is_never_overwritten_but_is_redacted(small_site, caplog):
    site = small_site
    run = site.order.start("tea")
    go_back = back_up(site)
    site.work()
    site.copier.tick()
    go_back()
    run.abandon()
    archived = site.tables()
    site.remover.tick()
    assert (site.is_removed(run), site.tables()) == (False, archived)
    assert "holds another history" in caplog.text
    run.redact()
    assert site.tables()["payloads"] == []


def test_sql_being_down_stops_no_run_and_loses_no_late_report(postgres_site, postgres, monkeypatch):
    site, waits = postgres_site, []
    old = site.removed("old", "order-1")

    def outage(run_id):
        site.lose_lease(run_id)
        site.shop.get(run_id).abandon()
        site.remover.tick()
        postgres.stop()
        waits.append(site.buy("new"))
        assert waits[0].report().status == "completed"
        assert site.buy("old", "order-1") == old
        for _ in range(2):
            with pytest.raises(StoreUnavailable, match=r"archive at .* is unavailable"):
                site.remover.tick()
        with pytest.raises(StoreUnavailable, match="has left Redis, and the archive"):
            site.redis.load(old.id)
        assert site.redis.archive_backlog() == 1
        monkeypatch.setattr(site.engine.host, "sleep", pause)

    def pause(_):
        waits.append("the worker waits")
        if len(waits) == 4:
            postgres.start()

    site.during["charge"] = outage
    late = site.buy("late")
    assert waits[1:] == ["the worker waits"] * 3
    assert late.report().standing == ["reserve", "charge"]
    eventually(lambda: site.remover.tick() or site.is_removed(waits[0]))
    site.assert_archived_once(waits[0])
