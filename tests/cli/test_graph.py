"""`catalogue --graph`."""

import re

import pytest

from tests.cli.desk import Desk, data, error, sagas

pytestmark = pytest.mark.usefixtures("desk")

BOX = re.compile(r' +(n\d+)[\[({/\\]+"([^"]*)"[\])}/\\]+(?::::\w+)?')
ARROW = re.compile(r'  (n\d+) (-->|-\.->)(?:\|"([^"]*)"\|)? (n\d+)')
OTHER = re.compile(r'flowchart TD| +subgraph loop\d+ \["[^"]*"\]| +end|  classDef \w+ [\w:#, -]+')


def draw(saga: str) -> str:
    return sagas("-A", "atelier", "catalogue", "--graph", saga).stdout


def decoded(label: str) -> str:
    return re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label.replace("<br>", " / "))


def arrows(text: str) -> list[str]:
    names = {name: decoded(label) for name, label in BOX.findall(text)}
    found = ARROW.findall(text)
    return [f"{names[a]} {arrow}{words} {names[b]}" for a, arrow, words, b in found]


def test_every_shape_is_drawn_with_its_undos_and_the_wall() -> None:
    text = draw("suit")
    loop = "for each of input.pieces / 3 at a time"
    choice = "plan.choose / cloth of the item of plan.map is present?"
    cut = "cut-piece / calls cut / the cloth / compensable"
    measured, fitted = (f"wait.{name} / for the signal {name}" for name in ("measured", "fitted"))
    pay, require = "pay / pivot, the wall / needs approval", "plan.require / input.happy?"
    assert arrows(text) == [
        "suit, version 2 / takes its locks / deadline 2 hours --> plan.parallel",
        f"plan.parallel --> {loop}",
        f"{loop} --> {choice}",
        f"{choice} -->yes {cut}",
        f"{cut} -.-> undo / a patch",
        "undo / a patch -.->if rejected remedy",
        f"{cut} -->next {loop}",
        f"{choice} -->no, next {loop}",
        f"plan.parallel --> {measured}",
        f"{measured} -.->after 1 day unwinds",
        f"{loop} -->all done all done",
        f"{measured} -->signalled all done",
        f"all done --> {fitted}",
        f"{fitted} -.->after 90 s a person decides",
        f"{fitted} -->signalled {pay}",
        f"{pay} --> {require}",
        f"{require} -.->no a person decides / it does not fit",
        f"{require} -->yes plan.sleep / for 1.5 s",
        "plan.sleep / for 1.5 s --> completed",
    ]
    framed = text[text.index("subgraph") : text.index("\n  end\n")]
    inside = [decoded(label) for _, label in BOX.findall(framed)]
    assert inside == [loop, choice, cut, "undo / a patch", "remedy"]
    assert re.findall(r'\[\["(\w+).*:::wall', text) == ["pay"]


def test_a_users_text_stays_text() -> None:
    from tests.cli.atelier import ODD

    text = draw("oddities")
    for line in text.splitlines():
        assert any(form.fullmatch(line) for form in (BOX, ARROW, OTHER)), line
    labels = [label for _, label in BOX.findall(text)]
    for label in labels:
        assert re.fullmatch(r"(?:[A-Za-z0-9 ,.'?-]|#\d+;|<br>)+", label), label
    assert not re.search(r"direction\s|www\.", text)
    assert [decoded(label) for label in labels] == [
        "oddities, version 1",
        f"end / {ODD} / compensable",
        f"undo / {ODD}",
        f"plan.require / input.{ODD}?",
        f"unwinds / {ODD}\\n\\u001b[2J\\u202e",
        "for each of a list of 3 / 1 at a time",
        "for each of a list of 2 / 1 at a time",
        *("plan.parallel", "all done", "plan.sleep / for input.rest", "completed"),
    ]


def test_json_has_the_same_text_and_names_the_plan() -> None:
    (listed,) = (saga for saga in data("catalogue")["sagas"] if saga["name"] == "order")
    text = sagas("catalogue", "--graph", "order").stdout
    assert "may need approval from finance" in text
    assert data("catalogue", "--graph", "order") == {
        "saga": "order",
        "version": 1,
        "plan_hash": listed["plan_hash"],
        "wall": "payment.capture",
        "mermaid": text,
    }


def test_only_a_saga_of_the_app_can_be_drawn(desk: Desk) -> None:
    for name in ("odrer", ""):
        assert "This app has: order, " in error("catalogue", "--graph", name, status=1)
    assert "is a planner" in error("catalogue", "--graph", "fulfilment", status=1)
    assert "needs the app" in error("--store", desk.url, "catalogue", "--graph", "order", status=2)
