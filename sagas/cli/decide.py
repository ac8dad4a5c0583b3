"""`approve`, `deny`, `cancel`, `pause`, `resume` and `signal`, and how any decision is told."""

from typing import Any, Unpack

import click

from sagas.admin import tools
from sagas.api.decisions import Signed
from sagas.api.run import Run
from sagas.cli import files, options, screen, sweep, views
from sagas.cli.filters import RunFilters
from sagas.cli.target import Target
from sagas.core.errors import Conflict, Refused
from sagas.reports.models import Report


def open_run(target: Target, name: str, dry_run: bool) -> Run[Any]:
    run = target.run(name)
    return tools.rehearsal(run) if dry_run else run


def print_decision(report: Report[Any], what: str, dry_run: bool, as_json: bool) -> None:
    if as_json:
        screen.emit({**report.as_dict(), "dry_run": dry_run})
        return
    screen.say(f"Dry run, not recorded: {what}." if dry_run else f"Recorded: {what}.")
    version = [] if dry_run else [("version", str(report.version))]
    screen.say(f"Run {views.title(report)} {'would then be' if dry_run else 'is now'}:")
    screen.fields([*views.outcome(report), *version], "  ")


def _ask(target: Target, run: Run[Any], verb: str, as_json: bool, signed: Signed) -> str:
    """The request that a person saw and confirmed. Pins `signed` to the version shown."""
    report = run.report()
    if not report.approvals:
        raise Refused(f"no approval is pending: the run is {report.status}.")
    if as_json or not screen.can_ask() or len(report.approvals) > 1:
        pending = ", ".join(f"{asked.id} for {asked.step_id}" for asked in report.approvals)
        raise click.UsageError(
            f"name the REQUEST, since {verb} asks only about a single one, on a terminal. "
            f"Pending: {pending}. `{target.invocation} show {run.id}` has the arguments."
        )
    if signed.get("if_version") not in (None, report.version):
        raise Conflict(f"the run is at version {report.version}, not {signed['if_version']}.")
    (request,) = report.approvals
    screen.say(f"Run {views.title(report)} of {report.saga}, version {report.version}")
    views.request(request)
    if report.unconfirmed:
        screen.say(f"Unconfirmed, and may stand: {', '.join(report.unconfirmed)}")
    if not click.confirm(screen.escape(f"{verb.capitalize()} {request.step_id}?")):
        raise Refused("nothing was recorded. The request is still pending.")
    signed["if_version"] = report.version
    return request.id


@options.command
@options.run_argument
@click.argument("request", required=False)
@options.decision
def approve(
    target: Target,
    name: str,
    request: str | None,
    dry_run: bool,
    as_json: bool,
    **signed: Unpack[Signed],
) -> None:
    """Let a step that needs approval run.

    With no REQUEST, show the pending one and ask, on a terminal only.
    """
    run = open_run(target, name, dry_run)
    request = _ask(target, run, "approve", as_json, signed) if request is None else request
    print_decision(run.approve(request, **signed), f"approve {request}", dry_run, as_json)


@options.command
@options.run_argument
@click.argument("request", required=False)
@options.decision
def deny(
    target: Target,
    name: str,
    request: str | None,
    dry_run: bool,
    as_json: bool,
    **signed: Unpack[Signed],
) -> None:
    """Refuse a step its approval.

    With no REQUEST, show the pending one and ask, on a terminal only.
    """
    run = open_run(target, name, dry_run)
    request = _ask(target, run, "deny", as_json, signed) if request is None else request
    print_decision(run.deny(request, **signed), f"deny {request}", dry_run, as_json)


@options.command
@options.optional_run
@sweep.many_runs
@options.decision
def cancel(
    target: Target,
    name: str | None,
    picked: RunFilters,
    limit: int | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    **signed: Unpack[Signed],
) -> None:
    """Unwind a run, unless its wall may have landed.

    With filters in place of RUN, do so for every run that matches and has not ended.
    """
    if name is None:
        sweep.decide_many(
            target, "cancel", picked, signed, limit=limit, yes=yes, dry_run=dry_run, as_json=as_json
        )
        return
    sweep.require_single(picked, limit)
    print_decision(open_run(target, name, dry_run).cancel(**signed), "cancel", dry_run, as_json)


@options.command
@options.run_argument
@options.decision
def pause(
    target: Target, name: str, dry_run: bool, as_json: bool, **signed: Unpack[Signed]
) -> None:
    """Let a run begin no new call."""
    print_decision(open_run(target, name, dry_run).pause(**signed), "pause", dry_run, as_json)


@options.command
@options.optional_run
@sweep.many_runs
@options.decision
def resume(
    target: Target,
    name: str | None,
    picked: RunFilters,
    limit: int | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    **signed: Unpack[Signed],
) -> None:
    """Let a paused or held run go on.

    With filters in place of RUN, do so for every paused run that matches. Held runs are
    released only with --reason-code writes_lost.
    """
    if name is None:
        sweep.decide_many(
            target, "resume", picked, signed, limit=limit, yes=yes, dry_run=dry_run, as_json=as_json
        )
        return
    sweep.require_single(picked, limit)
    print_decision(open_run(target, name, dry_run).resume(**signed), "resume", dry_run, as_json)


@options.command
@options.run_argument
@click.argument("signal_name", metavar="NAME")
@click.option(
    "--value", "path", metavar="FILE", help="JSON; - is standard input. By default, null."
)
@click.option("--key", metavar="KEY", help="A signal repeated with its key does nothing more.")
@options.decision
def signal(
    target: Target,
    name: str,
    signal_name: str,
    path: str | None,
    key: str | None,
    dry_run: bool,
    as_json: bool,
    **signed: Unpack[Signed],
) -> None:
    """Give a run a value that it waits for, or will."""
    value = None if path is None else files.read_json(path)
    report = tools.signal(open_run(target, name, dry_run), signal_name, value, key, signed)
    print_decision(report, f"signal {signal_name}", dry_run, as_json)
