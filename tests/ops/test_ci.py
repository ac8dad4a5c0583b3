"""What .ci/run installs, and what ops/test leaves out, with stand-ins for every program."""

import shutil
import subprocess
import sys

import pytest

PRESENT = ("redis-server", "rabbitmq-server", "npm", "ruff", "mypy", "lint-imports")
STUBS = """
use_venv() { echo "venv $*"; }
use_compose() { :; }
use_filesystem_server() { :; }
use_pyright() { :; }
DEBIAN_POSTGRES=debian
DEBIAN_PGBOUNCER=debian/pgbouncer
"""
NEEDY = """
from subprocess import run
def test_sql(database_url): ...
def test_pooled(pgbouncer): ...
def test_rules(): run("promtool")
def test_page(chromium): ...
def test_other(): run("redis-server")
"""


def program(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("installed", "packages", "left_out"),
    [
        (
            ["bin/chromium", "bin/pgbouncer"],
            "postgresql prometheus",
            "--without=promtool --without=postgres ",
        ),
        (
            ["debian/15/bin/initdb", "debian/pgbouncer"],
            "prometheus chromium",
            "--without=chromium --without=promtool ",
        ),
        (
            ["bin/promtool", "bin/chromium-browser"],
            "postgresql pgbouncer",
            "--without=pgbouncer --without=postgres ",
        ),
        (["bin/initdb", "bin/promtool", "bin/chromium", "bin/pgbouncer"], None, ""),
    ],
)
def test_only_what_is_missing_is_installed_or_left_out(
    pytestconfig, tmp_path, bare_path, installed, packages, left_out
):
    for name in (".ci/run", "ops/env.sh", "ops/test"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(pytestconfig.rootpath / name, tmp_path / name)
    with (tmp_path / "ops/env.sh").open("a") as env:
        env.write(STUBS)
    for path in (*(bare_path / name for name in PRESENT), *(tmp_path / n for n in installed)):
        program(path)
    # As an ordinary user, every change to the system goes through this sudo, which makes none.
    program(bare_path / "id", "echo 1000")
    program(bare_path / "sudo", '[ "$1" != tee ] || cat >/dev/null; echo "$*"')
    program(bare_path / "python", 'echo "$*"')
    said = subprocess.check_output([tmp_path / ".ci/run"], env={"PATH": str(bare_path)}, text=True)
    installs = [line.partition("apt-get install -qq -y ")[2] for line in said.splitlines()]
    assert [*filter(None, installs)] == [f"--no-install-recommends {packages}"] * bool(packages)
    *_, newest, every, lowest, some = said.splitlines()
    assert newest == "venv dev -r ops/requirements.txt"
    assert every.endswith(f"--no-loadscope-reorder {left_out}--durations 10")
    assert lowest == "venv lowest -r ops/requirements-lowest.txt"
    paths = some.partition(f"--no-loadscope-reorder {left_out}--ignore tests/agents ")[2].split()
    assert paths and all((pytestconfig.rootpath / path).exists() for path in paths)


def test_a_missing_program_fails_its_tests_unless_they_are_left_out(pytestconfig, tmp_path):
    shutil.copy(pytestconfig.rootpath / "tests/conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text(NEEDY)
    command = [sys.executable, "-m", "pytest", "-q"]
    command += ["--without=postgres", "--without=promtool", "--without=chromium"]
    env = {"PATH": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    said = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed, 4 skipped" in said
    assert "FAILED test_it.py::test_other" in said
