"""`probe`, `resolve`, `retry`, `skip` and `abandon`."""

from typing import Any, Literal, Unpack

import click

from sagas.api.decisions import Signed
from sagas.cli import files, options, sweep
from sagas.cli.decide import open_run, print_decision
from sagas.cli.filters import RunFilters
from sagas.cli.target import Target


def _repair(
    target: Target,
    verb: Literal["retry", "probe"],
    name: str | None,
    step_id: str | None,
    picked: RunFilters,
    limit: int | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    **signed: Unpack[Signed],
) -> None:
    if name is None:
        sweep.decide_many(
            target, verb, picked, signed, limit=limit, yes=yes, dry_run=dry_run, as_json=as_json
        )
        return
    sweep.require_single(picked, limit)
    if step_id is None:
        raise click.UsageError("Missing argument 'STEP'.")
    run = open_run(target, name, dry_run)
    report = (run.retry if verb == "retry" else run.probe)(step_id, **signed)
    print_decision(report, f"{verb} {step_id}", dry_run, as_json)


@options.command
@options.optional_run
@click.argument("step_id", metavar="[STEP]", required=False)
@sweep.many_runs
@options.decision
def probe(target: Target, **given: Any) -> None:
    """Ask a step's probe about a call in doubt.

    With filters in place of RUN and STEP, do so in every run that matches and needs a person.
    """
    _repair(target, "probe", **given)


@options.command
@options.run_argument
@click.argument("step")
@click.option("--landed", is_flag=True, help="The provider has the effect.")
@click.option("--not-landed", is_flag=True, help="The provider has no trace of it.")
@click.option("--output", metavar="FILE", help="What it returned, as JSON; - is standard input.")
@options.decision
def resolve(
    target: Target,
    name: str,
    step: str,
    landed: bool,
    not_landed: bool,
    output: str | None,
    dry_run: bool,
    as_json: bool,
    **signed: Unpack[Signed],
) -> None:
    """Say what a call in doubt did, having looked it up."""
    # Two flags and not one switch, or the last of a contradictory pair would silently win.
    if landed == not_landed:
        raise click.UsageError("give exactly one of --landed and --not-landed.")
    if not_landed and output is not None:
        raise click.UsageError("a call that did not land has no --output.")
    run = open_run(target, name, dry_run)
    if output is None:
        report = run.resolve(step, landed=landed, **signed)
    else:
        report = run.resolve(step, landed=True, output=files.read_json(output), **signed)
    print_decision(report, f"{step} {'landed' if landed else 'did not land'}", dry_run, as_json)


@options.command
@options.optional_run
@click.argument("step_id", metavar="[STEP]", required=False)
@sweep.many_runs
@options.decision
def retry(target: Target, **given: Any) -> None:
    """Grant a call fresh attempts, if that is safe.

    With filters in place of RUN and STEP, do so in every run that matches and needs a person.
    """
    _repair(target, "retry", **given)


@options.command
@options.run_argument
@click.argument("step")
@options.decision
def skip(
    target: Target, name: str, step: str, dry_run: bool, as_json: bool, **signed: Unpack[Signed]
) -> None:
    """Go on without a call that failed."""
    print_decision(
        open_run(target, name, dry_run).skip(step, **signed), f"skip {step}", dry_run, as_json
    )


@options.command
@options.run_argument
@options.decision
def abandon(
    target: Target, name: str, dry_run: bool, as_json: bool, **signed: Unpack[Signed]
) -> None:
    """End a run as it is. Nothing is undone."""
    print_decision(open_run(target, name, dry_run).abandon(**signed), "abandon", dry_run, as_json)
