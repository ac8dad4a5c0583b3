"""docs/shop.md stays true."""

import re
import subprocess
import sys
from typing import get_args

import pytest

from saga_catalogue.providers.actions import ACTIONS
from saga_catalogue.providers.wire import FaultKind
from saga_workers.settings import Settings


@pytest.fixture
def page(pytestconfig):
    return (pytestconfig.rootpath / "docs/shop.md").read_text()


def test_its_experiment_prints_what_it_says(page, tmp_path):
    code, printed = re.search(r"```python\n(.*?)```\s+It prints `(.*?)`", page, re.DOTALL).groups()
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert said == f"{printed}\n"


def test_it_lists_every_setting_action_and_fault(page):
    variables = [f"SHOP_{name.upper()}" for name in Settings.model_fields]
    rows = re.findall(r"^\| `(.*?)` \|", page, re.MULTILINE)
    assert {*variables, *ACTIONS, *get_args(FaultKind)} <= set(rows)
