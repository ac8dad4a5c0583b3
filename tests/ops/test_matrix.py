"""ops/matrix, with stand-ins for the servers and for Python."""

import shutil
import subprocess

import pytest

PYTHON = """#!/bin/sh
case $1 in
  -V) echo "Python $CELL" ;;
  -m) echo "$PINS full=$SAGAS_TEST_FULL $(valkey-server --version) $(printf '%s|' "$@")"
      [ "$CELL" != "${FAILING:-}" ] || { echo "=== 1 failed in 1s ==="; exit 1; }
      echo "=== 7 passed in 1s ===" ;;
esac
"""


@pytest.fixture
def matrix(checkout, bare_path):
    with (checkout / "ops/env.sh").open("a") as env:
        env.write('use_venv() { export CELL="${PYTHON#python}" PINS; }\nDEBIAN_RABBITMQ=nowhere\n')
    for name in ("ln", "sed", "tee"):
        (bare_path / name).symlink_to(shutil.which(name))
    programs = dict.fromkeys(("python", "python3.11", "python3.13", "rabbitmq-server"), PYTHON)
    programs["redis-server"] = "#!/bin/sh\necho Redis server v=7.0.15 sha=0"
    programs["valkey-server"] = "#!/bin/sh\necho Valkey server v=9.1.0 sha=0"
    for name, text in programs.items():
        (bare_path / name).write_text(text)
        (bare_path / name).chmod(0o755)

    def run(*words, **env):
        command, env = [checkout / "ops/matrix", *words], {"PATH": str(bare_path), **env}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return run


def rows(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()[1:]]


def test_each_cell_runs_the_full_sizes_on_its_own_server(matrix):
    result = matrix("-k", "two words")
    assert result.returncode == 0
    assert rows(result) == [
        "Python 3.11 Redis 7.0.15 lowest passed 7 passed in 1s",
        "Python 3.13 Valkey 9.1.0 newest passed 7 passed in 1s",
    ]
    for server, pins in (("Redis", "requirements-lowest"), ("Valkey", "requirements")):
        assert f"ops/{pins}.txt full=1 {server} server" in result.stderr
    assert result.stderr.count("loadfile|tests/matrix|tests/faults|tests/store|-k|two words|") == 2


def test_a_cell_that_fails_fails_the_command_but_not_the_next_cell(matrix):
    result = matrix(FAILING="3.11")
    assert result.returncode == 1
    assert rows(result) == [
        "Python 3.11 Redis 7.0.15 lowest FAILED 1 failed in 1s",
        "Python 3.13 Valkey 9.1.0 newest passed 7 passed in 1s",
    ]


@pytest.mark.parametrize("missing", ["python3.13", "valkey-server", "rabbitmq-server"])
def test_what_is_missing_is_named_and_never_passed_over(matrix, bare_path, missing):
    (bare_path / missing).unlink()
    result = matrix()
    assert result.returncode == 1
    assert missing in result.stderr.partition("error: ")[2].splitlines()[0]
