import os
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import click
import pytest

from sagas.cli.main import main
from tests.cli.desk import PATIENCE, SAGAS, Desk, data, error, sagas
from tests.support.ports import free_port

HEAD = "from celery import Celery\nfrom sagas import *\napp = Celery(set_as_current=False)\n"
STEP = "@{0}.readonly('{0}.look')\ndef look(ctx: Ctx) -> None: ...\n"
MODULES = {
    "cli_two.py": HEAD
    + "".join(f"{n} = Sagas(app, namespace='{n}')\n{STEP.format(n)}" for n in ("eu", "us")),
    "cli_none.py": HEAD,
    "cli_raises.py": "raise KeyError('DATABASE_URL')",
    "cli_exits.py": "raise SystemExit(0)",
    "cli_wrong.py": HEAD + "Sagas(app, lease=0.1)",
    "cli_proj/__init__.py": "print('loading')",
    "cli_proj/celery.py": HEAD + "app.conf.include = ['cli_proj.steps']\nshop = Sagas(app)",
    "cli_proj/steps.py": "from cli_proj.celery import *\n" + STEP.format("shop"),
}


@click.command()
def greet() -> None:
    """Say hello."""
    click.echo("hello")


@pytest.fixture
def project(no_settings: None, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    (tmp_path / "cli_proj").mkdir()
    for name, source in MODULES.items():
        (tmp_path / name).write_text(source)
    monkeypatch.chdir(tmp_path)
    yield
    for name in [name for name in sys.modules if name.startswith("cli_")]:
        del sys.modules[name]


def steps(*flags: str) -> list[str]:
    return [step["name"] for step in data(*flags, "catalogue")["steps"]]


@pytest.mark.parametrize(
    "app", ["cli_proj", "cli_proj.celery", "cli_proj.celery:app", "cli_proj.celery:shop"]
)
def test_an_app_is_found_as_celery_finds_it(project: None, app: str) -> None:
    assert steps("-A", app) == ["shop.look"]


def test_a_namespace_chooses_among_several(project: None, monkeypatch: pytest.MonkeyPatch) -> None:
    assert "in namespaces eu, us" in error("-A", "cli_two", "catalogue", status=2)
    monkeypatch.setenv("SAGAS_NAMESPACE", "eu")
    assert steps("--app", "cli_two") == ["eu.look"]
    assert steps("-A", "cli_two", "--namespace", "us") == steps("-A", "cli_two:us") == ["us.look"]
    assert "It has: us" in error("-A", "cli_two:us", "--namespace", "eu", "catalogue", status=2)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-A cli_gone ls", "No module named 'cli_gone'"),
        ("-A cli_two.py ls", "named as a module"),
        ("-A cli_two:asia ls", "nothing named 'asia'"),
        ("-A cli_two:Ctx ls", "has no Sagas"),
        ("-A cli_none ls", "has no Sagas"),
        ("-A cli_raises ls", "KeyError: 'DATABASE_URL'"),
        ("-A cli_exits ls", "SystemExit"),
        ("-A cli_two --store redis:// ls", "not both"),
        ("ls", "set SAGAS_APP or SAGAS_STORE"),
        ("--store redis:// catalogue", "needs the app's code"),
        ("--store redis:// start order --input -", "needs the app's code"),
        ("--store amqp:// ls", "not a Redis URL"),
        ("ls --saga=", "--saga"),
        ("lss", "No such command"),
        ("show", "Missing argument"),
        ("ls --limit -1", "--limit"),
    ],
)
def test_a_wrong_call_exits_two_and_says_why(project: None, words: str, cause: str) -> None:
    assert cause in error(*words.split(), status=2)
    result = sagas(*words.split(), status=2)
    assert cause in result.stderr and not result.stdout


def test_a_wrong_declaration_is_found_wanting(project: None) -> None:
    assert error("-A", "cli_wrong", "catalogue", status=1).startswith("InvalidPlan: lease")


def test_a_flag_beats_the_environment(desk: Desk, monkeypatch: pytest.MonkeyPatch) -> None:
    key = desk.order()
    monkeypatch.setenv("SAGAS_STORE", "nonsense")
    assert data("show", key)["key"] == key
    monkeypatch.setenv("SAGAS_APP", "cli_gone")
    assert data("--store", desk.url, "show", key)["key"] == key
    assert data("-A", "bookshop", "show", key)["key"] == key
    monkeypatch.delenv("SAGAS_APP")
    monkeypatch.setenv("SAGAS_STORE", desk.url)
    monkeypatch.setenv("SAGAS_NAMESPACE", "empty")
    assert data("ls")["runs"] == []
    assert data("--namespace", "sagas", "show", key)["key"] == key


def test_a_wrong_store_option_or_namespace_is_a_wrong_call(desk: Desk) -> None:
    assert "'colour'" in error("--store", f"{desk.url}?colour=red", "ls", status=2)
    assert "namespace" in error("--store", desk.url, "--namespace", "a b", "ls", status=2)


def test_an_unreachable_store_is_named_without_its_password(no_settings: None) -> None:
    port = free_port()
    said = error("--store", f"redis://:hunter2@127.0.0.1:{port}", "ls", status=1)
    assert said.startswith("StoreUnavailable") and str(port) in said and "hunter2" not in said


def test_a_closed_pipe_changes_neither_the_decision_nor_the_status(desk: Desk) -> None:
    key = desk.order(200, key="Zoë")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        done = subprocess.run(
            [SAGAS, "cancel", key],
            stdout=closed,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONIOENCODING": "ascii"},
            timeout=PATIENCE,
        )
    assert (done.returncode, done.stderr) == (0, b"")
    assert desk.settled(key).status == "compensated"


def test_every_command_takes_json() -> None:
    assert "server" in main.commands
    for name, command in main.commands.items():
        for words in [[name, sub] for sub in getattr(command, "commands", ())] or [[name]]:
            assert "--json" in sagas(*words, "--help").stdout
    assert "Commands:" in sagas(status=2).stderr


def test_a_mistyped_command_is_guessed() -> None:
    assert "Did you mean 'show'?" in error("shwo", status=2)


def test_a_command_that_needs_no_app_loads_neither_celery_nor_other_commands() -> None:
    code = "import sys; from sagas.cli.main import main; main.commands['ls']; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "sagas.cli.look" in loaded
    assert not {"celery", "sagas.cli.health"} & loaded


def test_a_broken_plugin_harms_only_itself(monkeypatch: pytest.MonkeyPatch) -> None:
    values = {"greet": f"{__name__}:greet", "broken": "cli_gone:command", "ls": "cli_gone:ls"}
    plugins = EntryPoints(EntryPoint(*pair, "sagas.commands") for pair in values.items())
    monkeypatch.setattr("sagas.cli.main.entry_points", plugins.select)
    assert sagas("greet").stdout == "hello\n"
    listed = sagas("--help").stdout
    assert "Say hello." in listed and "List runs" in listed
    assert "No module named 'cli_gone'" in error("broken", status=1)
