"""docs/experiments.md stays true."""

import re
from pathlib import Path

import pytest

from saga_workers.demo import command

PAGE = (Path(__file__).parents[2] / "docs/experiments.md").read_text()
ROWS = re.findall(r"^\| `sagas demo (.*?)` \|.*\| (.*?) \|$", PAGE, re.MULTILINE)


@pytest.mark.parametrize(("words", "claims"), ROWS, ids=[words for words, _ in ROWS])
def test_each_command_gives_what_the_page_says(demo, words, claims):
    result = demo.json(words)
    figures = {
        "status": result["status"],
        "net": result["beliefs"]["payments"]["net"],
        **result["beliefs"]["log"],
        **result["metrics"],
        **result["violations"],
    }
    said = dict(re.findall(r"`(\w+): (.*?)`", claims))
    assert said
    assert {name: str(figures[name]).lower() for name in said} == said
    assert result.violated.keys() <= said.keys()


def test_its_plan_is_refused_and_then_mended(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plan.json").write_text(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    result = demo.json(re.search(r"```sh\nsagas demo (.*)", PAGE)[1])
    assert [review["accepted"] for review in result["reviews"]] == [False, True]
    assert result.applied[2:] == ["payment.capture", "shipment.create"]


def test_it_names_every_flag_and_every_part_of_the_export(demo):
    options = [*command.order.params, *command.undo.params]
    quoted = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", PAGE))))
    assert {option.opts[0] for option in options} | set(demo.json("order")) <= quoted
    assert len(ROWS) == PAGE.count("| `sagas demo") > 0
