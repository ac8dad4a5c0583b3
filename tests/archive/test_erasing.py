import threading
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from sagas import StoreUnavailable
from sagas.cli.main import main
from tests.api.processes import eventually
from tests.archive.site import HOUR, meanwhile

NAME = "Ada Lovelace"


def assert_erased(site, run):
    assert (site.mentions(NAME), NAME in str(site.tables())) == (set(), False)
    assert (run.verify(), run.report().redacted) == ([], True)


@pytest.mark.parametrize("keeper", ["copier", "remover"])
def test_a_redaction_is_carried_out_in_both_stores_before_it_returns(site, keeper):
    run, other = site.buy(f"bad {NAME}"), site.buy("tea")
    getattr(site, keeper).tick()
    assert f"no bad {NAME} here" in str(site.tables())
    run.redact(reason="she asked")
    assert_erased(site, run)
    assert site.sql("SELECT run_id FROM sagas_runs WHERE redacted > 0") == [(run.id,)]
    if site.archive.database.is_sqlite:
        assert NAME.encode() not in Path(site.archive.database.url.database).read_bytes()
    site.remover.tick()
    site.assert_archived_once(run)
    assert run.journal()[-1].data["reason"] == "she asked"
    assert other.report().result == "receipt for tea"


def test_a_keeper_finishes_a_redaction_that_could_not_reach_sql(small_site, tmp_path):
    site = small_site
    runs = [site.buy(NAME), site.buy(NAME)]
    site.copier.tick()
    site.client().get(runs[0].id).redact()
    with pytest.raises(StoreUnavailable, match=r"redacted in Redis, but not yet.*keeper will"):
        site.client(archive=f"sqlite:///{tmp_path}/gone/a.db").get(runs[1].id).redact()
    assert str(site.tables()).count(NAME) == 10
    site.copier.tick()
    for run in runs:
        assert_erased(site, run)


def test_a_slow_keeper_cannot_write_back_what_was_erased(site, monkeypatch):
    run = site.buy(NAME)
    meanwhile(monkeypatch, site.remover.store, "journal", run.redact)
    site.remover.tick()
    assert_erased(site, run)


def report_late(site, monkeypatch, before_the_report):
    """A run whose call is written off and abandoned, and then reopened by that call's report."""
    load, earlier = site.redis.load, site.redis.now() - 2 * HOUR
    # The call begins so long ago that it can be written off at once.
    monkeypatch.setattr(site.redis, "now", lambda: earlier)
    monkeypatch.setattr(site.redis, "load", lambda *a, **k: replace(load(*a, **k), now=earlier))

    def abandon(run_id):
        monkeypatch.undo()
        site.lose_lease(run_id)
        run = site.client().get(run_id)
        run.resolve("charge", landed=False)
        run.abandon()
        before_the_report(run)

    site.during["charge"] = abandon
    return site.buy(NAME)


def test_a_slow_keeper_writes_no_value_of_a_run_that_was_redacted_and_reopened(site, monkeypatch):
    read, reported = threading.Event(), threading.Event()
    keeper = threading.Thread(target=site.copier.tick)

    def redact_under_the_keeper(run):
        meanwhile(
            monkeypatch, site.copier.store, "journal", lambda: (read.set(), reported.wait(30))
        )
        keeper.start()
        assert read.wait(30)
        run.redact()

    run = report_late(site, monkeypatch, redact_under_the_keeper)
    site.archive.erase(site.engine, run.id)
    reported.set()
    keeper.join()
    assert (run.report().status, NAME in str(site.tables())) == ("needs_human", False)


def test_a_run_that_a_late_report_reopens_is_erased_all_the_same(small_site, monkeypatch):
    site = small_site
    run = report_late(site, monkeypatch, lambda run: (site.copier.tick(), run.redact()))
    assert (run.report().status, NAME in str(site.tables())) == ("needs_human", True)
    eventually(lambda: site.remover.tick() or NAME not in str(site.tables()))
    assert (site.is_removed(run), run.verify()) == (False, [])


def test_the_command_line_says_what_is_erased_and_what_is_not_yet(small_site):
    site = small_site
    run = site.buy(NAME)
    site.copier.tick()

    def sagas(*words):
        where = ["--store", site.url, "--namespace", site.namespace]
        return CliRunner().invoke(main, [*where, *words, run.id]).output

    assert "redacted" not in sagas("show")
    assert "still has its values" in sagas("redact")
    assert NAME in str(site.tables())
    assert "still has its values" not in sagas("--archive", site.database_url, "redact")
    assert_erased(site, run)
    assert "redacted" in sagas("show")


@pytest.mark.parametrize("when", ["before the report", "between its load and its commit"])
def test_what_a_call_reports_after_a_redaction_is_not_stored(site, monkeypatch, when):
    def abandon(run_id):
        run = site.shop.get(run_id)
        run.abandon()
        site.copier.tick()
        if when == "before the report":
            run.redact()
        else:
            meanwhile(monkeypatch, site.redis, "load", run.redact)

    site.during["charge"] = abandon
    run = site.buy(NAME)
    assert [event.type for event in run.journal()][-2:] == ["redacted", "late_report"]
    assert (run.report().standing, site.ledger[-1]) == (["reserve", "charge"], f"charge {NAME}")
    assert_erased(site, run)
    site.remover.tick()
    site.assert_archived_once(run)
    assert_erased(site, run)


def test_nor_is_it_when_the_redacted_run_has_left_redis(small_site):
    site = small_site

    def redacted(run_id):
        run = site.shop.get(run_id)
        run.abandon()
        run.redact()
        site.remover.tick()
        assert site.is_removed(run)

    site.during["charge"] = redacted
    run = site.buy(NAME)
    site.copier.tick()
    assert run.report().standing == ["reserve", "charge"]
    assert_erased(site, run)
