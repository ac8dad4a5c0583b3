"""The options that commands share, and the filters that pick runs."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import click

from sagas import (
    ReasonCode,
    Status,
)
from sagas.admin.formatting import log_line
from sagas.admin.parsing import parse_moment
from sagas.admin.runs import RunFilters
from sagas.api import listing
from sagas.cli import screen

LOOPBACK = "127.0.0.1"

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
        screen.note(log_line(record, with_error=True))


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


def _text(text: str) -> str:
    if not text:
        raise ValueError("expected a name, got nothing.")
    return text


_FILTER_OPTIONS = (
    click.option(
        "--status",
        type=click.Choice([status.value for status in Status]),
        metavar="STATUS",
        help=f"One of: {', '.join(Status)}.",
    ),
    click.option("--saga", type=_text, metavar="NAME", help="Only runs of this saga."),
    click.option(
        "--step",
        type=_text,
        metavar="NAME",
        help="Only runs that have begun this step. With --status needs_human or --reason-code, "
        "only those that it stopped.",
    ),
    click.option(
        "--reason-code",
        type=click.Choice([code.value for code in ReasonCode]),
        metavar="CODE",
        help="Only runs with this reason, such as unknown_outcome or step_failed.",
    ),
    click.option("--key-prefix", type=_text, metavar="TEXT", help="Only runs whose key begins so."),
    click.option(
        "--since",
        type=parse_moment,
        metavar="TIME",
        help="Only runs started then or later: an ISO time, UTC by default, or an age such as 2h.",
    ),
    click.option("--until", type=parse_moment, metavar="TIME", help="Only runs started earlier."),
    click.option("--stalled", is_flag=True, help="Only runs with a call that no worker takes."),
    click.option("--before", metavar="RUN_ID", help="Go on after this run, with older ones."),
)


def run_filters(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the filters, and hands them on as one argument, `picked`."""

    @wraps(function)
    def call(*args: Any, stalled: bool, **options: Any) -> None:
        values = {name: options.pop(name) for name in listing.Filters.__optional_keys__}
        given = {name: value for name, value in values.items() if value is not None}
        function(*args, picked=RunFilters(cast(listing.Filters, given), stalled), **options)

    for option in reversed(_FILTER_OPTIONS):
        option(call)
    return call
