"""A batch of children on prefork. Each child's input and result hold a secret."""

import pytest

from tests.faults.premises import PATIENCE
from tests.long_running.on_workers.works import AUTHORISE, CONFIRM, VOID, Batch, Item

SIZE = 5
WAYS = {
    "message": {},
    "handoff-archived": {"handoff": True, "archived": True, "namespace": "archived"},
}


@pytest.fixture(params=WAYS, scope="module")
def way(request):
    return WAYS[request.param]


class Family:
    def __init__(self, site, parent, order):
        self.site, self.order = site, f"{order}-{parent}"
        self.orders = [f"{self.order}-{number}" for number in range(SIZE)]
        self._saga = site.saga(parent)

    def start(self):
        items = [Item(order=each, card=f"card-{each}") for each in self.orders]
        self.run = self._saga.start(Batch(order=self.order, items=items), key=self.order)

    def applied(self):
        return [self.site.applied(each) for each in self.orders]

    def children(self):
        """In the order of the items. A workflow's report has them in the order of their claims."""
        steps = sorted(self.run.report().steps, key=lambda step: step.id)
        return [self.site.shop.get(step.child) for step in steps if step.child]

    def until_removed(self):
        """Only where there is an archive."""
        tombstones = self.site.shop._backend().redis.tombstones
        for run in (self.run, *self.children()) if self.site.settings.archived else ():
            self.site.until("the archive", lambda run=run: tombstones.at(run.id))

    def assert_sound(self):
        assert [problem for run in (self.run, *self.children()) for problem in run.verify()] == []


@pytest.fixture
def families(site, way, order):
    site.employ(**way)
    return [Family(site, parent, order) for parent in ("planned", "flowing")]


def stored(site):
    """Every byte that Redis, the archive and the worker's log have been given."""
    files = [*site.folder.rglob("*.aof"), *site.folder.glob("*.db*")]
    return b"".join(path.read_bytes() for path in files) + site.processes.log("worker").encode()


def test_each_child_runs_once_through_a_kill_and_its_secrets_stay_secret(site, families):
    for family in families:
        site.providers.fault(AUTHORISE, "hold", order=family.orders[1])
        family.start()
        site.until("the held call", lambda f=family: site.applied(f.orders[1]))
    site.replace_worker()
    for family in families:
        assert family.run.wait(PATIENCE).status == "completed"
        assert family.applied() == [[AUTHORISE, CONFIRM]] * SIZE
        [email] = site.providers.ledger(family.order).effects
        assert email.args["to"] == ", ".join(f"code of card-{each}" for each in family.orders)
        assert [child.report().parent for child in family.children()] == [family.run.id] * SIZE
        family.until_removed()
        family.run.redact()
        assert [child.export()["input"] for child in family.children()] == [None] * SIZE
        family.assert_sound()
    everything = stored(site)
    assert families[0].orders[0].encode() in everything
    assert f"card-{families[0].order[:12]}".encode() not in everything


def test_a_cancel_unwinds_ended_and_running_children_and_starts_no_more(site, families):
    for family in families:
        # With three at a time, the last can't begin while these three are held.
        for each in family.orders[1:4]:
            site.providers.fault(CONFIRM, "hold", order=each)
    for family in families:
        family.start()
        held = family.orders[1:4]
        site.until("three held calls", lambda held=held: all(site.calls(o, CONFIRM) for o in held))
        family.run.cancel()
        for each in held:
            site.providers.clear_faults(each)
        assert family.run.wait(PATIENCE).status == "compensated"
        assert family.applied() == [*[[AUTHORISE, CONFIRM, VOID]] * 4, []]
        assert site.applied(family.order) == []
        assert [child.summary().status for child in family.children()] == ["compensated"] * 4
        family.assert_sound()


def test_an_undo_reaches_each_child_once_through_a_kill(site, families):
    for family in families:
        site.providers.fault(VOID, "hold", order=family.orders[2])
        family.start()
    for family in families:
        assert family.run.wait(PATIENCE).status == "completed"
        family.until_removed()
        family.run.undo()
    site.until("two held undos", lambda: all(site.calls(f.orders[2], VOID) for f in families))
    site.replace_worker()
    for family in families:
        assert family.run.wait(PATIENCE).status == "compensated"
        assert family.applied() == [[AUTHORISE, CONFIRM, VOID]] * SIZE
        family.assert_sound()


def test_a_child_that_is_undone_behind_its_ended_parent_reopens_it(site, families):
    for family in families:
        family.start()
    for family in families:
        assert family.run.wait(PATIENCE).status == "completed"
        family.until_removed()
        family.children()[0].undo()
    for family in families:
        reason = site.until("the news", lambda f=family: f.run.summary().reason)
        # The parent hears as soon as the child begins to unwind, which is before its undo lands.
        family.children()[0].wait(PATIENCE, until="ended")
        assert (reason.code, family.applied()[0]) == ("late_report", [AUTHORISE, CONFIRM, VOID])
        family.assert_sound()
