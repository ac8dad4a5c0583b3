"""`check-deploy`: the code at hand against the runs that are stored."""

from typing import Any

import click

from sagas.admin import deploys
from sagas.cli import options, screen, views
from sagas.cli.target import Target

_RUNS_SHOWN = 5


@options.command
@click.option(
    "--queue",
    "queues",
    metavar="NAME",
    multiple=True,
    help="A queue of this service's. Steps on other queues need not be here. Repeatable.",
)
def check_deploy(target: Target, queues: tuple[str, ...], as_json: bool) -> None:
    """Check that this code has all that unfinished runs need. Needs the app.

    It changes nothing, and exits 1 if a run, or an undo of one, would get stuck.
    """
    _require_known(target, queues)
    verdict = deploys.check(target.shop, queues)
    if as_json:
        counts = ("unfinished", "outbox", "ended", "ended_unchecked")
        screen.emit(
            {
                "namespace": target.namespace,
                "ok": not verdict.problems,
                "checked": {name: getattr(verdict, name) for name in counts},
                "problems": _listed(verdict.problems),
                "warnings": _listed(verdict.warnings),
            }
        )
    else:
        _print_findings(verdict.problems, ("problem", "bold red"))
        _print_findings(verdict.warnings, ("warning", "yellow"))
        screen.say(_summary(verdict))
    if verdict.problems:
        raise click.exceptions.Exit(1)


def _require_known(target: Target, queues: tuple[str, ...]) -> None:
    """A misspelt queue would match no call, and so pass any code."""
    shop = target.shop
    local = (each for name, each in shop._definitions.items() if name not in shop._remote)
    named = {action.settings.policy.queue for each in local for action in each.actions.values()}
    for queue in queues:
        if queue not in named:
            known = ", ".join(sorted(filter(None, named))) or "none"
            raise click.UsageError(f"no step that runs here names {queue!r}. They name: {known}.")


def _listed(findings: deploys.Findings) -> list[dict[str, Any]]:
    return [
        {**gap._asdict(), "runs": [subject._asdict() for subject in findings[gap]]}
        for gap in sorted(findings, key=lambda gap: (gap.step or "", gap.code, gap.text))
    ]


def _print_findings(findings: deploys.Findings, heading: screen.Cell) -> None:
    for found in _listed(findings):
        runs, step = found["runs"], f"{found['step']}: " if found["step"] else ""
        screen.say(heading, "  ", (step, "bold"), found["text"])
        for run in runs[:_RUNS_SHOWN]:
            screen.say("    ", "  ".join(filter(None, run.values())))
        if len(runs) > _RUNS_SHOWN:
            screen.say(f"    and {len(runs) - _RUNS_SHOWN:,} more, which --json lists")


def _summary(verdict: deploys.DeployReport) -> str:
    checked = views.count(verdict.unfinished, "unfinished run")
    if verdict.outbox:
        checked += f", {views.count(verdict.outbox, 'start')} in the outbox"
    newest = "the newest " if verdict.ended_unchecked else ""
    problems = views.count(len(verdict.problems), "problem") if verdict.problems else "no problems"
    return (
        f"Checked {checked} and {newest}{views.count(verdict.ended, 'ended run')}: "
        f"{problems}, {views.count(len(verdict.warnings), 'warning')}."
    )
