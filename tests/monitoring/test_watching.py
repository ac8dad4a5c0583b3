"""One day at a till with real workers, as a real Flower, the log and the traces tell it."""

import json
import re
import sys
from contextlib import closing, suppress
from pathlib import Path

import httpx
import pytest

from saga_workers.processes import Processes, clean_env
from sagas.store.redis.local import LocalRedis
from tests.monitoring.till import CARD, HOLDER, Till
from tests.support.ports import free_port

ROOT = Path(__file__).parents[2]
CELERY = (sys.executable, "-m", "celery")
ODD_KEY = "o'brien {x} %s é"


class Day:
    def __init__(self, url, processes):
        self.till, self.processes, self.until = Till(url), processes, processes.until
        self.span_file, port = processes.directory / "spans", free_port()
        self.flower = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
        self.env = clean_env() | {"PYTHONPATH": str(ROOT), "FLOWER_UNAUTHENTICATED_API": "true"}
        self.env |= {"TILL_URL": url, "TILL_SPANS": str(self.span_file)}
        flags = ("--address=127.0.0.1", f"--port={port}")
        processes.spawn("flower", [*CELERY, "-b", url, "flower", *flags], self.env)

    def employ(self, name, *flags):
        command = [*CELERY, "-A", "tests.monitoring.served", "worker", "-n", f"{name}@till", "-E"]
        command += ["-l", "info", "--without-mingle", "--without-gossip", *flags]
        self.processes.spawn(name, command, self.env)

    def is_heard(self):
        with suppress(httpx.TransportError):
            return "first@till" in self.flower.get("/api/workers?status=1").json()

    def run(self, key):
        return self.till.shop.find(key=key)

    def tasks(self, search):
        found = self.flower.get("/api/tasks", params={"search": search}).raise_for_status().json()
        return sorted(found.values(), key=lambda task: task["received"] or task["timestamp"])

    def shown(self, key, *states):
        """The run's calls in Flower, once they have come to these states."""

        def look():
            calls = self.tasks(f"{self.run(key).id} args:step=")
            return calls if tuple(task["state"] for task in calls) == states else None

        return self.until(f"Flower to show {states} for {key}", look)

    def spans(self):
        return [json.loads(line) for line in self.span_file.read_text().splitlines()]

    def trace(self, key):
        [start] = [s for s in self.spans() if s["name"] == "start sale" and is_of(s, key)]
        return [s for s in self.spans() if s["context"]["trace_id"] == start["context"]["trace_id"]]


def is_of(span, key):
    return span["attributes"].get("sagas.key") == key


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("day")
    with LocalRedis(folder / "redis") as redis, closing(Processes(folder)) as processes:
        day = Day(redis.url, processes)
        day.employ("first", "-c", "3")
        # It takes no calls, and is there for its keeper.
        day.employ("second", "-P", "solo", "-Q", "spare")
        processes.spawn("caller", [sys.executable, "-m", "tests.monitoring.served"], day.env)
        day.until("Flower to hear the worker", day.is_heard)
        day.till.redis.rpush("go", 1)
        processes.wait("caller")
        start = day.till.start
        runs = [start("sale-1"), start("sale-10", charge="cut"), start(ODD_KEY)]
        runs.append(start("told", charge="reject", tell="cut"))
        runs.append(ended := start("ended", charge="stay"))
        day.until("the call", lambda: "charge" in day.till.calls("ended"))
        task = [event for event in ended.journal() if event.type == "claimed"][-1].data["task"]
        day.flower.post(f"/api/task/revoke/{task}?terminate=true").raise_for_status()
        for run in (*runs, day.run("traced")):
            run.wait(60)
        # A worker sends its events in batches, and they must be out before it is killed.
        day.shown("lost", "SUCCESS", "STARTED")
        day.shown("traced", "FAILURE", "SUCCESS", "FAILURE", "SUCCESS")
        day.shown("ended", "SUCCESS", "FAILURE")
        day.until("the alert to fail", lambda: day.tasks("kwargs:key=told args:alert= failure"))
        day.until("the call", lambda: "charge" in day.till.calls("lost"))
        processes.kill("first")
        day.run("lost").wait(60)
        yield day
        day.flower.close()


@pytest.mark.parametrize("key", ["sale-1", ODD_KEY])
def test_flower_finds_a_runs_tasks_by_its_id_or_its_key(day, key):
    run, tasks = day.run(key), day.shown(key, "SUCCESS", "SUCCESS")
    assert [task["name"] for task in tasks] == ["sagas.hold", "sagas.charge"]
    claims = [event.data["task"] for event in run.journal() if event.type == "claimed"]
    for search in (run.id, f"kwargs:run={run.id}", f'kwargs:"key={key}"'):
        assert [task["uuid"] for task in day.tasks(search)] == claims
    assert set(claims) <= {task["uuid"] for task in day.tasks(f'"{key}"')}


def test_flower_shows_each_attempt_that_did_not_land_as_failed(day):
    tasks = day.shown("traced", "FAILURE", "SUCCESS", "FAILURE", "SUCCESS")
    assert day.till.calls("traced")[:4] == ["hold", "hold", "charge", "release"]
    assert [(task["name"], task["exception"] or task["result"]) for task in tasks] == [
        ("sagas.hold", "AttemptFailed('unavailable: Unavailable')"),
        ("sagas.hold", "'landed'"),
        ("sagas.charge", "AttemptFailed('rejected: Rejected')"),
        ("sagas.hold.undo", "'landed'"),
    ]


@pytest.mark.parametrize(
    ("key", "why"),
    [
        ("sale-10", "unknown: ConnectionResetError"),
        ("ended", "unknown: its worker was told to end it"),
        ("lost", "unknown: first@till gave no report, and its lease ran out"),
    ],
)
def test_flower_shows_an_unknown_attempt_as_failed(day, key, why):
    assert day.run(key).report().unknown == ["charge"]
    assert why in day.shown(key, "SUCCESS", "FAILURE")[-1]["exception"]


def test_no_value_reaches_flower_even_when_an_error_quotes_it(day):
    assert HOLDER in day.run("told").report().reason.text
    everything = json.dumps(day.tasks(""))
    assert "error: ExceptionGroup" in everything
    assert HOLDER not in everything
    assert CARD not in everything


def test_the_log_has_the_errors_that_flower_is_spared_but_no_secret(day):
    log = day.processes.log("first")
    assert f"was rejected: Rejected: no, {HOLDER} **********" in log
    assert f"raised. [run={day.run('told').id}]\n" in log
    assert CARD not in log + day.span_file.read_text()


def test_a_steps_own_lines_name_the_run_the_step_and_the_attempt(day):
    line = rf"(\w+) at work \[run={day.run('traced').id} (.*)\]"
    assert re.findall(line, day.processes.log("first")) == [
        ("hold", "step=hold attempt=1"),
        ("hold", "step=hold attempt=2"),
        ("charge", "step=charge attempt=1"),
        ("release", "step=hold attempt=1 undo"),
    ]


def test_celerys_lines_on_a_call_and_the_keepers_name_them_too(day):
    label = rf"\[run={day.run('lost').id} step=charge attempt=1\]"
    assert re.search(rf"Task sagas.charge\[\w+\] received {label}", day.processes.log("first"))
    day.processes.until_logged("second", "has lost its call")
    assert re.search(rf"has lost its call to charge: .* {label}", day.processes.log("second"))


def test_a_run_is_one_trace_with_its_caller_its_retries_and_its_undos(day):
    spans = day.trace("traced")
    names = {span["context"]["span_id"]: span["name"] for span in spans}
    told = [
        (names.get(span["parent_id"]), span["name"], span["attributes"].get("sagas.outcome"))
        for span in sorted(spans, key=lambda span: span["start_time"])
    ]
    assert told == [
        (None, "request", None),
        ("request", "start sale", None),
        ("start sale", "hold", "unavailable"),
        ("hold", "inside hold", None),
        ("start sale", "hold", "landed"),
        ("hold", "inside hold", None),
        ("start sale", "charge", "rejected"),
        ("charge", "inside charge", None),
        ("start sale", "hold.undo", "landed"),
        ("hold.undo", "inside release", None),
    ]
    first, second = (span for span in spans if span["name"] == "hold")
    assert [span["status"]["status_code"] for span in (first, second)] == ["ERROR", "UNSET"]
    assert second["attributes"] == {
        "sagas.saga": "sale",
        "sagas.run_id": day.run("traced").id,
        "sagas.key": "traced",
        "sagas.step_id": "hold",
        "sagas.operation": "do",
        "sagas.attempt": 2,
        "sagas.outcome": "landed",
    }
    assert day.run("traced").verify() == []


def test_a_keeper_adds_the_span_that_a_killed_worker_could_not(day):
    [span] = day.until("the span", lambda: [s for s in day.trace("lost") if s["name"] == "charge"])
    assert span["attributes"]["sagas.outcome"] == "unknown"
    [inside] = [span for span in day.trace("lost") if span["name"] == "inside charge"]
    assert span["start_time"] <= inside["start_time"] < span["end_time"]


def test_a_run_that_was_started_untraced_gets_no_spans(day):
    assert day.run("sale-1").report().status == "completed"
    assert [span for span in day.spans() if is_of(span, "sale-1")] == []
