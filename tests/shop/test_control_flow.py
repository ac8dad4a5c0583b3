"""The basket and the tenant, on real workers."""

import os
import uuid
from collections import Counter
from contextlib import closing
from itertools import groupby, pairwise

import psutil
import pytest

from saga_catalogue.providers.client import AGENT
from saga_workers.cluster import Pool
from saga_workers.settings import Settings
from saga_workers.shop import Shop
from sagas import Client, InvalidInput

FULL = os.environ.get("SAGAS_TEST_FULL") == "1"
PATIENCE = 150
CLAIMED = ["tenant.create", "domain.claim"]
WITHDRAWN = [*CLAIMED, "domain.withdraw", "tenant.delete"]
VERIFIED = {"ok": True, "reference": "txt-7"}


@pytest.fixture(scope="module")
def settings():
    return Settings(lease=3)


@pytest.fixture(scope="module")
def pools():
    # A worker that is stalled in one call takes no other, so stalled calls tell workers apart.
    one = Pool(("fulfilment",), concurrency=1)
    return {"left": one, "right": one, "payments": Pool(("payments",), concurrency=1)}


class Customer:
    def __init__(self, cluster):
        self.id = uuid.uuid4().hex[:12]
        self.cluster, self.shop, self.providers = cluster, cluster.shop, cluster.shop.providers

    def shelve(self, count, units=10):
        self.skus = [f"{self.id}-{number}" for number in range(count)]
        for sku in self.skus:
            self.providers.set_stock(sku, units)

    def buy(self, skus=None, saga="basket", **more):
        lines = [{"sku": sku} for sku in skus or self.skus]
        basket = {"id": self.id, "lines": lines, "total": 90, **more}
        self.run = getattr(self.shop, saga).start(basket, key=self.id)

    def sign_up(self, **more):
        signup = {"id": self.id, "domain": "ada.example", "welcome_after": 0, **more}
        self.run = self.shop.tenant.start(signup, key=self.id)

    def fault(self, action, kind, **options):
        self.providers.fault(action, kind, order=self.id, **options)

    def mend(self):
        self.providers.clear_faults(self.id)

    def stalled(self, count):
        """The workers that are in this customer's stalled calls, once there are that many."""

        def calls():
            found = [call for call in self.providers.stalled() if call.order == self.id]
            return len(found) == count and found

        names = {self.cluster.processes.pid(name): name for name in self.cluster.pools}
        pids = [int(call.caller.removeprefix(AGENT)) for call in self.cluster.until("calls", calls)]
        return [names[psutil.Process(pid).ppid()] for pid in pids]

    def waiting_for(self, kind):
        def wait():
            return next((each for each in self.run.report().waits if each.kind == kind), None)

        return self.cluster.until(f"the {kind}", wait)

    def effects(self, action=None):
        return self.providers.ledger(self.id, action).effects

    def applied(self):
        return [effect.action for effect in self.effects()]

    def ids(self, action):
        return sorted(effect.id for effect in self.effects(action))

    def reservations_of(self, action):
        return sorted(effect.args["reservation"] for effect in self.effects(action))

    def stock(self):
        stock = self.providers.stock()
        return [stock[sku] for sku in self.skus]

    def ends(self, status):
        """The report, whose effects must be the ledger's, key for key."""
        report = self.run.wait(PATIENCE)
        assert (report.status, report.unknown, self.run.verify()) == (status, [], [])
        reported = [effect.key for effect in report.effects if effect.step_id != "stock.check"]
        assert sorted(reported) == sorted(effect.key for effect in self.effects())
        return report


@pytest.fixture
def ada(cluster):
    yield (customer := Customer(cluster))
    customer.mend()


@pytest.mark.parametrize("note", [None, "For Charles"])
def test_a_basket_ships_every_line_and_is_wrapped_only_as_a_gift(ada, note):
    ada.shelve(3)
    ada.buy(gift_note=note)
    report = ada.ends("completed")
    assert Counter(ada.applied()[:4]) == {"stock.reserve": 3, "payment.authorise": 1}
    rest = ["payment.capture", *["shipment.create"] * 3, "email.confirm"]
    assert ada.applied()[4:] == ["gift.wrap"] * bool(note) + rest
    assert [effect.args["note"] for effect in ada.effects("gift.wrap")] == [note] * bool(note)
    args = {effect.id: effect.args for effect in ada.effects()}
    assert [args[args[each.id]["reservation"]]["sku"] for each in report.result] == ada.skus
    assert ada.stock() == [9, 9, 9]


def test_a_declined_basket_unwinds_every_branch(ada):
    ada.shelve(3)
    ada.fault("payment.capture", "reject")
    ada.buy(gift_note="For Charles")
    ada.ends("compensated")
    assert ada.applied()[4:] == ["gift.wrap", "gift.unwrap", "payment.void", *["stock.release"] * 3]
    assert ada.stock() == [10, 10, 10]


def test_a_basket_that_wants_more_than_there_is_does_nothing(ada):
    ada.shelve(1, units=1)
    ada.buy(ada.skus * 2)
    reason = ada.ends("compensated").reason
    assert (reason.code, "out of stock" in reason.text) == ("requirement_failed", True)
    assert ada.providers.ledger(ada.id).calls == []


def test_branches_and_items_are_on_different_workers_at_once(ada):
    ada.shelve(2)
    for action in ("stock.reserve", "payment.authorise"):
        ada.fault(action, "delay", times=None)
    ada.buy()
    assert sorted(ada.stalled(3)) == ["left", "payments", "right"]
    assert ada.applied() == []
    ada.mend()
    ada.ends("completed")


def test_a_worker_killed_inside_a_loop_repeats_no_effect(ada):
    ada.shelve(6)
    ada.fault("stock.reserve", "delay", times=2, seconds=0)
    ada.fault("stock.reserve", "hold")
    ada.buy()
    ada.cluster.until("the third item", lambda: len(ada.effects("stock.reserve")) >= 3)
    ada.cluster.restart_worker(*ada.stalled(1))
    ada.ends("completed")
    calls = ada.providers.ledger(ada.id, "stock.reserve").calls
    assert [call.outcome for call in calls if call.key == calls[2].key] == ["applied", "replayed"]
    assert ada.reservations_of("shipment.create") == ada.ids("stock.reserve")
    assert ada.stock() == [9] * 6


def test_a_failure_late_in_a_loop_undoes_exactly_what_landed(ada):
    count, failing = (1000, 699) if FULL else (50, 34)
    ada.shelve(count)
    ada.fault("stock.reserve", "delay", times=None)
    ada.buy()
    ada.stalled(2)
    # It sells out after the check.
    ada.providers.set_stock(ada.skus[failing], 0)
    ada.mend()
    assert ada.ends("compensated").reason.step_id == f"stock.reserve[{failing}]"
    item = {each.id: ada.skus.index(each.args["sku"]) for each in ada.effects("stock.reserve")}
    # Four run at once: one beside it may have been withdrawn unclaimed, or landed after it.
    assert len({*item.values()} & {*range(failing)}) >= failing - 3
    released = [item[each.args["reservation"]] for each in ada.effects("stock.release")]
    assert released == sorted(item.values(), reverse=True)
    assert ada.stock() == [0 if number == failing else 10 for number in range(count)]
    assert len(ada.ids("payment.void")) == len(ada.ids("payment.authorise"))
    assert ada.ids("payment.capture") == []


def race(ada, saga):
    """Fifty baskets want one unit each, and there are ten."""
    ada.shelve(1)
    rivals = [Customer(ada.cluster) for _ in range(50)]
    # No unit goes until all fifty have started.
    ada.providers.fault("stock.reserve", "delay", times=None)
    try:
        for rival in rivals:
            rival.buy(ada.skus, saga)
    finally:
        ada.providers.clear_faults()
    statuses = [rival.run.wait(PATIENCE).status for rival in rivals]
    assert Counter(statuses) == {"completed": 10, "compensated": 40}
    for rival, status in zip(rivals, statuses, strict=True):
        rival.ends(status)
        done, won = Counter(rival.applied()), status == "completed"
        assert done["stock.reserve"] == done["shipment.create"] == done["payment.capture"] == won
        assert done["payment.authorise"] - done["payment.void"] == won
    assert ada.stock() == [0]
    orders = {rival.id for rival in rivals}
    return rivals, [call for call in ada.providers.ledger().calls if call.order in orders]


def test_fifty_baskets_race_for_ten_units(ada):
    _, calls = race(ada, "basket")
    turns = [order for order, _ in groupby(call.order for call in calls)]
    assert len(turns) > len(set(turns)), "they did not overlap, so there was no race"


def test_with_locks_they_take_turns_and_none_calls_in_vain(ada):
    rivals, calls = race(ada, "basket_locked")
    turns = [order for order, _ in groupby(call.order for call in calls)]
    assert turns == [rival.id for rival in rivals[:10]]
    assert "rejected" not in {call.outcome for call in calls}
    journals = [rival.run.journal() for rival in rivals]
    for earlier, later in pairwise(journals):
        assert earlier[-1].at <= next(event.at for event in later if event.type == "locks_taken")


def test_a_tenant_waits_for_its_webhook_and_sleeps_before_its_welcome(ada):
    ada.sign_up(welcome_after=0.5)
    assert (ada.waiting_for("signal").name, ada.applied()) == ("verified", CLAIMED)
    # As a webhook's handler would have it: with the store, and none of the shop's code.
    hook = Client(ada.cluster.settings.store).find(key=ada.id)
    with pytest.raises(InvalidInput, match="reference"):
        hook.signal("verified", {"ok": True})
    for _ in range(2):
        hook.signal("verified", VERIFIED, key="delivery-1")
    ada.ends("completed")
    assert ada.applied() == [*CLAIMED, "tenant.activate", "email.confirm"]
    activation, welcome = ada.effects()[2:]
    assert activation.args["proof"] == "txt-7"
    # The store counts whole milliseconds.
    assert welcome.at - activation.at >= 0.499


def test_a_webhook_that_comes_early_is_kept(ada):
    ada.fault("domain.claim", "hold")
    ada.sign_up(welcome_after=3600)
    ada.stalled(1)
    ada.run.signal("verified", VERIFIED)
    ada.mend()
    ada.waiting_for("sleep")
    assert ada.applied() == [*CLAIMED, "tenant.activate"]


def test_a_tenant_that_fails_verification_is_taken_down(ada):
    ada.sign_up()
    ada.run.signal("verified", {**VERIFIED, "ok": False})
    assert (ada.ends("compensated").reason.code, ada.applied()) == ("requirement_failed", WITHDRAWN)


def test_so_is_one_whose_webhook_never_comes(ada):
    hasty = ada.cluster.settings.model_copy(update={"verification_expires": 0.2})
    with closing(Shop(hasty)) as ada.shop:
        ada.sign_up()
        assert (ada.ends("compensated").reason.code, ada.applied()) == ("signal_timeout", WITHDRAWN)
