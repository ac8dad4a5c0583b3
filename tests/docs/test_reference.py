import inspect
import re
from pathlib import Path

import pytest

import sagas
from sagas.authoring.options import StepOptions, UndoOptions

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def quoted(page):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / page).read_text()))))


@pytest.mark.parametrize("enum", [sagas.Status, sagas.ReasonCode, sagas.StepState])
def test_every_word_of_a_report_is_explained(enum):
    assert set(enum) - quoted("docs/runs.md") == set()


def test_every_finding_is_explained():
    assert set(sagas.FindingCode) - quoted("docs/agents.md") == set()


def test_every_option_is_explained():
    options = {*StepOptions.__optional_keys__, *UndoOptions.__optional_keys__}
    options |= set(inspect.signature(sagas.Sagas).parameters)
    assert options - quoted("docs/steps.md") == set()


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(ROOT / path for path in listed) == PAGES[1:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text().lower()
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
        assert not anchor or anchor in slugs, (path, anchor)
