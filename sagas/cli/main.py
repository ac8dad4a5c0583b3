"""The `sagas` command: its options, its subcommands, and how an error becomes an exit status."""

import sys
from collections import UserDict
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import entry_points
from itertools import takewhile
from typing import Any, NoReturn

import click
import msgspec

from sagas import (
    InvalidInput,
    SagaError,
)
from sagas.admin.namespace import DURABILITY_MODES
from sagas.cli import screen
from sagas.cli.target import Target

_PLUGINS = "sagas.commands"
_MODULES = {
    "look": "ls show why history export",
    "incidents": "incidents",
    "schedules": "schedules",
    "decide": "approve deny cancel pause resume abandon signal "
    "probe resolve retry skip undo redact",
    "answers": "complete reject",
    "app_code": "start plan catalogue check-deploy",
    "health": "doctor stats verify",
    "maintenance": "migrate outbox restored apps move-runs",
    "server": "server keeper",
    "console": "console console-user",
    "guard": "guard",
    "worker": "worker",
    "prove": "prove",
}
_OWN = {name: module for module, names in _MODULES.items() for name in names.split()}


class _Commands(UserDict[str, Any]):
    """Holds the name of each command's module, which is imported only when it is asked for."""

    def __getitem__(self, name: str) -> Any:
        return getattr(import_module(f"sagas.cli.{self.data[name]}"), name.replace("-", "_"))


class _Root(click.Group):
    """Adds other packages' commands, and imports one only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *entry_points(group=_PLUGINS).names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        for entry in entry_points(group=_PLUGINS, name=cmd_name):
            try:
                command = entry.load()
            except Exception as error:
                return _unavailable(cmd_name, f"{entry.value} can't be loaded: {error!r}")
            if isinstance(command, click.Command):
                return command
            return _unavailable(cmd_name, f"{entry.value} is not a click command")
        return None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # Only a terminal has echoed a ^C that needs its line ended.
            if sys.stderr.isatty():
                click.echo(err=True)
            raise click.Abort from None

    def main(
        self,
        args: Sequence[str] | None = None,
        prog_name: str | None = None,
        complete_var: str | None = None,
        standalone_mode: bool = True,
        *rest: Any,
        **extra: Any,
    ) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        if not standalone_mode:
            return super().main(words, prog_name, complete_var, False, *rest, **extra)
        # Read from the raw words, since a wrong call fails before its options are parsed.
        as_json = "--json" in takewhile("--".__ne__, words)
        emit = screen.emit_note if _command_in(words) == "guard" else screen.emit
        try:
            status = super().main(words, prog_name, complete_var, False, *rest, **extra)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            status = error.exit_code
        except (click.ClickException, click.Abort, SagaError, OSError) as error:
            status = _print_error(error, emit if as_json else None)
        except msgspec.DecodeError as error:
            damage = SagaError(f"a stored run can't be read: {error}. `sagas verify` names it.")
            status = _print_error(damage, emit if as_json else None)
        sys.exit(status if isinstance(status, int) else 0)


def _command_in(words: Sequence[str]) -> str | None:
    rest = iter(words)
    for word in rest:
        if word in ("-A", "--app", "--store", "--archive", "--namespace", "--durability"):
            next(rest, None)
        elif not word.startswith("-"):
            return word
    return None


def _unavailable(name: str, why: str) -> click.Command:
    """Stands in for another package's command that can't be loaded, so that the rest still work."""

    def fail() -> NoReturn:
        raise click.ClickException(f"{why}.")

    anything = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, anything, fail, help=f"Not available: {why}.")


def _print_error(error: Exception, emit: Callable[[object], None] | None) -> int:
    """Print the error, as JSON if `emit` is given, and return the exit status."""
    name, message = type(error).__name__, str(error)
    status = 2 if isinstance(error, InvalidInput) else 1
    if isinstance(error, click.ClickException):
        name = "UsageError" if isinstance(error, click.UsageError) else "Error"
        message, status = error.format_message(), error.exit_code
    elif isinstance(error, click.Abort):
        name, message = "Interrupted", "stopped before it finished."
    if emit:
        emit({"error": {"class": name, "message": message}})
        return status
    # Only text of our own, such as a server's log or a list of fixes, may take several lines.
    is_ours = name in ("Error", "NotDurable", "NamespaceConflict")
    for line in f"{name}: {message}".split("\n", -1 if is_ours else 0):
        screen.note(line)
    if isinstance(error, click.UsageError) and error.ctx:
        screen.note(f"See `{error.ctx.command_path} --help`.")
    return status


@click.group("sagas", cls=_Root, commands=_Commands(_OWN))
@click.option(
    "-A",
    "--app",
    metavar="MODULE[:NAME]",
    help="Your app: a Sagas object, or a Celery app or module that has one. Or set SAGAS_APP.",
)
@click.option(
    "--store",
    metavar="URL",
    help="The Redis that holds the runs, in place of -A. Or set SAGAS_STORE.",
)
@click.option(
    "--archive",
    metavar="URL",
    help="With --store, the SQL database of archived runs. Or set SAGAS_ARCHIVE.",
)
@click.option(
    "--namespace",
    metavar="NAME",
    help="The runs' namespace: by default the app's, or \"sagas\". Or set SAGAS_NAMESPACE.",
)
@click.option(
    "--durability",
    type=click.Choice(DURABILITY_MODES),
    help="With --store: check that Redis keeps every write (verify, the default), assume that "
    "it does (trust), or accept that it may not (lossy). Or set SAGAS_DURABILITY.",
)
@click.pass_context
def main(
    ctx: click.Context,
    app: str | None,
    store: str | None,
    archive: str | None,
    namespace: str | None,
    durability: str | None,
) -> None:
    """Start, inspect and repair sagas.

    Say where the runs are with -A or --store, before the command. A RUN is a run's id or its
    start key.

    `sagas incidents` lists whatever can't move without a person, and `sagas why RUN` says what to
    do about one run. If nothing moves at all, run `sagas doctor`.

    The exit status is 0 if the command succeeded, 1 if it was refused or found a problem, and 2
    if its arguments were wrong.
    """
    if app is not None and store is not None:
        raise click.UsageError("give -A or --store, not both: an app names its own store.")
    if app is not None and archive is not None:
        raise click.UsageError("give -A or --archive, not both: an app names its own archive.")
    if app is not None and durability is not None:
        raise click.UsageError("give -A or --durability, not both: an app names its own.")
    ctx.obj = Target(app, store, namespace, archive, durability)
