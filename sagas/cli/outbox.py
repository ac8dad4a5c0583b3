"""`outbox`: the committed starts that have no run."""

from typing import TYPE_CHECKING

import click

from sagas.api.backend import require_label
from sagas.cli import options, screen
from sagas.cli.target import Target

if TYPE_CHECKING:
    from sagas.api.outbox import Outbox
    from sagas.sql.outbox.table import OutboxEntry


@options.command
@click.option("--dismiss", metavar="KEY", help="Remove a start that could not be made.")
@click.option(
    "--limit", type=click.IntRange(1, 1_000_000), default=50, metavar="N", help="By default, 50."
)
def outbox(target: Target, dismiss: str | None, limit: int, as_json: bool) -> None:
    """List the starts that are committed and have no run, conflicts first."""
    found = target.shop._backend().outbox
    if found is None:
        raise click.UsageError("the app has no outbox: its Sagas was not given outbox=.")
    if dismiss is None:
        _list(found, limit, as_json, target.invocation)
        return
    found.dismiss(require_label(dismiss, "--dismiss"))
    if as_json:
        screen.emit({"dismissed": dismiss})
    else:
        screen.say(f"Dismissed {dismiss}.")


def _list(found: "Outbox", limit: int, as_json: bool, invocation: str) -> None:
    backlog, entries = found.backlog(), found.entries(limit)
    if as_json:
        starts = [
            entry._asdict() | {"created_at": entry.created_at.isoformat(), "state": _state(entry)}
            for entry in entries
        ]
        screen.emit({**backlog._asdict(), "starts": starts})
        return
    if entries:
        rows = (
            (e.key, e.saga, _state(e), f"{e.created_at:%Y-%m-%d %H:%M:%S}Z", _detail(e))
            for e in entries
        )
        screen.table(("KEY", "SAGA", "STATE", "WRITTEN", "WHY"), rows, wrap=True)
    screen.say(f"{backlog.waiting} waiting, {backlog.conflicts} in conflict.")
    if any(map(_detail, entries)):
        screen.say(f"Once one is dealt with: {invocation} outbox --dismiss KEY")


def _state(entry: "OutboxEntry") -> str:
    return "conflict" if entry.rival_run_id else "failing" if entry.problem else "waiting"


def _detail(entry: "OutboxEntry") -> str:
    if entry.rival_run_id:
        return f"run {entry.rival_run_id} has the key, with another saga or input"
    return entry.problem or ""
