import re
import shlex
from pathlib import Path

import click

from sagas.cli.main import main
from tests.cli.desk import HERE, IN_DOUBT, Desk, sagas

PAGE = (HERE.parents[1] / "docs" / "command-line.md").read_text(encoding="utf-8")


def test_the_commands_on_the_page_do_what_it_says(desk: Desk, tmp_path: Path) -> None:
    (tmp_path / "order.json").write_text('{"ref": "order-1", "total": 20}')
    (tmp_path / "charge.json").write_text('{"id": "ch_9", "amount": 20}')
    (tmp_path / "edition.json").write_text('{"printer": "Caxton"}')
    (tmp_path / "proposal.txt").write_text(
        '[{"step": "stock.reserve", "args": {"note": "gift"}}, "payment.capture"]'
    )
    actual = {file.name: str(file) for file in tmp_path.iterdir()}
    actual["redis://localhost:6379/0"] = desk.url
    for key in ("order-2", "order-3"):
        desk.order(200, key=key)
    for key, faults in {"4": IN_DOUBT, "5": {"confirm": "reject"}, "6": IN_DOUBT}.items():
        desk.order(faults=faults, key=f"order-{key}")
    given = '{"ref": "preorder-7", "total": 20}'
    sagas("start", "preorder", "--input", "-", "--key", "preorder-7", stdin=given)

    for line in re.findall(r"^\$ sagas (.*)", PAGE, re.MULTILINE):
        words = shlex.split(line)
        sagas(*(desk.request(words[1]) if w == "REQUEST" else actual.get(w, w) for w in words))

    keys = [f"order-{number}" for number in range(1, 7)]
    assert [(desk.settled(key).status, desk.actions(key)[-1]) for key in keys] == [
        ("completed", "confirm"),
        ("completed", "confirm"),
        ("compensated", "release"),
        ("completed", "confirm"),
        ("partly_compensated", "refund"),
        ("abandoned", "capture"),
    ]
    assert desk.settled("preorder-7").status == "completed"
    assert desk.ledger("preorder-7") == [["reserve", "Caxton"], ["capture", "20"]]


def test_the_page_names_every_command_and_flag() -> None:
    for command in (main, *main.commands.values()):
        assert f"`{command.name}`" in PAGE
        for option in command.params:
            if isinstance(option, click.Option):
                assert all(flag in PAGE for flag in option.opts), option.opts
