"""The click command. It imports the rest only when run, so that `sagas --help` stays quick."""

import click


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print the story and the ledger as JSON.")
@click.option("--serve", is_flag=True, help="Then keep everything up, with Flower, until Ctrl-C.")
@click.pass_context
def demo(context: click.Context, as_json: bool, serve: bool) -> None:
    """Run four orders through a shop on real workers, and kill some of them."""
    if context.invoked_subcommand is None:
        from saga_workers.demo.tour import tour

        tour(as_json=as_json, serve=serve)
