"""`ls`, `show`, `why`, `history` and `export`."""

from datetime import UTC, datetime
from itertools import islice

import click

from sagas.cli import options, screen, views
from sagas.cli.target import Target
from sagas.core.names import call_name
from sagas.core.report import Event, Summary
from sagas.core.words import Status


@options.command
@click.option(
    "--status",
    type=click.Choice([status.value for status in Status]),
    metavar="STATUS",
    help=f"One of: {', '.join(Status)}.",
)
@click.option("--saga", metavar="NAME", help="Only runs of this saga.")
@click.option("--stalled", is_flag=True, help="Only runs with a call that no worker takes.")
@click.option(
    "--limit",
    type=click.IntRange(0, 10**9),
    metavar="N",
    default=50,
    help="At most this many; 50 by default, and 0 for all.",
)
def ls(
    target: Target, status: str | None, saga: str | None, stalled: bool, limit: int, as_json: bool
) -> None:
    """List runs, newest first."""
    if saga == "":
        raise click.BadParameter("expected a name, got nothing.", param_hint="--saga")
    statuses = [status]
    if stalled and not status:
        # Ended runs are the bulk of a store, and have nothing queued.
        statuses = [live for live in Status if not live.ended]
    found: list[Summary] = []
    for wanted in statuses:
        summaries = (run.summary() for run in target.directory.runs(status=wanted, saga=saga))
        matching = (summary for summary in summaries if summary.stalled or not stalled)
        found += islice(matching, limit + 1 if limit else None)
    # A run that moved on meanwhile may have been seen under two statuses.
    by_id = {summary.run_id: summary for summary in found}
    shown = [by_id[run_id] for run_id in sorted(by_id, reverse=True)][: limit or None]
    more = len(by_id) > len(shown)
    if as_json:
        screen.emit({"runs": [summary.as_dict() for summary in shown], "more": more})
        return
    if shown:
        screen.table(
            ("RUN", "SAGA", "STATUS", "AGE", "KEY"),
            ((s.run_id, s.saga, views.status(s), _age(s.started_at), s.key or "") for s in shown),
        )
    else:
        match = " match" if status or saga or stalled else ""
        screen.note(f"No runs{match} in namespace {target.namespace}.")
    if more:
        screen.note("There are more; --limit 0 lists all.")


def _age(since: datetime) -> str:
    seconds = max(int((datetime.now(UTC) - since).total_seconds()), 0)
    units = (("d", 86_400), ("h", 3_600), ("m", 60))
    return next((f"{seconds // size}{u}" for u, size in units if seconds >= size), f"{seconds}s")


@options.command
@options.run_argument
def show(target: Target, name: str, as_json: bool) -> None:
    """Show a run's steps, effects and pending approvals."""
    report = target.run(name).report()
    if as_json:
        screen.emit(report.as_dict())
    else:
        views.report(report)


@options.command
@options.run_argument
def why(target: Target, name: str, as_json: bool) -> None:
    """Say why a run is where it is, and what moves it on."""
    run = target.run(name)
    if as_json:
        screen.emit({**run.summary().as_dict(), "lines": run.why()})
    else:
        views.explanation(target, run)


@options.command
@options.run_argument
def history(target: Target, name: str, as_json: bool) -> None:
    """Show a run's journal, oldest event first."""
    run = target.run(name)
    events = run.journal()
    if as_json:
        screen.emit({"run_id": run.id, "events": [event.as_dict() for event in events]})
        return
    one_day = len({event.at.date() for event in events}) == 1
    clock = "%H:%M:%S" if one_day and screen.on_terminal() else "%Y-%m-%d %H:%M:%S"
    screen.table(
        ("#", "UTC", "EVENT", "CALL", "DETAILS"),
        ((str(e.version), f"{e.at:{clock}}", e.type, _call(e), _details(e)) for e in events),
        wrap=True,
    )


def _call(event: Event) -> str:
    if event.step_id and event.operation:
        return call_name(event.step_id, event.operation)
    return event.step_id or ""


def _details(event: Event) -> str:
    return " ".join(f"{name}={screen.value(value)}" for name, value in event.data.items())


@options.command
@options.run_argument
def export(target: Target, name: str, as_json: bool) -> None:
    """Print a run's plan, input, report and journal as JSON."""
    screen.emit(target.run(name).export())
