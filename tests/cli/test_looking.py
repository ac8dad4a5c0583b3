import json
import re
import shlex

import pytest

from tests.cli.desk import IN_DOUBT, Desk, data, error, sagas, terminal

HOSTILE = "[red]x[/red] \x1b[2J\x07\x9b\u202e\u2028\nstatus  completed :smile:"
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def test_ls_lists_newest_first_and_says_when_it_was_cut(desk: Desk) -> None:
    keys = [desk.order() for _ in range(3)]
    listed = data("ls", "--limit", "2")
    assert ([run["key"] for run in listed["runs"]], listed["more"]) == (keys[:0:-1], True)
    result = sagas("ls", "--limit", "2")
    run_id, saga, status, _, key = result.stdout.splitlines()[1].split()
    assert (run_id, saga, status, key) == (desk.run(key).id, "order", "completed", keys[2])
    assert "There are more" in result.stderr
    everything = data("ls", "--limit", "0")
    assert (len(everything["runs"]), everything["more"]) == (len(list(desk.client.runs())), False)


def test_ls_filters_by_status_and_saga(desk: Desk) -> None:
    waiting, done = desk.order(200), desk.order()
    keys = [run["key"] for run in data("ls", "--status", "awaiting_approval")["runs"]]
    assert waiting in keys and done not in keys
    assert data("ls", "--saga", "order")["runs"][0]["key"] == done
    assert "No runs match" in sagas("ls", "--saga", "other").stderr
    assert "needs_human" in error("ls", "--status", "stuck", status=2)


def test_ls_finds_a_run_that_no_worker_takes(desk: Desk, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("sagas.reports.build.STALLED_LEASES", 0)
    given = '{"ref": "x", "total": 1}'
    stuck = data("start", "stocktake", "--input", "-", stdin=given)["run_id"]
    done = desk.run(desk.order()).id
    listed = sagas("ls", "--stalled").stdout
    assert re.search(rf"{stuck} +stocktake +running \(stalled\)", listed) and done not in listed


@pytest.mark.parametrize("columns", [80, 40])
def test_a_terminal_never_cuts_an_id_or_a_key(desk: Desk, columns: int) -> None:
    short, long = desk.order(200), desk.order(key=f"{columns}-" + "k" * 150)
    with terminal("ls", "--limit", "2", columns=columns) as screen:
        lines = COLOUR.sub("", screen.read()).splitlines()
    assert {short, long, desk.run(short).id, desk.run(long).id} <= set(" ".join(lines).split())
    assert all(len(line) <= columns for line in lines if long not in line)


def test_history_fits_eighty_columns(desk: Desk) -> None:
    with terminal("history", desk.order(faults=IN_DOUBT)) as screen:
        lines = COLOUR.sub("", screen.read()).splitlines()
    assert max(map(len, lines)) <= 80
    assert any("payment.capture" in line and "parked" in line for line in lines)


def test_show_has_each_step_and_effect(desk: Desk) -> None:
    key = desk.order()
    report = desk.run(key).report()
    assert data("show", key) == data("show", report.run_id) == report.as_dict()
    shown = sagas("show", key).stdout
    assert re.search(r"payment.capture +pivot +landed +1\n", shown)
    assert '{"id": "ch_1", "amount": "20"}' in shown
    assert all(effect.key in shown for effect in report.effects)


def test_a_key_cannot_hide_the_run_with_that_id(desk: Desk) -> None:
    first = desk.run(desk.order())
    desk.order(key=first.id)
    assert data("show", first.id)["key"] == first.key
    assert error("show", "nobody", status=1).startswith("NotFound: no run in namespace 'sagas'")


def test_why_suggests_a_command_that_works_as_it_stands(
    desk: Desk, monkeypatch: pytest.MonkeyPatch
) -> None:
    key = desk.order(200)
    assert data("why", key)["lines"] == desk.run(key).why()
    monkeypatch.delenv("SAGAS_APP")
    lines = sagas("--store", desk.url, "why", key).stdout.splitlines()
    (suggested,) = (line for line in lines if " approve " in line)
    sagas(*shlex.split(suggested)[1:])
    assert desk.settled(key).status == "completed"
    assert desk.actions(key) == ["reserve", "capture", "confirm"]


def test_history_and_export_hold_the_whole_journal(desk: Desk) -> None:
    key = desk.order()
    events = [event.as_dict() for event in desk.run(key).journal()]
    assert data("history", key)["events"] == events
    rows = sagas("history", key).stdout.splitlines()[1:]
    assert [row.split()[3] for row in rows] == [event["type"] for event in events]
    exported = json.loads(sagas("export", key).stdout)
    assert exported == data("export", key)
    assert (exported["journal"], exported["input"]["ref"]) == (events, key)


def test_verify_names_damaged_runs_and_checks_the_rest(desk: Desk) -> None:
    sound, edited, unreadable = (desk.run(desk.order()).id for _ in range(3))
    assert sagas("verify", sound).stdout == "Checked 1 run: no problems.\n"
    journal, state = f"sagas:{{sagas}}:journal:{edited}", f"sagas:{{sagas}}:run:{unreadable}"
    entry, header = desk.redis.lindex(journal, 0), desk.redis.hget(state, "header")
    desk.redis.lset(journal, 0, entry.replace("order-", "other-"))
    desk.redis.hset(state, "header", "{")
    try:
        found = data("verify", status=1)
        assert {problem["run_id"] for problem in found["problems"]} == {edited, unreadable}
        assert "commit 1 does not match its hash" in sagas("verify", edited, status=1).stdout
        assert "can't be read" in error("show", unreadable, status=1)
    finally:
        desk.redis.lset(journal, 0, entry)
        desk.redis.hset(state, "header", header)
    assert data("verify") == {"checked": found["checked"], "problems": []}


def test_catalogue_says_what_follows_a_crash(desk: Desk) -> None:
    assert {step["name"]: step["after_crash"] for step in data("catalogue")["steps"]} == {
        "stock.count": ["retry"],
        "stock.reserve": ["key", "undo"],
        "payment.capture": ["probe", "person"],
        "email.confirm": ["person"],
    }
    shown = re.sub(" +", " ", sagas("catalogue").stdout)
    assert (
        "payment.capture(ref: str, amount: Decimal, note: str)\n kind pivot\n"
        " do not idempotent, has a probe, default queue\n undo none\n"
        " remedy idempotent, no probe, default queue\n approval by its rule, from finance\n"
        " scope bank\n after a crash ask its probe, else a person decides\n"
    ) in shown
    assert " undo idempotent, no probe, queue stock, safe when unknown\n" in shown
    assert "stock.reserve, payment.capture (the wall), email.confirm" in shown


def assert_inert(output: str) -> None:
    lines = output.replace("\r\n", "\n").split("\n")
    assert all(line.isprintable() for line in lines)
    assert not any(line.lstrip().startswith("status  completed") for line in lines)


def test_users_text_stays_text(desk: Desk) -> None:
    asking = desk.order(200, key="[bold]k[/bold]", note=HOSTILE)
    failed = desk.order(faults={"capture": f"reject {HOSTILE}"})
    with terminal("show", asking) as screen:
        outputs = [COLOUR.sub("", screen.read())]
    outputs.append(sagas("cancel", asking, "--reason", HOSTILE).output)
    desk.settled(asking)
    for key in (asking, failed):
        outputs += (sagas(verb, key).output for verb in ("show", "why", "history", "export"))
    outputs.append(sagas("show", failed, HOSTILE, status=2).output)
    outputs.append(sagas("start", "order", "--input", HOSTILE, status=2).output)
    for output in outputs:
        assert_inert(output)
        assert r"[red]x[/red] \u001b[2J\u0007\u009b\u202e\u2028\nstatus" in output
    assert "[bold]k[/bold]" in sagas("ls").stdout
    assert data("show", asking)["effects"][0]["output"] == HOSTILE
