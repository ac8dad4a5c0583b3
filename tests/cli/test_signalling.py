"""`signal`, `pause` and `resume`, with the app and with only the store."""

import json
import uuid
from pathlib import Path

import pytest

from tests.cli.desk import Desk, data, error, sagas

EDITION = '{"printer": "Caxton", "price": "19.90"}'
PRINTED = [["reserve", "Caxton"], ["capture", "19.90"]]


@pytest.fixture(params=["app", "store"])
def via(request: pytest.FixtureRequest, desk: Desk) -> tuple[str, ...]:
    return ("--store", desk.url) if request.param == "store" else ()


def start(saga: str = "preorder") -> str:
    key = f"{saga}-{uuid.uuid4().hex[:6]}"
    sagas("start", saga, "--input", "-", "--key", key, stdin=json.dumps({"ref": key, "total": 1}))
    return key


def signed(desk: Desk, key: str, kind: str) -> list[tuple[str, str]]:
    events = (event for event in desk.run(key).journal() if event.type == kind)
    return [(event.data["by"], event.data["reason"]) for event in events]


def test_a_signal_reaches_the_steps_and_its_key_counts_once(
    desk: Desk, via: tuple[str, ...], tmp_path: Path
) -> None:
    key, file = start(), tmp_path / "edition.json"
    file.write_text(EDITION, encoding="utf-16")
    words = (*via, "signal", key, "printed", "--value", str(file), "--by", "ada", "--reason", "ok")
    assert "Recorded: signal printed." in sagas(*words, "--key", "one").stdout
    assert (desk.settled(key).status, desk.ledger(key)) == ("completed", PRINTED)
    assert data(*words, "--key", "one")["status"] == "completed"
    assert "no more signals" in error(*words, "--key", "two", status=1)
    assert signed(desk, key, "signalled") == [("ada", "ok")]


def test_a_dry_run_shows_what_would_follow_and_records_nothing(
    desk: Desk, via: tuple[str, ...]
) -> None:
    key = start()
    before = desk.run(key).report()
    words = (*via, "signal", key, "printed", "--value", "-", "--key", "one")
    would = data(*words, "--dry-run", stdin=EDITION)
    assert (would["dry_run"], would["waits"], len(before.waits)) == (True, [], 1)
    assert data(*via, "pause", key, "--dry-run")["status"] == "paused"
    assert desk.run(key).report() == before
    # The dry run did not use the key up.
    sagas(*words, stdin=EDITION)
    assert (desk.settled(key).status, desk.ledger(key)) == ("completed", PRINTED)


def test_a_wrong_signal_is_refused_and_the_run_is_unharmed(
    desk: Desk, via: tuple[str, ...], tmp_path: Path
) -> None:
    key = start()
    before = desk.run(key).report()
    for words, stdin, says in [
        (("print", "--value", "-"), EDITION, "It takes: printed"),
        (("printed",), None, "not valid"),
        (("printed", "--value", "-"), '{"printer": "a", "price": "dear"}', "price"),
        (("printed", "--value", "-", "--dry-run"), "{}", "printer"),
        (("printed", "--value", "-"), '{"printer": "a", "printer": "b"}', "twice"),
        (("printed", "--value", "-"), '{\n"printer": }', "line 2"),
        (("printed", "--value", "-"), b'{"printer": "Caf\xe9"}', "UTF-8"),
        (("printed", "--value", "-"), "", "standard input"),
        (("printed", "--value", str(tmp_path / "none.json")), None, "can't be read"),
        (("printed", "--value", str(tmp_path)), None, "can't be read"),
        (("printed", "--value", "-", "--key", ""), EDITION, "key"),
    ]:
        said = error(*via, "signal", key, *words, status=2, stdin=stdin)
        assert (said.startswith("InvalidInput"), says in said) == (True, True), said
    stale = ("--value", "-", "--if-version", str(before.version + 1))
    assert "Conflict" in error(*via, "signal", key, "printed", *stale, status=1, stdin=EDITION)
    assert desk.run(key).report() == before


def test_a_value_that_only_code_can_check_needs_the_app(desk: Desk) -> None:
    key, store = start("signing"), ("--store", desk.url)
    sagas(*store, "signal", key, "arrived")
    words, name = ("signal", key, "signed", "--value", "-"), '{"name": "ada lovelace"}'
    assert "through the app" in error(*store, *words, status=1, stdin=name)
    sagas(*words, stdin=name)
    assert desk.settled(key).status == "completed"
    assert desk.ledger(key) == [["reserve", "Ada Lovelace"]]


def test_a_paused_run_calls_nothing_until_it_is_resumed(desk: Desk, via: tuple[str, ...]) -> None:
    key = start()
    assert "not paused" in error(*via, "resume", key, status=1)
    assert "Conflict" in error(*via, "pause", key, "--if-version", "999", status=1)
    assert data(*via, "pause", key, "--by", "ada", "--reason", "late")["status"] == "paused"
    assert "already paused" in error(*via, "pause", key, status=1)
    sagas(*via, "signal", key, "printed", "--value", "-", stdin=EDITION)
    assert data(*via, "resume", key, "--dry-run")["status"] == "running"
    assert "Conflict" in error(*via, "resume", key, "--if-version", "1", status=1)
    # A whole order passes through the same queues meanwhile.
    desk.order()
    assert (desk.settled(key).status, desk.ledger(key)) == ("paused", [])
    assert "Recorded: resume." in sagas(*via, "resume", key, "--by", "bo", "--reason", "ok").stdout
    assert (desk.settled(key).status, desk.ledger(key)) == ("completed", PRINTED)
    assert signed(desk, key, "paused") == [("ada", "late")]
    assert signed(desk, key, "resumed") == [("bo", "ok")]
    assert "has ended" in error(*via, "pause", key, status=1)
