"""What the worker loads: one app with two namespaces."""

import os

from tests.api.bank import Bank

bank = Bank(os.environ["BANK_URL"])
app = bank.app
Bank(bank.url, "branch", app)

if os.environ.get("BANK_INCOMPLETE"):
    bank.shop.compensable("half")(lambda ctx: None)
