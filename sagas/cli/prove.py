"""`sagas prove`: tests one step's declaration against the user's sandbox."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from sagas import Step
from sagas.cli import apps, options, screen
from sagas.cli.target import Target


@options.command
@click.argument("step", metavar="MODULE:STEP")
@click.option(
    "--args",
    metavar="NAME",
    required=True,
    help="A function that returns the step's arguments as a dict, new ones each time.",
)
@click.option(
    "--observe", metavar="NAME", required=True, help="A function that reads the provider's state."
)
@click.option(
    "--proxy",
    metavar="NAME",
    help="The sagas.testing.Proxy that the step's client goes through, to lose replies with.",
)
@click.option(
    "--rejected", metavar="NAME", help="Like --args, for a call that the provider refuses."
)
@click.option("--unique-args", is_flag=True, help="No two calls can ever have the same arguments.")
@click.option(
    "--patience",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="How long the proxy may withhold a reply. By default, until the step's timeout.",
)
@options.meta("A label that the step sees in ctx.meta.")
@click.option("--yes", is_flag=True, help="Make the real calls without asking.")
def prove(
    target: Target,
    step: str,
    meta: dict[str, str] | None,
    unique_args: bool,
    patience: float | None,
    yes: bool,
    as_json: bool,
    **names: str | None,
) -> None:
    """Test what a step declares, with real calls that have real effects.

    Point the step's client at a sandbox or a mock. Each NAME is in the step's module, unless it is
    written MODULE:NAME. It needs no app, store or worker.

    The exit status is 0 only if no claim is broken and the experiments could be made.
    """
    # Imported here, since `sagas --help` loads every command.
    from sagas import testing

    module, _, name = step.partition(":")
    if not name:
        raise click.UsageError(f"name the step as MODULE:STEP, such as shop:reserve, not {step!r}.")
    found = apps.find(step)
    if not isinstance(found, Step):
        raise click.UsageError(f"{step!r} is a {type(found).__name__}, not a step.")
    given: dict[str, Any] = {
        option: apps.find(spec if ":" in spec else f"{module}:{spec}")
        for option, spec in names.items()
        if spec is not None
    }
    if not yes:
        warning = f"This calls {found.name}, and its undo or remedy, many times and for real."
        if as_json or not screen.can_ask():
            raise click.UsageError(f"{warning} If it calls a sandbox, add --yes.")
        screen.say(warning)
        click.confirm("Does it call a sandbox?", abort=True)
    # What a step prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        proof = testing.prove(found, meta=meta, unique_args=unique_args, patience=patience, **given)
    if as_json:
        screen.emit(proof.as_dict())
    else:
        for line in str(proof).splitlines():
            screen.prose(line, "bold red" if line.startswith(("  broken", "  problem")) else "")
    if not proof.ok:
        raise click.exceptions.Exit(1)
