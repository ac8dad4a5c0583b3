"""`undo`, `plan` and `start --plan`."""

import json
import re
from pathlib import Path

import pytest

from tests.cli.desk import Desk, data, error, sagas, terminal

FORWARD = ["reserve", "capture", "confirm"]
STEPS = [{"step": "stock.reserve", "args": {"note": "café \x1b[2J"}}, {"step": "payment.capture"}]


@pytest.fixture
def order(tmp_path: Path) -> str:
    (path := tmp_path / "order.json").write_text('{"ref": "planned", "total": 200}')
    return str(path)


def test_an_undo_is_previewed_forced_and_made_once(desk: Desk) -> None:
    key = desk.order()
    assert "no undo or remedy for email.confirm" in error("undo", key, "--all", status=1)
    rehearsal = sagas("undo", key, "--to", "payment.capture", "--force", "--dry-run").stdout
    assert re.search(
        r"email.confirm +IRREVERSIBLE\n"
        r" +It stays in effect.\n.*\n +payment.capture +IRREVERSIBLE, has",
        rehearsal,
    )
    assert "Still in effect afterwards: stock.reserve, email.confirm" in rehearsal
    assert "Dry run, not recorded: undo 1 effect, and leave 1." in rehearsal
    assert desk.actions(key) == FORWARD
    words = ("undo", key, "--last", "3", "--force", "--key", "ticket-1", "--by", "ada")
    assert [step["reversal"] for step in data(*words)["preview"]["steps"]] == [
        "none",
        "remedy",
        "undo",
    ]
    assert desk.settled(key).standing == ["email.confirm"]
    assert "nothing more is done" in sagas(*words).stdout
    assert desk.actions(key) == [*FORWARD, "refund", "release"]
    assert re.search(r"undone +stock.reserve\nremedied +payment.capture", sagas("show", key).stdout)


@pytest.mark.parametrize("extent", [[], ["--all", "--last", "1"], ["--last", "0"]])
def test_an_undo_must_say_how_far(desk: Desk, extent: list[str]) -> None:
    assert error("undo", "any", *extent, status=2).startswith("UsageError")


def test_a_terminal_is_shown_the_undo_and_asked(desk: Desk) -> None:
    key = desk.order()
    words = ("undo", key, "--last", "2", "--force")
    for answer, status, actions in [("n\n", 1, FORWARD), ("y\n", 0, [*FORWARD, "refund"])]:
        with terminal(*words) as screen:
            assert "payment.capture" in screen.read("[y/N]")
            assert screen.answer(answer) == status
        desk.settled(key)
        assert desk.actions(key) == actions
    with terminal(*words, "--yes") as screen:
        assert "Recorded" in screen.read()
    desk.settled(key)
    assert desk.actions(key)[-1] == "release"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_proposal_is_checked_with_no_effect(desk: Desk, order: str, encoding: str) -> None:
    text = json.dumps([*STEPS, "credit\x1b[2J"], ensure_ascii=False)
    given = f"Here:\r\n```json\r\n{text}\r\n```".encode(encoding)
    words = ("plan", "check", "fulfilment", "-", "--input", order)
    said = sagas(*words, stdin=given).stdout
    assert "The proposal is accepted." in said and "so it was removed" in said
    assert "IRREVERSIBLE, has a remedy; touches bank; needs approval" in said
    assert "café" in said and "\x1b" not in said
    assert data(*words, stdin=given)["args"] == {"stock.reserve": STEPS[0]["args"]}
    assert desk.actions("planned") == []


def test_a_wrong_proposal_exits_1_with_its_findings(desk: Desk, order: str) -> None:
    words = ("plan", "check", "fulfilment", "-", "--input", order)
    assert "missing_step" in sagas(*words, stdin="[]", status=1).stdout
    assert data(*words, stdin="{", status=1)["findings"][0]["code"] == "unreadable"
    assert "no planner 'order'" in error(
        "plan", "check", "order", order, "--input", order, status=1
    )
    assert "standard input" in error("plan", "check", "fulfilment", "-", "--input", "-", status=2)
    assert "needs a proposal" in error("start", "fulfilment", "--input", order, status=1)
    start = ("start", "fulfilment", "--plan", "-", "--input", order)
    assert "InvalidPlan: The plan was refused" in error(*start, stdin="[]", status=1)


def test_a_proposal_is_started_and_its_text_stays_text(desk: Desk, tmp_path: Path) -> None:
    (plan := tmp_path / "plan.json").write_text(json.dumps([*STEPS, "credit\x1b[2J"]))
    words = ("start", "fulfilment", "--plan", str(plan), "--input", "-", "--key", "proposed")
    sagas(*words, stdin='{"ref": "proposed", "total": 200}')
    assert desk.settled("proposed").status == "awaiting_approval"
    assert desk.ledger("proposed") == [["reserve", "café \x1b[2J"]]
    for command in ("show", "history", "why"):
        assert "\x1b" not in sagas(command, "proposed").stdout
    assert "is not on offer" in sagas("show", "proposed").stdout
    assert [row["decision"] for row in data("export", "proposed")["table"]][2] == "dropped"


def test_planners_are_listed_and_give_their_schema(desk: Desk) -> None:
    assert "payment.capture, email.confirm (optional)" in sagas("catalogue").stdout
    assert data("plan", "schema", "fulfilment")["required"] == ["steps"]

    order = '{"ref": "a", "total": 1, "longest_note": 12}'
    schema = sagas("plan", "schema", "fulfilment", "--input", "-", stdin=order).stdout
    assert "A length of at most 12." in schema
    assert "ref" in error("plan", "schema", "fulfilment", "--input", "-", stdin="{}", status=2)
