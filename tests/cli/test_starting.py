import getpass
import json
from decimal import Decimal
from pathlib import Path

import pytest

from tests.cli.desk import Desk, data, error, sagas

START = ("start", "order", "--input", "-")


def order(ref: str, total: object = 20) -> str:
    return json.dumps({"ref": ref, "total": total})


def test_the_same_key_and_input_give_the_same_run(desk: Desk, tmp_path: Path) -> None:
    file = tmp_path / "order.json"
    file.write_text('{"ref": "twice",\r\n "total": 0.1, "note": "Zoë"}', encoding="utf-16")
    words = ("start", "order", "--input", str(file), "--key", "twice")
    first = sagas(*words, "--by", "ada", "--reason", "by phone").stdout
    assert first == desk.run("twice").id + "\n"
    again = data(*words, "--wait")
    assert (again["run_id"], again["status"]) == (first.strip(), "completed")
    assert desk.ledger("twice") == [["reserve", "Zoë"], ["capture", "0.1"], ["confirm", "ch_1"]]
    started = desk.run("twice").journal()[0].data
    assert (started["by"], started["reason"]) == ("ada", "by phone")
    assert error(*START, "--key", "twice", stdin=order("other"), status=1).startswith("Conflict")


def test_wait_exits_zero_only_for_a_completed_run(desk: Desk) -> None:
    done = sagas(*START, "--wait", "30", stdin=order("w1")).stdout
    assert '{"id": "ch_1", "amount": "20"}' in done
    assert desk.client.get(done.split()[0]).journal()[0].data["by"] == getpass.getuser()
    assert "sagas approve" in sagas(*START, "--wait", stdin=order("w2", 200), status=1).stdout
    desk.fault("w3", {"capture": "reject"})
    assert data(*START, "--wait", stdin=order("w3"), status=1)["status"] == "compensated"
    assert desk.actions("w3") == ["reserve", "release"]


def test_a_wait_that_runs_out_names_the_run(desk: Desk) -> None:
    words = ("start", "stocktake", "--input", "-", "--key", "slow", "--wait", "0.05")
    said = error(*words, stdin=order("slow"), status=1)
    assert said.startswith(f"WaitTimeout: run {desk.run('slow').id} is still running")


def test_a_dry_run_checks_and_stores_nothing(desk: Desk) -> None:
    words = (*START, "--key", "dry", "--dry-run")
    assert "would start a run of order" in sagas(*words, stdin=order("dry")).stdout
    assert desk.client.find(key="dry") is None
    desk.order(key="dry")
    same = '{"ref": "dry", "total": 20, "note": ""}'
    assert data(*words, stdin=same)["run_id"] == desk.run("dry").id
    assert error(*words, stdin=order("dry", 21), status=1).startswith("Conflict")


def test_a_long_decimal_arrives_exactly_or_not_at_all(desk: Desk) -> None:
    bare = '{"ref": "exact", "total": 12345678901234567.89}'
    assert 'in quotes: "12345678901234567.89"' in error(*START, stdin=bare, status=2)
    sagas(*START, "--key", "exact", stdin=order("exact", "12345678901234567.89"))
    assert desk.settled("exact").approvals[0].args["amount"] == "12345678901234567.89"


@pytest.mark.parametrize("total", ["19.90", "1e2", "0.30000000000000004", "123456789" * 4, "1e23"])
def test_a_number_keeps_its_value(desk: Desk, total: str) -> None:
    run_id = data(*START, stdin=f'{{"ref": "n", "total": {total}}}')["run_id"]
    assert Decimal(data("export", run_id)["input"]["total"]) == Decimal(total)


@pytest.mark.parametrize(
    ("extra", "given", "cause"),
    [
        ((), '{"ref": "x"}', "total: Field required"),
        (("--dry-run",), order("x", "lots"), "total: Input should be a valid decimal"),
        ((), '{"ref": "\\ud800", "total": 1}', "can't be stored as JSON"),
        (("--key", "a\nb"), order("x"), "key takes a line of printable text"),
        (("--wait", "nan"), order("x"), "not a number of seconds"),
        (("--wait", "1e12"), order("x"), "not a number of seconds"),
        (("--wait=-1",), order("x"), "-1"),
        (("--dry-run", "--wait"), order("x"), "nothing to --wait for"),
    ],
)
def test_a_wrong_start_stores_nothing(
    desk: Desk, extra: tuple[str, ...], given: str, cause: str
) -> None:
    before = list(desk.client.runs())
    assert cause in error(*START, *extra, stdin=given, status=2)
    assert list(desk.client.runs()) == before


def test_an_unknown_saga_is_answered_with_the_known_ones(desk: Desk) -> None:
    said = error("start", "odrer", "--input", "-", stdin="{}", status=1)
    assert "order, preorder, signing, stocktake" in said
