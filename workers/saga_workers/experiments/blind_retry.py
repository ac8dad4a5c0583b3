"""A baseline that compensates, and after a crash repeats whatever it has no record of.

It runs as a process of its own, so that it can be killed.
"""

from contextlib import closing
from pathlib import Path

import click

from saga_catalogue.providers.client import Providers
from saga_workers.experiments.notebook import Notebook

_WAYS_BACK = {
    "cart.add": ["cart.remove"],
    "stock.reserve": ["stock.release", "return.open"],
    "payment.charge": ["payment.refund"],
    "email.confirm": ["email.correct"],
}


@click.command()
@click.argument("url")
@click.argument("path", type=click.Path(path_type=Path))
@click.argument("last", type=int)
@click.argument("keyed", type=bool)
def main(url: str, path: Path, last: int, keyed: bool) -> None:
    book = Notebook.load(path)
    book.note("run: undoing whatever the log says still stands")
    steps = [entry for entry in book.log if entry.action in _WAYS_BACK]
    with closing(Providers(url)) as providers:
        for entry in filter(book.stands, reversed(steps[-last:])):
            for action in _WAYS_BACK[entry.action]:
                if book.take_back(providers, entry, action, keyed=keyed or _has_key(action)):
                    break


def _has_key(action: str) -> bool:
    """As on the engine, only the refund ever goes without."""
    return action != "payment.refund"


if __name__ == "__main__":
    main()
