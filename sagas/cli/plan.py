"""`plan`: an agent's proposal, held against a planner's menu."""

import click

from sagas.admin import tools
from sagas.cli import files, options, screen, views
from sagas.cli.target import Target


@click.group()
def plan() -> None:
    """Work with agents' proposals. Needs the app."""


@options.command
@click.argument("planner")
@click.argument("proposal", metavar="FILE")
@click.option("--input", "path", metavar="FILE", required=True, help="The planner's input.")
def check(target: Target, planner: str, proposal: str, path: str, as_json: bool) -> None:
    """Review a proposal, with no effect. Exit 1 unless it is accepted."""
    if proposal == path == "-":
        raise click.UsageError("only one of the two files can be standard input.")
    shop, value = target.shop, files.read_json(path)
    review = tools.review(shop, planner, files.read_bytes(proposal), value)
    if as_json:
        screen.emit(review.as_dict())
    else:
        views.review(review)
        views.impact(
            "It would run:" if review.accepted else "As far as it goes:", review.impact.follows
        )
    if not review.accepted:
        raise click.exceptions.Exit(1)


@options.command
@click.argument("planner")
def schema(target: Target, planner: str, as_json: bool) -> None:
    """Print the JSON Schema of a proposal."""
    screen.emit(tools.planner(target.shop, planner).schema())


plan.add_command(check)
plan.add_command(schema)
