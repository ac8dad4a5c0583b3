"""The options that pick runs, for `ls` and for decisions on many."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, cast

import click

from sagas.admin.tools import parse_moment
from sagas.api import listing
from sagas.api.backend import Backend
from sagas.core.enums import ReasonCode, Status
from sagas.core.filters import Filter


class RunFilters(NamedTuple):
    given: listing.Filters
    stalled: bool

    @property
    def narrows(self) -> bool:
        """A cursor is no filter."""
        return self.stalled or bool(self.given.keys() - {"before"})

    def filter(self, backend: Backend) -> Filter:
        return listing.make_filter(backend, self.given, stalled=self.stalled)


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
