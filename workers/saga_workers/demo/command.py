"""The click commands. They import the rest only when run, so that `sagas --help` stays quick."""

from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from importlib.util import find_spec
from typing import Any, TypeVar

import click

from saga_workers.experiments.inputs import (
    STEPS,
    STRATEGIES,
    InvalidOptions,
    OrderInputs,
    UndoInputs,
)

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _flag(name: str, help: str) -> Callable[[F], F]:
    return click.option(name, is_flag=True, help=help)


_json = click.option("--json", "as_json", is_flag=True, help="Print it all as JSON, with inputs.")


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print the story and the ledger as JSON.")
@click.option("--serve", is_flag=True, help="Then serve the console and Flower until Ctrl-C.")
@_flag("--spawn", "Spawn the pool processes, as macOS does. It needs Celery 5.7.")
@click.pass_context
def demo(context: click.Context, as_json: bool, serve: bool, spawn: bool) -> None:
    """Run four orders through a shop on real workers, and kill some of them."""
    if context.invoked_subcommand is None:
        if serve and not all(map(find_spec, ("fastapi", "jinja2", "uvicorn"))):
            raise click.ClickException(
                "--serve needs an extra: pip install 'celery-sagas[console]'"
            )

        from saga_workers.demo.tour import tour

        tour(as_json=as_json, serve=serve, spawn=spawn)
    elif serve or spawn:
        flag = "--serve" if serve else "--spawn"
        raise click.UsageError(f"{flag} is for the four orders, not {context.invoked_subcommand}.")


def _amount(context: click.Context, option: click.Parameter, text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        raise click.BadParameter(f"expected an amount such as 199.99, got {text!r}.") from None


@demo.command()
@click.option("--plan", metavar="FILE", help="The agent's first proposal; - is standard input.")
@click.option(
    "--threshold",
    metavar="N",
    default=str(OrderInputs.threshold),
    show_default=True,
    callback=_amount,
    help="A capture above this needs approval. The order is worth 180.",
)
@click.option(
    "--fail",
    metavar="STEP",
    type=click.Choice(STEPS, case_sensitive=False),
    help=f"Have its provider reject it: {', '.join(STEPS)}.",
)
@_flag("--timeout-undo", "The first release of stock lands, but times out.")
@_flag("--approve", "Approve the capture when asked.")
@_flag("--no-keys", "Baseline: compensate with no idempotency keys.")
@_flag("--agent-compensates", "Baseline: the agent decides what to take back.")
@_flag("--no-validation", "Baseline: run whatever the agent proposes.")
@_flag("--no-approval", "Baseline: never ask a person.")
@_json
def order(plan: str | None, as_json: bool, **options: Any) -> None:
    """An agent plans an order. Turn a control off to see why it is there."""
    from sagas.cli.files import read_bytes

    inputs = _checked(OrderInputs, plan=None if plan is None else read_bytes(plan), **options)

    from saga_workers.demo.show import show
    from saga_workers.experiments.order import run_order

    show(run_order, inputs, as_json=_wants_json(as_json))


@demo.command()
@click.option(
    "--last",
    metavar="N",
    type=int,
    default=UndoInputs.last,
    show_default=True,
    help="How many of the five steps to undo.",
)
@click.option(
    "--strategy",
    type=click.Choice(STRATEGIES, case_sensitive=False),
    default=UndoInputs.strategy,
    show_default=True,
    help="The baselines delete the log's entries, or restore a snapshot of the state.",
)
@_flag("--crash", "SIGKILL the caller after the refund, before its record.")
@_flag("--no-keys", "The refund has no idempotency key.")
@_flag("--no-probe", "Nor can the provider be asked about it.")
@_flag("--blind-retry", "Baseline: after the crash, repeat whatever has no record.")
@_flag("--shipped", "The kettle is shipped before the undo.")
@_json
def undo(as_json: bool, **options: Any) -> None:
    """A customer takes five steps, and asks to undo the last of them."""
    inputs = _checked(UndoInputs, **options)

    from saga_workers.demo.show import show
    from saga_workers.experiments.undo import run_undo

    show(run_undo, inputs, as_json=_wants_json(as_json))


@demo.command()
@click.option("--json", "as_json", is_flag=True, help="Print the calls and the ledger as JSON.")
def guard(as_json: bool) -> None:
    """An MCP client works through `sagas guard`, and one of its calls fails."""
    if find_spec("mcp") is None:
        raise click.ClickException("this demo needs an extra: pip install 'celery-sagas[mcp]'")

    from saga_workers.demo.guarded import guarded

    guarded(as_json=_wants_json(as_json))


def _checked(inputs: Callable[..., T], **options: Any) -> T:
    try:
        return inputs(**options)
    except InvalidOptions as error:
        raise click.UsageError(str(error), click.get_current_context()) from None


def _wants_json(as_json: bool) -> bool:
    """`sagas demo --json order` means the same as `sagas demo order --json`."""
    parent = click.get_current_context().parent
    return as_json or bool(parent and parent.params["as_json"])
