"""The provider service, over real HTTP. Other tests trust its ledger, so it must be able to
show a duplicate."""

import os
import socket
import sqlite3
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from decimal import Decimal

import httpx
import pytest

from saga_catalogue.providers.client import Declined, Down, Providers
from saga_catalogue.providers.wire import Payment
from tests.support.ports import free_port

COMMAND = [sys.executable, "-m", "saga_catalogue.providers"]
TEN = Decimal(10)
# Only Linux has more than one loopback address.
HOST = "127.0.0.2" if sys.platform == "linux" else "127.0.0.1"


@contextmanager
def serving(folder, *flags):
    command = [*COMMAND, "--port", "0", *flags]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            with closing(Providers(process.stdout.readline().split()[-1])) as client:
                yield process, client
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("providers")) as (_, client):
        yield client


@pytest.fixture
def providers(shared):
    yield shared
    shared.clear_faults()


@pytest.fixture
def order():
    return uuid.uuid4().hex


def outcomes(providers, order):
    return [call.outcome for call in providers.ledger(order).calls]


def test_a_reference_can_be_searched_for_but_stops_no_repeat(providers, order):
    charge = providers.charge(order, TEN, key=None)
    first, second = (providers.refund(order, charge.id, TEN, key=None, reference="r") for _ in "12")
    assert first.id != second.id
    assert providers.search("payment.refund", Payment, order=order, reference="r") == first
    assert providers.search("payment.refund", Payment, order=order, reference="s") is None
    assert providers.search("payment.refund", Payment, order="other", reference="r") is None
    assert outcomes(providers, order)[-2:] == ["found", "not_found"]


def test_only_what_was_shipped_can_be_returned(providers, order):
    held = providers.reserve(order, "kettle", 1, key=None)
    with pytest.raises(Declined, match="has shipped no"):
        providers.open_return(order, held.id, key=None)
    providers.ship(order, held.id, key=None)
    providers.open_return(order, held.id, key=None)
    assert outcomes(providers, order) == ["applied", "rejected", "applied", "applied"]


def test_a_removal_or_a_correction_must_name_an_effect_of_its_kind(providers, order):
    item = providers.add_to_cart(order, "kettle", 1, key=None)
    email = providers.confirm(order, "ada@example.com", key=None)
    with pytest.raises(Declined, match="has no item"):
        providers.remove_from_cart(order, email.id, key=None)
    with pytest.raises(Declined, match="has no email"):
        providers.correct(order, item.id, key=None)
    providers.remove_from_cart(order, item.id, key=None)
    providers.correct(order, email.id, key=None)
    assert outcomes(providers, order)[2:] == ["rejected", "rejected", "applied", "applied"]


def test_a_tenant_is_either_activated_or_deleted(providers, order):
    def call(action, **args):
        return providers.perform(action, {"order": order, **args}, key=None).id

    live, gone = call("tenant.create"), call("tenant.create")
    call("tenant.activate", tenant=live, proof="p")
    call("tenant.delete", tenant=gone)
    for action, args, says in [
        ("tenant.delete", {"tenant": live}, "is active since activation"),
        ("tenant.suspend", {"activation": live}, "has no activation"),
        ("tenant.activate", {"tenant": gone, "proof": "p"}, "ended by deletion"),
        ("domain.claim", {"tenant": gone, "domain": "a.example"}, "ended by deletion"),
        ("domain.claim", {"tenant": live, "domain": "a.example", "order": "x"}, "has no tenant"),
        ("domain.withdraw", {"claim": live}, "has no claim"),
        ("gift.unwrap", {"wrapping": "wrapping-0"}, "has no wrapping"),
    ]:
        with pytest.raises(Declined, match=says):
            call(action, **args)
    assert len(providers.ledger(order).effects) == 4


def test_a_key_gives_one_effect_and_the_same_reply(providers, order):
    providers.set_stock(order, 5)
    first, second = (providers.reserve(order, order, 2, key=order) for _ in range(2))
    records = providers.ledger(order)
    assert first == second
    assert [(call.key, call.outcome) for call in records.calls] == [
        (order, "applied"),
        (order, "replayed"),
    ]
    assert [effect.id for effect in records.effects] == [first.id]
    assert records.calls[0].at <= records.effects[0].at <= records.calls[1].at
    assert providers.stock()[order] == 3


def test_a_key_replays_its_rejection(providers, order):
    for available in (0, 5):
        providers.set_stock(order, available)
        with pytest.raises(Declined, match="0 in stock"):
            providers.reserve(order, order, 1, key=order)
    providers.reserve(order, order, 1, key=f"{order}-2")
    assert outcomes(providers, order) == ["rejected", "replayed", "applied"]


def test_a_key_with_other_arguments_is_neither_applied_nor_a_rejection(providers, order):
    providers.authorise(order, TEN, key=order)
    with pytest.raises(httpx.HTTPStatusError, match="409"):
        providers.authorise(order, TEN + 1, key=order)
    assert outcomes(providers, order) == ["applied", "key_reused"]


def test_an_undo_that_names_its_do_acts_once_and_bars_a_late_one(providers, order):
    def send(action, key, do_key, **args):
        headers = {"Idempotency-Key": key, "Saga-Do-Key": do_key}
        url, body = f"{providers.url}/actions/{action}", {"order": order, **args}
        return httpx.post(url, json=body, headers=headers, trust_env=False, verify=False)

    providers.set_stock(order, 5)
    held = providers.reserve(order, order, 2, key=order)
    for key, do_key in [("a", order), ("b", order), ("c", f"{order}-late")]:
        assert send("stock.release", order + key, do_key, reservation=held.id).status_code == 200
    with pytest.raises(Declined, match="after its undo"):
        providers.reserve(order, order, 2, key=f"{order}-late")
    assert "is for an undo" in send("tenant.create", "k", order).text
    assert outcomes(providers, order) == ["applied", "applied", "skipped", "skipped", "rejected"]
    assert providers.stock()[order] == 5


def test_a_key_that_is_too_long_is_refused(providers, order):
    with pytest.raises(Declined, match=r"400: .*printable characters"):
        providers.authorise(order, TEN, key="k" * 300)
    assert providers.ledger(order).effects == []


@pytest.mark.parametrize("keyed", [False, True])
def test_with_no_key_or_an_ignored_one_a_repeat_is_applied_again(providers, order, keyed):
    providers.set_stock(order, 5)
    held = providers.reserve(order, order, 2, key=None)
    if keyed:
        providers.fault("stock.release", "ignore_keys", times=None)
    for _ in range(2):
        providers.release(order, held.id, key=order if keyed else None)
    assert len(providers.ledger(order, "stock.release").effects) == 2
    assert providers.stock()[order] == 7


def test_a_look_up_finds_only_what_landed(providers, order):
    providers.fault("payment.authorise", "reject")
    with pytest.raises(Declined):
        providers.authorise(order, TEN, key=f"{order}-rejected")
    landed = providers.authorise(order, TEN, key=order)
    found = [
        providers.look_up("payment.authorise", Payment, order=order, key=key)
        for key in (order, f"{order}-rejected", f"{order}-unseen")
    ]
    assert found == [landed, None, None]
    providers.fault("payment.authorise.lookup", "unavailable")
    with pytest.raises(Down):
        providers.look_up("payment.authorise", Payment, order=order, key=order)


def test_payments_follow_their_rules(providers, order):
    paid, voided = (providers.authorise(order, TEN, key=None).id for _ in range(2))
    providers.void(order, voided, key=None)
    charge = providers.capture(order, paid, TEN, key=None).id
    for refused, why in [
        (lambda: providers.capture(order, voided, TEN, key=None), "ended by void"),
        (lambda: providers.capture(order, paid, TEN + 1, key=None), "more than the 10"),
        (lambda: providers.capture("another", paid, TEN, key=None), "has no authorisation"),
        (lambda: providers.void(order, paid, key=None), "ended by charge"),
        (lambda: providers.refund(order, paid, TEN, key=None), "has no charge"),
        (lambda: providers.refund(order, charge, TEN + 1, key=None), "more than the 10"),
    ]:
        with pytest.raises(Declined, match=why):
            refused()
    assert providers.refund(order, charge, TEN, key=None).amount == TEN


def test_a_reservation_is_shipped_or_released_but_not_both(providers, order):
    shipped, released = (providers.reserve(order, "kettle", 1, key=None).id for _ in range(2))
    providers.ship(order, shipped, key=None)
    providers.release(order, released, key=None)
    with pytest.raises(Declined, match="ended by shipment"):
        providers.release(order, shipped, key=None)
    with pytest.raises(Declined, match="ended by release"):
        providers.ship(order, released, key=None)


@pytest.mark.parametrize(
    ("kind", "error", "outcome", "effects"),
    [
        ("reject", Declined, "rejected", 0),
        ("unauthorised", Declined, "unauthorised", 0),
        ("unavailable", Down, "unavailable", 0),
        ("error", httpx.HTTPStatusError, "error", 0),
        ("drop", httpx.RemoteProtocolError, "applied", 2),
    ],
)
def test_a_fault_hits_its_order_as_often_as_asked(providers, order, kind, error, outcome, effects):
    providers.fault("email.confirm", kind, order=order, times=2)
    providers.confirm("another", "ada@example.com", key=None)
    for _ in range(2):
        with pytest.raises(error):
            providers.confirm(order, "ada@example.com", key=None)
    assert len(providers.ledger(order).effects) == effects
    providers.confirm(order, "ada@example.com", key=None)
    assert outcomes(providers, order) == [outcome, outcome, "applied"]


@pytest.mark.parametrize(("kind", "meanwhile"), [("hold", "applied"), ("delay", "pending")])
def test_a_stalled_call_lands_though_its_caller_gave_up(providers, order, kind, meanwhile):
    providers.fault("payment.authorise", kind, order=order)
    with closing(Providers(providers.url, timeout=0.2)) as hasty, pytest.raises(httpx.ReadTimeout):
        hasty.authorise(order, TEN, key=order)
    providers.clear_faults("another")
    assert outcomes(providers, order) == [meanwhile]
    providers.clear_faults(order)
    while outcomes(providers, order) != ["applied"]:
        time.sleep(0.01)
    assert len(providers.ledger(order).effects) == 1


def test_delayed_calls_with_one_key_land_once_after_their_seconds(providers, order):
    providers.fault("payment.authorise", "delay", times=4, seconds=0.2)
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: providers.authorise(order, TEN, key=order), range(4)))
    records = providers.ledger(order)
    (effect,) = records.effects
    assert {reply.id for reply in replies} == {effect.id}
    assert effect.at - records.calls[0].at >= 0.19


def test_a_stalled_call_names_its_process_and_a_pin_outlasts_its_seconds(providers, order):
    other = f"{order}-other"
    assert providers.pin(order) == 0
    for each in (order, other):
        providers.fault("payment.authorise", "delay", order=each, seconds=3)
    with ThreadPoolExecutor() as pool:
        pinned = pool.submit(providers.authorise, order, TEN, key=None)
        while not (stalled := [call for call in providers.stalled() if call.order == order]):
            time.sleep(0.01)
        assert providers.pin(order) == 1
        # This one began later, so the first one's seconds are up when it returns.
        providers.authorise(other, TEN, key=None)
        assert outcomes(providers, order) == ["pending"]
        providers.clear_faults(order)
        assert pinned.result().amount == TEN
    assert [(call.action, call.caller) for call in stalled] == [
        ("payment.authorise", f"saga-shop pid/{os.getpid()}")
    ]
    assert providers.stalled() == []


def test_text_stays_text(providers):
    order = " '; DROP TABLE calls; -- &action=x#\x01é "
    providers.confirm(order, order, key=None)
    assert [effect.args["to"] for effect in providers.ledger(order).effects] == [order]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/actions/stock.reserve", '{"order": "1", "sku": "a", "qty": 0}', 400, "qty"),
        ("POST", "/actions/payment.authorise", '{"order": "1", "amount": "NaN"}', 400, "amount"),
        ("POST", "/actions/stock.reserve", "{", 400, "Invalid JSON"),
        ("POST", "/actions/stock.steal", "{}", 404, "no action 'stock.steal'; there are stock."),
        ("GET", "/actions/stock.reserve", "", 400, "key"),
        ("GET", "/actions/payment.refund?reference=r", "", 400, "order"),
        ("GET", "/actions/payment.refund?reference=r&order=1&key=k", "", 400, "either"),
        ("POST", "/faults", '{"action": "stock.reserve", "kind": "explode"}', 400, "kind"),
        ("POST", "/faults", '{"action": "%s", "kind": "error"}', 404, "no action '%s'"),
        ("POST", "/faults", '{"action": "payment.void.lookup", "kind": "reject"}', 400, "look-up"),
        ("PUT", "/stalled", "", 400, "order"),
        ("PUT", "/stock", '{"kettle": -1}', 400, "kettle"),
    ],
)
def test_a_bad_request_is_told_why(providers, method, path, body, status, cause):
    response = httpx.request(method, providers.url + path, content=body, trust_env=False)
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_an_unreachable_provider_is_down():
    with closing(Providers(f"http://127.0.0.1:{free_port()}")) as nobody, pytest.raises(Down):
        nobody.authorise("1", TEN, key="k")


def test_the_ledger_and_its_keys_outlive_a_kill_and_an_upgrade(tmp_path):
    with closing(sqlite3.connect(tmp_path / "books.db")) as released, released:
        released.execute("CREATE TABLE replies (action, key, args, status, body)")
        released.executemany(
            """INSERT INTO replies VALUES ('tenant.create', ?, '{"order": "0"}', ?, ?)""",
            [("old", 200, '{"id": "tenant-7"}'), ("refused", 422, '{"error": "declined"}')],
        )
    with serving(tmp_path, "--ledger", "books.db") as (process, providers):
        assert providers.url.startswith("http://127.0.0.1:")
        first = providers.reserve("1", "kettle", 1, key="k")
        process.kill()
    with serving(tmp_path, "--ledger", "books.db", "--host", HOST) as (process, providers):
        assert providers.url.startswith(f"http://{HOST}:")
        assert providers.reserve("1", "kettle", 1, key="k") == first
        assert providers.stock()["kettle"] == 999
        assert providers.perform("tenant.create", {"order": "0"}, key="old").id == "tenant-7"
        with pytest.raises(Declined, match="declined"):
            providers.perform("tenant.create", {"order": "0"}, key="refused")
    assert process.returncode == 0
    assert (tmp_path / "books.db").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "Address already in use"),
        (("--port", "0", "--ledger", "missing/books.db"), "Can't keep a ledger in missing"),
        (("--host", ""), "expected an address"),
    ],
)
def test_a_start_that_fails_says_why(tmp_path, flags, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [*COMMAND, "--port", str(taken.getsockname()[1]), *flags]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode != 0
    assert cause in result.stderr
    assert "Traceback" not in result.stderr
