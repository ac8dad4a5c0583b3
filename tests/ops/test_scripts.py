"""The scripts under ops/."""

import json
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.demo.watch import STATUSES, output

# Stands in for a conda tool: `create --quiet --yes --prefix DIR ...` puts a program in DIR/bin.
CONDA = '#!/bin/sh\necho "$*"; mkdir -p "$5/bin"; cp "$0" "$5/bin/valkey-server"\n'
LEFT_OUT = "--without=chromium|--without=promtool|--without=pgbouncer|--without=postgres|"
LEFT_OUT += "--ignore|tests/ops/test_compose.py|--ignore|tests/matrix/test_rabbitmq.py|"
LEFT_OUT += "--without=pyright|--ignore|tests/guard/test_everything.py|"
LEFT_OUT += "--ignore|tests/presets|--ignore|tests/guard/test_filesystem.py|"


def shell(checkout, path, script, **env):
    command = ["sh", "-euc", f". ops/env.sh; {script}"]
    env = {"PATH": str(path), **env}
    return subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)


def program(path, text):
    path.write_text(text)
    path.chmod(0o755)


@pytest.mark.timeout(600)
@pytest.mark.soak
def test_ops_demo_needs_only_python(checkout, bare_path, tmp_path):
    (bare_path / "python3").symlink_to(os.path.realpath(sys.executable))
    env = {"PATH": str(bare_path), "PYTHON": "", "PIP_COMPILE": "0"}
    said, noted = output(tmp_path, checkout / "ops/demo", "--json", **env)
    assert [order["report"]["status"] for order in json.loads(said)["orders"]] == STATUSES
    assert "embedded extra" in noted
    assert list(checkout.glob(f".venv-demo/lib/*/*/celery-{version('celery')}.dist-info"))
    assert subprocess.check_output(["git", "status", "--short"], cwd=checkout) == b""

    again = subprocess.run([checkout / "ops/demo", "--help"], env=env, capture_output=True)
    assert (again.returncode, again.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("setting", "uv_status", "installers"),
    [
        ("global.extra-index-url='x'", 0, ["pip", "uv"]),
        ("", 1, ["pip", "uv", "pip"]),
        ("global.index-url='x'", 0, ["pip"]),
        (":env:.no-index='1'", 0, ["pip"]),
    ],
)
def test_pip_installs_where_uv_fails_or_would_pass_over_its_index(
    pytestconfig, bare_path, tmp_path, setting, uv_status, installers
):
    pip = 'case $* in *config*) echo "$SETTING" ;; *) echo pip ;; esac'
    program(bare_path / "python", f"#!/bin/sh\n{pip}\n")
    program(bare_path / "uv", f"#!/bin/sh\necho uv; exit {uv_status}\n")
    script = "install_uv; install_pinned celery"
    result = shell(pytestconfig.rootpath, bare_path, script, venv=str(tmp_path), SETTING=setting)
    assert result.returncode == 0
    assert re.findall(r"^(pip|uv)$", result.stderr, re.MULTILINE) == installers


@pytest.mark.parametrize("conda", ["micromamba", "mamba", "conda"])
def test_a_conda_tool_fetches_a_server_only_when_none_is_on_path(checkout, bare_path, conda):
    program(bare_path / conda, CONDA)
    program(bare_path / "redis-server", "")
    assert shell(checkout, bare_path, "use_redis").returncode == 0
    assert not (checkout / ".tools").exists()

    (bare_path / "redis-server").unlink()
    result = shell(checkout, bare_path, "use_redis; command -v valkey-server")
    assert result.stdout == f"{checkout}/.tools/valkey-server/bin/valkey-server\n"
    assert "--override-channels -c conda-forge valkey-server" in result.stderr


@pytest.mark.parametrize(
    ("env", "cause"), [({}, "is not on PATH"), ({"PYTHON": "old"}, "PYTHON=old is not Python 3.11")]
)
def test_a_missing_or_old_python_is_named(checkout, bare_path, env, cause):
    program(bare_path / "old", "#!/bin/sh\nexit 1\n")
    result = shell(checkout, bare_path, "use_venv demo", **env)
    assert result.returncode == 1
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("script", "tool", "words"),
    [
        ("test", "python", f"-m|pytest|-n|4|--dist|loadfile|--no-loadscope-reorder|{LEFT_OUT}"),
        ("bench", "python", "-m|benchmarks|"),
        ("scale", "python", "-m|benchmarks.scale|"),
        ("bench-guard", "python", "-m|benchmarks.guard|"),
        ("bench-console", "python", "-m|benchmarks.console|"),
        ("pin", "uv", "--output-file|ops/requirements.txt|"),
    ],
)
def test_a_script_hands_its_arguments_on_whole(checkout, bare_path, script, tool, words):
    with (checkout / "ops/env.sh").open("a") as env:
        env.write("use_venv() { :; }\nDEBIAN_RABBITMQ=nowhere\nDEBIAN_POSTGRES=nowhere\n")
        env.write("DEBIAN_PGBOUNCER=nowhere\n")
    for name in (tool, "redis-server"):
        program(bare_path / name, '#!/bin/sh\nprintf "%s|" "$@"; exit 3\n')
    command = [checkout / "ops" / script, "-k", "two words"]
    result = subprocess.run(command, env={"PATH": str(bare_path)}, capture_output=True, text=True)
    assert result.stdout.endswith(f"{words}-k|two words|")
    assert result.returncode == 3
    assert ("RabbitMQ as the broker are left out" in result.stderr) == (script == "test")
    assert ("filesystem server is left out" in result.stderr) == (script == "test")
    assert ("PostgreSQL are left out" in result.stderr) == (script == "test")
    assert ("PgBouncer are left out" in result.stderr) == (script == "test")
    assert ("browser are left out" in result.stderr) == (script == "test")
    assert ("promtool are left out" in result.stderr) == (script == "test")


def test_every_requirement_is_pinned_and_no_host_is_named(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())
    text = (pytestconfig.rootpath / "ops/requirements.txt").read_text()
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE))
    groups = [
        project["build-system"]["requires"],
        project["project"]["dependencies"],
        *project["project"]["optional-dependencies"].values(),
        *project["dependency-groups"].values(),
    ]
    for wanted in (Requirement(line) for group in groups for line in group):
        assert wanted.name in pins, "run ./ops/pin"
        assert pins[wanted.name] in wanted.specifier, "run ./ops/pin"
    assert "://" not in text


def test_quick_names_a_part_of_the_tests_that_all_exists(checkout, bare_path):
    with (checkout / "ops/env.sh").open("a") as env:
        env.write("use_venv() { :; }\n")
    for name in ("python", "redis-server"):
        program(bare_path / name, '#!/bin/sh\nprintf "%s|" "$@"\n')
    command = [checkout / "ops/test", "--quick", "-x"]
    result = subprocess.run(command, env={"PATH": str(bare_path)}, capture_output=True, text=True)
    words = result.stdout.removesuffix("|").split("|")
    *chosen, last = words[words.index("tests/protocol") :]
    assert last == "-x" and "--quick" not in words and "tests/faults" not in chosen
    assert [path for path in chosen if not (Path(__file__).parents[2] / path).exists()] == []
