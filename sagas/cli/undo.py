"""`undo`: taking effects back, behind a preview."""

import sys
from typing import Unpack

import click

from sagas.api.decisions import Signed
from sagas.cli import decide, options, screen, views
from sagas.cli.target import Target
from sagas.core.errors import Conflict, Refused
from sagas.guard.roster import who_undoes
from sagas.reports.models import UndoPreview


def _print_preview(preview: UndoPreview) -> None:
    views.impact("To be taken back, in this order:", preview.steps)
    if preview.standing:
        screen.say(f"Still standing afterwards: {', '.join(preview.standing)}")
    if preview.unconfirmed:
        screen.say(f"Unconfirmed, and may stand afterwards: {', '.join(preview.unconfirmed)}")


@options.command
@options.run_argument
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="The newest N that stand.")
@click.option("--to", metavar="STEP", help="All that stand, back to and including this step.")
@click.option("--all", "everything", is_flag=True, help="All that stand.")
@click.option("--key", metavar="KEY", help="An undo repeated with its key does nothing more.")
@click.option("--force", is_flag=True, help="Pass steps that have no undo or remedy.")
@click.option("--yes", is_flag=True, help="On a terminal, don't ask first.")
@options.decision
def undo(
    target: Target,
    name: str,
    last: int | None,
    to: str | None,
    everything: bool,
    key: str | None,
    force: bool,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    **signed: Unpack[Signed],
) -> None:
    """Take back effects of a session, or of a run that has ended or parked."""
    if (last is not None) + (to is not None) + everything != 1:
        raise click.UsageError("give one of --last, --to and --all.")
    run = decide.open_run(target, name, dry_run)
    preview = run.preview_undo(last=last, to=to, force=force)
    asks = screen.on_terminal() and sys.stdin is not None and sys.stdin.isatty()
    if asks and not (yes or dry_run or as_json or preview.refusal):
        if signed.get("if_version") not in (None, preview.version):
            raise Conflict(f"the run is at version {preview.version}, not {signed['if_version']}.")
        _print_preview(preview)
        if not click.confirm("Take these back?"):
            raise Refused("nothing was recorded.")
        signed["if_version"] = preview.version
    report = run.undo(last=last, to=to, key=key, force=force, **signed)
    carrier = who_undoes(target.directory._backend(), run.id)
    if as_json:
        guard = {"guard": carrier._asdict()} if carrier else {}
        screen.emit({**report.as_dict(), "dry_run": dry_run, "preview": preview.as_dict(), **guard})
    elif report.version == preview.version:
        screen.say("That key has been used for this undo already, so nothing more is done.")
    else:
        if dry_run:
            _print_preview(preview)
        decide.print_decision(
            report, f"undo {views.count(len(preview.steps), 'effect')}", dry_run, False
        )
        if carrier and not report.status.settled:
            screen.say(carrier.sentence)
