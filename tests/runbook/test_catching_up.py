"""`sagas restored` beside an archive that is ahead of Redis, or behind it."""

from celery import Celery
from redis import Redis

from sagas import Plan, Sagas
from sagas.store.redis.local import LocalRedis
from tests.cli.desk import data, sagas
from tests.formats import dumps


def test_the_archive_wins_only_where_it_knows_more(tmp_path, monkeypatch):
    monkeypatch.setattr("sagas.admin.restore.PAGE", 2)
    archive = f"sqlite:///{tmp_path}/archive.db"
    sagas("--archive", archive, "migrate")
    with LocalRedis(tmp_path) as server, Redis.from_url(server.url, **dumps.TEXT) as redis:
        shop = Sagas(Celery(broker=server.url, set_as_current=False), archive=archive)
        archive_runs = shop._backend().keeper_jobs()["archive"]

        @shop.saga("visit")
        def visit(plan: Plan, room: str) -> str:
            return plan.wait_for("left", str, timeout=7 * 86_400)

        @visit.locks(timeout=7 * 86_400)
        def door(room: str) -> list[str]:
            return [room]

        same, redacted = visit.start("a secret room"), visit.start("another")
        for run in (same, redacted):
            run.signal("left", "a name")
        holder, waiter = visit.start("hall"), visit.start("hall")
        backup = dumps.dump(redis)
        holder.signal("left", "early")
        redacted.redact()
        archive_runs()

        redis.flushdb()
        dumps.load(redis, backup)
        assert redacted.report().result == "a name"
        sheet = data("--store", server.url, "--archive", archive, "restored")

        assert set(sheet["from_archive"]) == {holder.id, redacted.id}
        assert [run["run_id"] for run in sheet["runs"]] == [waiter.id]
        assert (holder.report().result, redacted.report().redacted) == ("early", True)
        assert list(shop.runs(status="running")) == []
        waiter.resume()
        assert [wait.kind for wait in waiter.report().waits] == ["signal"]
        assert [run.verify() for run in shop.runs()] == [[]] * 4
