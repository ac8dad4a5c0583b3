"""What each release stored still opens, and goes on. Mend the code, never a fixture."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
from redis import Redis

from sagas import Client, Conflict, Rejected
from sagas.admin.schedules import list_schedules
from sagas.store.redis.local import LocalRedis
from tests.api.processes import eventually, worker
from tests.formats import dumps, tables
from tests.formats.__main__ import record
from tests.formats.depot import CARD, NEW_KEY, OLD_KEY, Depot, Order
from tests.formats.scenes import ORDERED, SCENES, VERIFIED, scene_of

FIXTURES = sorted(Path(__file__).with_name("stored").iterdir())
NEXT = Path("unreleased-sqlite")
COMMITTED = {"committed": ORDERED, "secret-committed": VERIFIED}


class Loaded(NamedTuple):
    depot: Depot
    client: Client
    exports: dict
    broker: dict
    sql: str


def read(path):
    return json.loads(path.read_text())


def load_tables(fixture, folder, request):
    """Into a new database of the kind that they were recorded from. Returns its URL."""
    sql = f"sqlite:///{folder}/sql.db"
    if fixture.name.endswith("postgresql"):
        postgres = request.getfixturevalue("_postgres")
        postgres.start()
        sql = postgres.database()
    tables.load(sql, (fixture / "tables.sql").read_text(encoding="utf-8"))
    tables.migrate(sql)
    return sql


def load(fixture, server, folder, request):
    with Redis.from_url(server.url, **dumps.TEXT) as redis:
        keys = read(fixture / "store.json") | read(fixture / "broker.json")
        dumps.load(redis, keys)
        assert dumps.dump(redis) == keys
    ledger = folder / "ledger.jsonl"
    ledger.write_bytes((fixture / ledger.name).read_bytes())
    exports, broker = read(fixture / "exports.json"), read(fixture / "broker.json")
    sql = load_tables(fixture, folder, request)
    options = {"archive": sql, "outbox": sql, "secret_keys": [NEW_KEY, OLD_KEY]}
    depot = Depot(server.url, ledger, lease=1, **options)
    return Loaded(depot, Client(server.url, archive=sql), exports, broker, sql)


@pytest.fixture(scope="module", params=[*FIXTURES, NEXT], ids=lambda path: path.name)
def fixture(request, tmp_path_factory):
    """Each release's, and then one recorded now, as the next release's will be."""
    if request.param != NEXT:
        return request.param
    record(None, "sqlite", path := tmp_path_factory.mktemp("recorded") / NEXT)
    return path


@pytest.fixture(scope="module")
def opened(fixture, tmp_path_factory, request):
    """Loaded, with no worker."""
    folder = tmp_path_factory.mktemp("opened")
    with LocalRedis(folder) as server:
        yield load(fixture, server, folder, request)


@pytest.fixture(scope="module")
def finished(fixture, tmp_path_factory, request):
    """Loaded, and worked on until every run has ended."""
    folder = tmp_path_factory.mktemp("finished")
    with LocalRedis(folder) as server:
        loaded = load(fixture, server, folder, request)
        depot = loaded.depot
        options = ("--pool=solo", "--queues=celery,payments")
        settings = json.dumps(depot.settings)
        with worker(folder / "worker.log", "tests.formats.depot", *options, DEPOT=settings):
            runs = {name: depot.shop.find(key=name) for name in loaded.exports}
            eventually(lambda: depot.calls("pager of alerting"))
            for name, run in runs.items():
                if after := scene_of(name).after:
                    after(depot, run)
            for run in runs.values():
                run.wait(timeout=60, until="ended")
            for key in COMMITTED:
                eventually(lambda key=key: depot.shop.find(key=key)).wait(timeout=60)
            eventually(lambda: not depot.shop._backend().outbox.backlog().waiting)
        yield loaded


def differences(then, now, path=""):
    """Where `now` no longer says what `then` did. It may have more fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, value in then.items():
            if name not in now:
                yield f"{path}.{name} is gone"
            else:
                yield from differences(value, now[name], f"{path}.{name}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif (type(then), then) != (type(now), now):
        yield f"{path} was {then!r}, and is {now!r}"


def test_a_field_may_be_added_but_not_changed_or_dropped():
    then = {"a": [{"b": 1}], "c": None}
    assert list(differences(then, {"a": [{"b": 1, "new": 2}], "c": None, "new": 3})) == []
    assert list(differences(then, {"a": [{"b": True}]})) == [
        ".a[0].b was 1, and is True",
        ".c is gone",
    ]
    assert list(differences(then, {"a": [], "c": None})) == [".a was [{'b': 1}], and is []"]


def test_reports_journals_and_exports_say_what_they_said(opened):
    for name, export in opened.exports.items():
        # It tells how long a call has been queued by now, so it alone moves with the date.
        report = {field: value for field, value in export["report"].items() if field != "stalled"}
        then = export | {"report": report}
        if {"unwinding", "abandoned"} & {event["type"] for event in export["journal"]}:
            # The one word that has changed: see CHANGELOG.md.
            for step in (*report["steps"], *then["table"]):
                step["state"] = "not_run" if step["state"] == "pending" else step["state"]
        for directory in (opened.client, opened.depot.shop):
            run = directory.find(key=name)
            assert list(differences(then, run.export(), name)) == []
            assert list(differences(report, run.report().as_dict(), name)) == []
            journal = [event.as_dict() for event in run.journal()]
            assert list(differences(export["journal"], journal, name)) == []
            assert run.why()[0].startswith(report["status"])


def test_every_run_verifies_and_is_listed_under_its_status_and_saga(opened):
    reports = [export["report"] for export in opened.exports.values()]
    assert {run.key: run.verify() for run in opened.client.runs()} == {
        name: [] for name in opened.exports
    }
    for field in ("status", "saga"):
        for value in {report[field] for report in reports}:
            listed = {run.id for run in opened.client.runs(**{field: value})}
            assert listed == {report["run_id"] for report in reports if report[field] == value}


def test_only_runs_that_use_something_new_have_a_newer_format(opened):
    for name, export in opened.exports.items():
        new = name.startswith(("workflow-", "general-", "long-", "reading", "schedule:"))
        assert (name, export["format"]) == (name, 2 if new else 1)


def test_start_keys_still_name_their_runs(opened):
    for name in ("completed", "queued", "planner", "holds-locks", "killed-in-loop"):
        again = SCENES[name].begin(opened.depot, name)
        assert again.id == opened.exports[name]["report"]["run_id"]
    with pytest.raises(Conflict):
        opened.depot.order.start(Order(ref="another"), key="completed")


def test_every_run_goes_on_to_its_end_with_no_effect_lost_or_repeated(finished):
    for name, export in finished.exports.items():
        run, scene, calls = (
            finished.client.find(key=name),
            scene_of(name),
            finished.depot.calls(name),
        )
        assert (name, run.summary().status, run.verify()) == (name, scene.ends, [])
        assert [call["action"] for call in calls] == scene.calls
        # A call that was made again had its first key, so the provider applied it once.
        assert len({call["key"] for call in calls}) == len(set(scene.calls))
        journal = [event.as_dict() for event in run.journal()]
        assert list(differences(export["journal"], journal[: len(export["journal"])], name)) == []


def test_a_schedule_goes_on_from_its_record(finished):
    """The ticks of the years since count as missed. With no record, there would be none."""
    started = [key for key in finished.exports if key.startswith("schedule:")]
    [schedule] = list_schedules(finished.depot.shop._backend())
    assert (schedule.missed > 0, schedule.failed) == (bool(started), 0)
    assert schedule.started >= len(started)


def test_the_stored_messages_themselves_are_taken(finished):
    """A keeper would replace one that a worker could not read, and so hide the fault."""
    taken = Counter()
    for headers in dumps.messages(finished.broker):
        run = finished.client.get(headers["root_id"])
        taken[run.key] += headers["id"] in {event.data.get("task") for event in run.journal()}
    # A pause recalled the message of the one, and an alert makes no claim.
    expected = {"queued": 1, "approved": 1, "unwinding": 1, "paused": 0, "alerting": 0}
    assert taken == expected | {"secret-queued": 1}


def test_committed_starts_are_made_and_a_conflict_stays(finished):
    with tables.connect(finished.sql) as connection:
        left = connection.exec_driver_sql("SELECT key FROM sagas_outbox").scalars().all()
    made = {key: [call["action"] for call in finished.depot.calls(key)] for key in COMMITTED}
    assert (left, made) == (["completed"], COMMITTED)
    assert finished.depot.calls("rival") == []


def test_a_barrier_still_knows_its_calls(fixture, tmp_path, request):
    sql = load_tables(fixture, tmp_path, request)
    assert tables.serve(sql, "landed", {"id": "second"}) == ({"id": "first"}, False)
    with pytest.raises(Conflict):
        tables.serve(sql, "landed", None, args={})
    with pytest.raises(Rejected, match="out of stock"):
        tables.serve(sql, "rejected", None)
    with pytest.raises(Rejected):
        tables.serve(sql, "overtaken", None)
    assert tables.serve(sql, "undo-landed", "undone", do_key="landed") == ("undone", True)


def test_a_fixture_holds_a_tombstone_a_redacted_run_and_sealed_secrets(fixture):
    store, exports = read(fixture / "store.json"), read(fixture / "exports.json")
    tombstone = store[f"sagas:{{sagas}}:run:{exports['completed']['report']['run_id']}"]
    assert "header" not in tombstone["hash"]
    assert exports["redacted"]["report"]["redacted"]
    for name in ("store.json", "tables.sql"):
        assert "$sagas.sealed" in (fixture / name).read_text(encoding="utf-8")


def test_a_fixture_is_small_and_names_no_machine(fixture):
    text = "".join(path.read_text(encoding="utf-8") for path in fixture.iterdir())
    assert CARD not in text
    assert len(text) < 500_000
    assert set(re.findall(r"\w@(\w+)", text)) == {"depot"}
    assert not re.search(r"/(tmp|home|root|usr|var|Users)/|127\.0\.0\.1|localhost", text)
