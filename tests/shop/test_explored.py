"""Every crash and failure point of the basket and the tenant, against the providers' ledger."""

import asyncio
import socket
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from tornado.httpserver import HTTPServer

from saga_catalogue.providers.ledger import Ledger
from saga_catalogue.providers.routes import application
from saga_catalogue.providers.service import Service
from saga_workers.settings import Settings
from saga_workers.shop import Shop
from sagas.store.redis.local import LOOPBACK, LocalRedis
from sagas.testing import Harness

UNDOS = {
    "stock.reserve": "stock.release",
    "payment.authorise": "payment.void",
    "gift.wrap": "gift.unwrap",
    "tenant.create": "tenant.delete",
    "domain.claim": "domain.withdraw",
}


@pytest.fixture
def stage(tmp_path):
    """A shop, and a function that empties its ledger. The providers are on a thread for that."""
    loop, listener = asyncio.new_event_loop(), socket.create_server((LOOPBACK, 0))
    thread = threading.Thread(target=loop.run_forever)

    def there(work):
        return asyncio.run_coroutine_threadsafe(work(), loop).result()

    async def start():
        service = Service(Ledger(Path(":memory:")))
        listener.setblocking(False)
        (server := HTTPServer(application(service))).add_socket(listener)
        return service, server

    async def reset():
        service.ledger.close()
        service.ledger = Ledger(Path(":memory:"))

    async def stop():
        server.stop()
        await server.close_all_connections()
        service.ledger.close()

    thread.start()
    try:
        service, server = there(start)
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        with (
            LocalRedis(tmp_path) as redis,
            closing(Shop(Settings(store=redis.url, providers=url))) as shop,
        ):
            yield shop, lambda: there(reset)
        there(stop)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def explore(stage, saga, given, whole, **options):
    """Checks each case, and gives its status by its point."""
    (shop, reset), statuses = stage, {}
    for case in Harness(shop.engine).explore(getattr(shop, saga), given, reset=reset, **options):
        report, effects = case.report, shop.providers.ledger(given["id"]).effects
        done, keys = Counter(each.action for each in effects), [each.key for each in effects]
        reported = {each.key for each in report.effects if each.step_id != "stock.check"}
        assert len(keys) == len(set(keys)), case
        assert reported <= set(keys), case
        assert len(set(keys) - reported) <= len(report.unknown), case
        if report.status == "completed":
            assert done == whole, case
        elif report.status == "compensated":
            assert all(done[do] == done[undo] for do, undo in UNDOS.items()), case
            assert set(done) <= {*UNDOS, *UNDOS.values()}, case
            assert shop.providers.stock() == {"kettle": 1000, "filter": 1000}, case
        else:
            assert report.status == "needs_human", case
        if done["payment.capture"] or done["tenant.activate"]:
            assert not set(done) & set(UNDOS.values()), case
        statuses[case.point] = report.status
    assert set(statuses.values()) == {"completed", "compensated", "needs_human"}
    return statuses


def test_the_basket(stage):
    lines = [{"sku": "kettle"}, {"sku": "filter", "qty": 2}]
    basket = {"id": "b", "lines": lines, "total": 180, "gift_note": "For Charles"}
    whole = {"stock.reserve": 2, "shipment.create": 2, "gift.wrap": 1, "email.confirm": 1}
    whole |= {"payment.authorise": 1, "payment.capture": 1}
    statuses = explore(stage, "basket_locked", basket, whole)
    assert statuses["approval of payment.capture is denied"] == "compensated"
    for step in ("stock.check", "stock.reserve[1]", "gift.wrap", "shipment.create[1]"):
        assert any(step in point for point in statuses), step


def test_the_tenant(stage):
    whole = dict.fromkeys(["tenant.create", "domain.claim", "tenant.activate", "email.confirm"], 1)
    signals = {"verified": {"ok": True, "reference": "txt-7"}}
    statuses = explore(stage, "tenant", {"id": "t", "domain": "a.example"}, whole, signals=signals)
    assert statuses["nothing goes wrong"] == "completed"
    assert statuses['signal "verified" never comes'] == "compensated"
