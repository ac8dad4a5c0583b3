"""The report that `wait` gives for an ended run is built as it is read. Nobody can tell."""

import copy
import dataclasses
import pickle
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec
import pytest
from pydantic_core import to_json

from sagas.store.redis.round_trips import RoundTrips
from tests.api.bank import Bank, Payment
from tests.api.processes import PATIENCE

PAID, DECLINED = Payment(amount=Decimal(2)), Payment(amount=Decimal(1), fault="decline")
USES: list[Callable[[Any], Any]] = [
    *(repr, vars, copy.copy, copy.deepcopy, dataclasses.asdict, dataclasses.replace, to_json),
    lambda report: pickle.loads(pickle.dumps(report)),
    lambda report: msgspec.json.encode(report, enc_hook=str),
    lambda report: report.as_dict(),
]


@pytest.mark.parametrize("payment", [PAID, DECLINED])
def test_it_is_the_same_as_any_report_in_every_use(bank: Bank, payment: Payment) -> None:
    run = bank.transfer.start(payment)
    run.wait(PATIENCE)
    whole = run.report()
    assert run.wait() == run.wait() == whole
    for use in USES:
        assert use(run.wait()) == use(whole)


def test_it_keeps_its_version_and_asks_the_store_for_nothing(
    bank: Bank, monkeypatch: pytest.MonkeyPatch
) -> None:
    run = bank.transfer.start(PAID)
    waited, whole = run.wait(PATIENCE), run.report()
    result = waited.result
    run.redact()
    monkeypatch.setattr(RoundTrips, "send_all", lambda *_: pytest.fail("the store was asked"))
    assert waited.effects[0].args == {"amount": "2"}
    assert waited == whole
    assert waited.result is result
