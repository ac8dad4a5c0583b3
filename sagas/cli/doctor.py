"""`doctor`: what could break the promises, or is holding runs up."""

from collections import Counter

import click

from sagas.admin.doctor import examine
from sagas.cli import options, screen, views
from sagas.cli.target import Target

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red", "unchecked": "dim"}


@options.command
def doctor(target: Target, as_json: bool) -> None:
    """Check Redis, the workers and the runs, and give each fix.

    It changes nothing, and exits 1 if it finds a problem.
    """
    findings = examine(target.directory)
    tally = Counter(finding.verdict for finding in findings)
    if as_json:
        listed = [finding._asdict() for finding in findings]
        screen.emit({"namespace": target.namespace, "ok": not tally["problem"], "findings": listed})
    else:
        rows: list[tuple[screen.Cell, ...]] = []
        for check, verdict, text, fix in findings:
            rows.append((check, (verdict, _STYLES[verdict]), text))
            if fix:
                rows.append(("", "  fix", fix))
        screen.table(("CHECK", "VERDICT", "FINDING"), rows, wrap=True)
        problems = views.count(tally["problem"], "problem") if tally["problem"] else "No problems"
        warnings = views.count(tally["warning"], "warning")
        screen.say(f"{problems}, {warnings}, {tally['unchecked']} unchecked.")
    if tally["problem"]:
        raise click.exceptions.Exit(1)
