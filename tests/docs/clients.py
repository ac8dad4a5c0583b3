"""The providers that the manual's examples call. Each call is a line of `ledger.txt`."""

from pathlib import Path
from types import SimpleNamespace

LEDGER = Path("ledger.txt")


class OutOfStock(Exception):
    pass


def _record(action, subject):
    with LEDGER.open("a") as ledger:
        print(action, subject, file=ledger)
    return f"{action}-{subject}"


async def _send(to, key):
    _record("send", to)


stock = SimpleNamespace(
    reserve=lambda sku, qty, key: _record("reserve", sku),
    release=lambda reservation, key: _record("release", reservation),
)
bank = SimpleNamespace(
    charge=lambda amount, reference: _record("charge", amount),
    refund=lambda charge, key: _record("refund", charge),
    find=lambda reference: None,
)
post = SimpleNamespace(send=_send)
