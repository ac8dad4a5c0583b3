"""An installed copy runs the demo outside the checkout."""

import json
import re
import shutil
import subprocess
import sys
from functools import partial

import pytest

from tests.demo.watch import STATUSES, output

pytestmark = pytest.mark.timeout(600)
copy_tree = partial(shutil.copytree, dirs_exist_ok=True)


def python(*args, cwd=None):
    subprocess.run([sys.executable, "-m", *args], cwd=cwd, check=True)


def uv_pip(verb, venv, *args, cwd=None):
    python("uv", "pip", verb, "--quiet", f"--python={venv}", *args, cwd=cwd)


@pytest.fixture(scope="module")
def shared_venv(tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")
    python("venv", "--without-pip", venv)
    return venv


@pytest.fixture
def venv(shared_venv):
    """Without the project. Its dependencies stay, so that they are compiled only once."""
    assert not list(shared_venv.glob("lib/*/site-packages/*saga*"))
    yield shared_venv
    uv_pip("uninstall", shared_venv, "celery-sagas")


def test_a_wheel_of_what_the_dockerfile_copies_runs_the_demo(checkout, venv, tmp_path):
    source = tmp_path / "src"
    for line in re.findall(r"^COPY (.*)", (checkout / "ops/Dockerfile").read_text(), re.MULTILINE):
        *names, target = line.split()
        (source / target).mkdir(parents=True, exist_ok=True)
        for name in names:
            copy = copy_tree if (checkout / name).is_dir() else shutil.copy
            copy(checkout / name, source / target)
    python("hatchling", "build", "--target=wheel", f"--directory={tmp_path}", cwd=source)
    (wheel,) = tmp_path.glob("*.whl")
    uv_pip("install", venv, "-c", "ops/requirements.txt", wheel, cwd=source)
    shutil.rmtree(source)

    said, _ = output(tmp_path, venv / "bin/sagas", "demo")
    assert re.findall(r"447\d +│ (\w+)", said) == STATUSES
    assert said.count("SIGKILL") == 2
    assert said.endswith("Every report agrees with the ledger.\n")


@pytest.mark.soak
def test_pip_install_from_git_runs_the_demo(checkout, venv, tmp_path):
    uv_pip("install", venv, "-c", "ops/requirements.txt", "-r", "pyproject.toml", cwd=checkout)
    install = ("pip", f"--python={venv}", "install", "--quiet", "--no-compile")
    python(*install, "-c", "ops/requirements.txt", f"git+{checkout.as_uri()}", cwd=checkout)
    shutil.rmtree(checkout)

    data = json.loads(output(tmp_path, venv / "bin/sagas", "demo", "--json")[0])
    assert [order["report"]["status"] for order in data["orders"]] == STATUSES
    assert (data["agrees"], data["serving"]) == (True, None)
