import inspect
import re
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

import sagas
from sagas.authoring.options import StepOptions, UndoOptions

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")]
PAGES += sorted((ROOT / "docs").glob("*.md"))


def quoted(page):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / page).read_text()))))


def indexed(section):
    """Each name in that section's table of the reference, and the pages that its row links to."""
    text = (ROOT / "docs/reference.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \| (.*)", text, re.MULTILINE)
    return {
        name: re.findall(r"\]\(([\w-]+\.md)", rest)
        for names, rest in rows
        for name in re.findall(r"[\w-]+", names)
    }


@pytest.mark.parametrize("module", ["sagas", "sagas.testing", "sagas.barrier", "sagas.console"])
def test_the_reference_has_each_public_name_and_a_page_that_uses_it(module):
    index = indexed(f"`{module}`")
    assert sorted(index) == sorted(import_module(module).__all__)
    for name, pages in index.items():
        text = "".join((ROOT / "docs" / page).read_text() for page in pages)
        assert re.search(rf"\b{name}\b", text), name


def test_the_reference_has_each_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert sorted(indexed("Extras")) == sorted(project["optional-dependencies"])


@pytest.mark.parametrize(
    "enum", [sagas.Status, sagas.ReasonCode, sagas.StepState, sagas.EventType, sagas.Operation]
)
def test_every_word_of_a_report_is_explained(enum):
    assert set(enum) - quoted("docs/runs.md") == set()


def test_every_finding_is_explained():
    assert set(sagas.FindingCode) - quoted("docs/agents.md") == set()


def test_every_option_is_explained():
    options = {*StepOptions.__optional_keys__, *UndoOptions.__optional_keys__}
    options |= set(inspect.signature(sagas.Sagas).parameters)
    assert options - quoted("docs/steps.md") == set()


def test_every_method_and_argument_of_a_workflow_is_explained():
    names = {name for name in vars(sagas.Flow) if not name.startswith("_")}
    names |= set(inspect.signature(sagas.Sagas.workflow).parameters) - {"self"}
    assert names - quoted("docs/workflows.md") == set()


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(ROOT / path for path in listed) == PAGES[1:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.is_file(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in slugs, (path, anchor)


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_paths_that_contributors_are_given_exist(page):
    paths = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / page).read_text())
    assert len(paths) > 5
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "sagas" / p).exists())] == []
