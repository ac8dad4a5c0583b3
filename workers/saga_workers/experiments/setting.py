"""What the experiments need of a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from saga_catalogue.providers.client import Providers
from saga_workers.settings import Settings

# Short, so that a timeout or a death is noticed while the reader is still watching.
SETTINGS = Settings(lease=3, timeout=5, settle=1)
PATIENCE = 60

_numbers = count(4471)


@contextmanager
def new_order(providers: Providers) -> Iterator[str]:
    """An id that the ledger has not seen. Its faults end with the block."""
    order = next(each for each in map(str, _numbers) if not providers.ledger(each).calls)
    try:
        yield order
    finally:
        providers.clear_faults(order)
