"""The options that commands share."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import click

from sagas.cli import screen
from sagas.engine.telemetry import brief

F = TypeVar("F", bound=Callable[..., Any])

run_argument = click.argument("name", metavar="RUN")
optional_run = click.argument("name", metavar="[RUN]", required=False)
by = click.option("--by", metavar="NAME", help="Who decides; by default, the login name.")
reason = click.option("--reason", metavar="TEXT", help="Why, for the journal.")
dry_run = click.option("--dry-run", is_flag=True, help="Make every check, and record nothing.")
_if_version = click.option(
    "--if-version",
    type=click.IntRange(min=1),
    metavar="N",
    help="Refuse unless the run is still at this version.",
)


class Notes(logging.Handler):
    """The library's warnings, escaped like all other output."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = f" {record.exc_info[1]!r}" if record.exc_info else ""
        screen.note(brief(record) + cause)


def command(function: Callable[..., None]) -> click.Command:
    """A command that is given the `Target` first, and takes `--json`."""

    @wraps(function)
    def call(**options: Any) -> None:
        log, notes = logging.getLogger("sagas"), Notes(logging.WARNING)
        log.addHandler(notes)
        try:
            function(click.get_current_context().obj, **options)
        finally:
            log.removeHandler(notes)

    made = click.command()(call)
    made.params.append(
        click.Option(["--json", "as_json"], is_flag=True, help="Print JSON, for errors too.")
    )
    return made


def decision(function: F) -> F:
    """What every command that changes a run takes."""
    return by(reason(_if_version(dry_run(function))))
