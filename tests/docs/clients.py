"""The providers that the manual's examples call. Each effect is a line of `ledger.txt`."""

import json
from pathlib import Path
from types import SimpleNamespace


class OutOfStock(Exception):
    pass


class Ledger:
    path = Path("ledger.txt")

    def reset(self):
        self.path.write_text("")

    def rows(self):
        text = self.path.read_text() if self.path.exists() else ""
        return [line.split() for line in text.splitlines()]

    def count(self, action):
        return sum(row[0] == action for row in self.rows())

    def find(self, key):
        return next((f"{row[0]}-{row[1]}" for row in self.rows() if row[2] == key), None)

    def record(self, action, subject, key, once=True):
        if not (once and self.find(key)):
            with self.path.open("a") as file:
                file.write(f"{action} {subject} {key}\n")
        return self.find(key)


async def _send(to, key):
    ledger.record("send", to, key)


ledger = Ledger()
stock = SimpleNamespace(
    reserve=lambda sku, qty, key: ledger.record("reserve", sku, key),
    release=lambda reservation, key: ledger.record("release", reservation, key),
)
bank = SimpleNamespace(
    charge=lambda amount, reference: ledger.record("charge", amount, reference, once=False),
    refund=lambda charge, key: ledger.record("refund", charge, key),
    find=lambda reference: ledger.find(reference),
)
post = SimpleNamespace(send=_send)


def ask_model(messages, schema):
    """It forgets the quantity until it is told, and likes to hand out credit."""
    told = 'needs the argument "qty"' in messages[-1]
    reserve = {"step": "stock.reserve", "args": {"qty": 2} if told else {}}
    return json.dumps({"steps": [reserve, {"step": "goodwill"}, {"step": "payment.capture"}]})
