"""`start`: a run from a JSON file."""

import math

import click

from sagas.admin import tools
from sagas.api.decisions import login_name
from sagas.cli import files, options, screen, views
from sagas.cli.target import Target
from sagas.core.context import to_milliseconds
from sagas.core.enums import Status
from sagas.core.errors import InvalidPlan


def _seconds(ctx: click.Context, option: click.Parameter, value: float | None) -> float | None:
    """Checked now, since by the time of the wait the run has started."""
    if value is not None and value != math.inf:
        try:
            to_milliseconds(value, "it", allow_zero=True)
        except InvalidPlan:
            raise click.BadParameter(f"{value:g} is not a number of seconds to wait.") from None
    return value


@options.command
@click.argument("saga")
@click.option("--input", "path", metavar="FILE", required=True, help="JSON; - is standard input.")
@click.option("--plan", metavar="FILE", help="An agent's proposal, if SAGA is a planner.")
@click.option("--key", metavar="KEY", help="The same key and input give the same run.")
@click.option(
    "--wait",
    type=float,
    is_flag=False,
    flag_value=math.inf,
    callback=_seconds,
    metavar="[SECONDS]",
    help="Wait until it ends or needs a person. Exit 0 only if it completed.",
)
@options.by
@options.reason
@options.dry_run
def start(
    target: Target,
    saga: str,
    path: str,
    plan: str | None,
    key: str | None,
    wait: float | None,
    by: str | None,
    reason: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Start a run of a saga or a planner. Needs the app."""
    if dry_run and wait is not None:
        raise click.UsageError("a dry run starts nothing, so there is nothing to --wait for.")
    if plan == path == "-":
        raise click.UsageError("only one of the two files can be standard input.")
    shop, value, by = target.shop, files.read_json(path), login_name() if by is None else by
    proposal = None if plan is None else files.read_bytes(plan)
    launch = tools.prepare_start(shop, saga, proposal, value, key=key, by=by, reason=reason)
    if dry_run:
        earlier = launch.earlier()
        if as_json:
            screen.emit({"run_id": earlier, "key": key, "saga": saga, "dry_run": True})
        else:
            would = f"give run {earlier} again" if earlier else f"start a run of {saga}"
            screen.say(f"Dry run: the input is valid, and would {would}.")
        return
    run = launch.start()
    if not as_json:
        screen.say(run.id)
    if wait is None:
        if as_json:
            screen.emit({**run.report().as_dict(), "dry_run": False})
        return
    report = run.wait(None if wait == math.inf else wait)
    if as_json:
        screen.emit({**report.as_dict(), "dry_run": False})
    elif report.status is Status.COMPLETED:
        screen.fields(views.outcome(report))
    else:
        views.explanation(target, run)
    if report.status is not Status.COMPLETED:
        raise click.exceptions.Exit(1)
