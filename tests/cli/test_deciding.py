import getpass
import re
from pathlib import Path

import pytest

from tests.cli.desk import IN_DOUBT, Desk, data, error, sagas, terminal

FORWARD, UNWOUND = ["reserve", "capture", "confirm"], ["reserve", "release"]
LOST = {"capture": "drop", "look-up": "down"}
NO_EMAIL = {"confirm": "reject"}


@pytest.mark.parametrize(
    ("words", "total", "faults", "status", "actions"),
    [
        ("approve REQUEST", 200, {}, "completed", FORWARD),
        ("deny REQUEST", 200, {}, "compensated", UNWOUND),
        ("cancel", 200, {}, "compensated", UNWOUND),
        ("probe payment.capture", 20, IN_DOUBT, "completed", FORWARD),
        ("resolve payment.capture --not-landed", 20, LOST, "completed", FORWARD),
        ("resolve email.confirm --landed", 20, {"confirm": "cut"}, "completed", FORWARD),
        ("retry email.confirm", 20, NO_EMAIL, "completed", FORWARD),
        ("skip email.confirm", 20, NO_EMAIL, "completed", FORWARD[:2]),
        ("abandon", 20, IN_DOUBT, "abandoned", FORWARD[:2]),
    ],
)
def test_a_decision_is_rehearsed_guarded_signed_and_made_once(
    desk: Desk, words: str, total: int, faults: dict[str, str], status: str, actions: list[str]
) -> None:
    key = desk.order(total, faults)
    desk.fault(key, {})
    before, ledger = desk.run(key).report(), desk.ledger(key)
    verb, *rest = (desk.request(key) if word == "REQUEST" else word for word in words.split())
    command = (verb, key, *rest)

    rehearsed = data(*command, "--dry-run")
    assert rehearsed["dry_run"] and rehearsed["version"] > before.version
    assert sagas(*command, "--dry-run").stdout.startswith("Dry run, not recorded")
    assert error(*command, "--if-version", "1", status=1).startswith("Conflict")
    assert (desk.run(key).report(), desk.ledger(key)) == (before, ledger)

    signed = ("--by", "ada", "--reason", "checked", "--if-version", str(before.version))
    assert sagas(*command, *signed).stdout.startswith("Recorded")
    assert (desk.settled(key).status, desk.actions(key)) == (status, actions)
    recorded = desk.run(key).journal()[before.version].data
    assert (recorded["by"], recorded["reason"]) == ("ada", "checked")
    assert re.match("Conflict|Refused", error(*command, status=1))


def test_a_resolved_output_reaches_the_next_step(desk: Desk, tmp_path: Path) -> None:
    key, file = desk.order(faults=IN_DOUBT), tmp_path / "charge.json"
    landed = ("resolve", key, "payment.capture", "--landed")
    assert "uses the output" in error(*landed, status=1)
    assert "amount: Field required" in error(*landed, "--output", "-", stdin='{"id": ""}', status=2)
    file.write_text('{"id": "ch_seen", "amount": 20}', encoding="utf-8-sig")
    assert data(*landed, "--output", str(file))["dry_run"] is False
    assert desk.settled(key).status == "completed"
    assert desk.ledger(key)[1:] == [["capture", "20"], ["confirm", "ch_seen"]]
    (resolved,) = (event for event in desk.run(key).journal() if event.type == "resolved")
    assert resolved.data["by"] == getpass.getuser()


def test_what_could_repeat_or_hide_an_effect_is_refused(desk: Desk) -> None:
    key = desk.order(faults=IN_DOUBT)
    before = desk.run(key).report()
    for verb in ("retry", "skip"):
        assert "may have landed" in error(verb, key, "payment.capture", status=1)
    assert "may have landed" in error("cancel", key, status=1)
    assert 'Did you mean "payment.capture"' in error("probe", key, "payment.captur", status=1)
    for flags in ((), ("--landed", "--not-landed"), ("--not-landed", "--output", "-")):
        assert error("resolve", key, "payment.capture", *flags, status=2).startswith("UsageError")
    assert (desk.run(key).report(), desk.actions(key)) == (before, FORWARD[:2])


@pytest.mark.parametrize("verb", ["approve", "deny"])
def test_a_pipe_is_never_asked(desk: Desk, verb: str) -> None:
    key = desk.order(200)
    assert desk.request(key) in sagas(verb, key, stdin="y\n", status=2).stderr
    assert desk.run(key).report().status == "awaiting_approval"
    assert "no approval is pending" in error(verb, desk.order(), status=1)


@pytest.mark.parametrize(("verb", "actions"), [("approve", FORWARD), ("deny", UNWOUND)])
def test_a_terminal_is_shown_the_request_and_asked(
    desk: Desk, verb: str, actions: list[str]
) -> None:
    key = desk.order(200)
    with terminal(verb, key) as screen:
        shown = screen.read("[y/N]")
        assert '"amount": "200"' in shown and "finance" in shown
        assert "stock.reserve  can be undone" in shown
        assert re.search(r"email.confirm +\x1b\[1;31mIRREVERSIBLE", shown)
        assert screen.answer("y\n") == 0
    desk.settled(key)
    assert desk.actions(key) == actions


@pytest.mark.parametrize("answer", ["\n", "\x04"])
def test_only_a_yes_approves(desk: Desk, answer: str) -> None:
    key = desk.order(200)
    with terminal("approve", key) as screen:
        screen.read("[y/N]")
        assert screen.answer(answer) == 1
        assert "Traceback" not in screen.read()
    assert (desk.settled(key).status, desk.actions(key)) == ("awaiting_approval", ["reserve"])


def test_a_yes_holds_only_for_the_version_that_was_shown(desk: Desk) -> None:
    key = desk.order(200)
    version = desk.run(key).report().version
    with terminal("approve", key) as screen:
        screen.read("[y/N]")
        sagas("cancel", key)
        assert screen.answer("y\n") == 1
        assert re.search(rf"Conflict: .*version.*\b{version}\b", screen.read())
    desk.settled(key)
    assert desk.actions(key) == UNWOUND
