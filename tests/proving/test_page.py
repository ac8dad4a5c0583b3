"""The how-to page does what it says, and the command that it shows."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from sagas.cli import screen
from sagas.testing import Proof, Proxy, prove
from tests.cli.desk import data, error, sagas
from tests.docs.test_reference import quoted
from tests.providers.test_providers import serving

PAGE = (Path(__file__).parents[2] / "docs/proving.md").read_text()
[COMMAND, *PRINTED] = re.findall(r"```console\n\$ sagas (.*?)```", PAGE, re.DOTALL)[0].splitlines()
WORDS = [word for word in shlex.split(COMMAND) if word != "--yes"]


@pytest.fixture
def providers(tmp_path, monkeypatch):
    """The page's two files are in the working directory, and point at these providers."""
    with serving(tmp_path) as (_, providers):
        blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
        for name, code in zip(("stock", "test_stock"), blocks, strict=True):
            code = code.replace("http://127.0.0.1:8471", providers.url)
            (tmp_path / f"{name}.py").write_text(code)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "path", list(sys.path))
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.delenv(name, raising=False)
        yield providers
        sys.modules.pop("stock", None)
        if module := sys.modules.pop("test_stock", None):
            module.proxy.close()


def mend():
    stock = Path("stock.py")
    stock.write_text(stock.read_text().replace("TransportError", "ConnectError"))


def test_the_first_draft_is_broken_as_the_page_shows(providers):
    done = sagas(*WORDS, "--yes", status=1)
    assert done.stdout.splitlines() == PRINTED
    assert "real calls that have real effects" in done.stderr
    assert providers.stock()["kettle"] == 1000


def test_the_mended_step_passes(providers):
    mend()
    proof = data(*WORDS, "--yes", "--unique-args", "--patience", "0")
    assert {proof["findings"][each]["verdict"] for each in ("same_args", "timeouts")} == {
        "not tested"
    }
    assert (proof["ok"], proof["left"], proof["findings"]["errors"]["verdict"]) == (
        True,
        [],
        "held",
    )
    sys.modules["test_stock"].test_a_reservation_is_what_it_says()
    assert providers.stock()["kettle"] == 1000


def test_the_command_makes_no_call_without_a_yes(providers, monkeypatch):
    assert "If it calls a sandbox, add --yes" in error(*WORDS, status=2)
    monkeypatch.setattr(screen, "can_ask", lambda: True)
    assert "many times and for real" in sagas(*WORDS, stdin="n\n", status=1).stdout
    assert providers.ledger().calls == []
    assert "NOT PROVED" in sagas(*WORDS, "--patience", "0", stdin="y\n", status=1).stdout


def test_the_command_takes_labels_and_names_from_other_modules_and_lists_leftovers(providers):
    Path("labelled.py").write_text(
        "from stock import post, steps\n"
        "@steps.retriable('keep')\n"
        "def keep(ctx, order, sku, qty):\n"
        "    print('noise')\n"
        "    post(ctx, 'stock.reserve', order=ctx.meta['tenant'], sku=sku, qty=qty)\n"
    )
    words = ["prove", "labelled:keep", "--yes"]
    words += ["--args", "test_stock:fresh", "--observe", "test_stock:in_stock"]
    try:
        assert json.loads(sagas(*words, "--meta", "tenant=acme", "--json").stdout)["ok"]
        assert "left at the provider: the call with" in sagas(*words, "--meta", "tenant=a").stdout
        assert "problem: The step raised KeyError" in sagas(*words, status=1).stdout
    finally:
        del sys.modules["labelled"]
    assert [effect.order for effect in providers.ledger().effects] == ["acme", "a"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("reserve --args fresh", "name the step as MODULE:STEP"),
        ("test_stock.py:reserve --args fresh", "code is named as a module"),
        ("absent:reserve --args fresh", "can't be imported"),
        ("test_stock:fresh --args fresh", "is a function, not a step"),
        ("test_stock:reserve --args frsh", "has nothing named 'frsh'"),
        ("test_stock:reserve --args SANDBOX", "args takes a function"),
    ],
)
def test_a_wrong_name_is_refused(providers, words, cause):
    assert cause in error("prove", *words.split(), "--observe", "in_stock", "--yes", status=2)
    assert providers.ledger().calls == []


def test_the_page_names_every_argument_and_attribute():
    names = {*prove.__annotations__, *Proof.__annotations__, *vars(Proxy)} - {"return"}
    assert {name for name in names if name[0] != "_"} - quoted("docs/proving.md") == set()
