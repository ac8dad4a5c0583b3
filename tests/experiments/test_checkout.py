"""What a session's steps do in cases that no experiment sets up."""

import uuid

import pytest

from sagas import Pending


@pytest.fixture
def chat():
    return uuid.uuid4().hex


def test_a_refund_with_no_key_is_repeated_once_its_probe_finds_nothing(cluster, chat):
    shop = cluster.shop
    session = shop.engine.session(chat, timeout=60)
    session.do(shop.checkout.charge_probed, order=chat, amount=120)
    shop.providers.fault("payment.refund", "error", order=chat)
    assert session.undo(last=1).remedied == ["payment.charge_probed"]
    _, failed, *probes, repeat = shop.providers.ledger(chat).calls
    assert (failed.outcome, repeat.outcome, repeat.key) == ("error", "applied", None)
    assert {probe.outcome for probe in probes} == {"not_found"}


@pytest.mark.parametrize("name", ["charge", "charge_probed", "charge_unkeyed"])
def test_a_charge_above_the_threshold_waits_for_approval(cluster, chat, name):
    session = cluster.shop.engine.session(chat, timeout=60)
    with pytest.raises(Pending, match="awaiting_approval"):
        session.do(getattr(cluster.shop.checkout, name), order=chat, amount="150.01")
    assert cluster.shop.providers.ledger(chat).calls == []
