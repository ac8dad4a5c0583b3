"""The Stripe steps, on the real client and the engine in memory."""

import multiprocessing
import subprocess
import sys
from collections import Counter
from datetime import timedelta
from decimal import Decimal

import pytest
from celery import Celery

from sagas import Catalogue, Ctx, InvalidPlan, Plan, Rejected, Sagas, Unavailable
from sagas.contrib.stripe import Customer, Payment, Refund, StripeSteps
from sagas.testing import Harness
from tests.contrib.stripe_server import BANK, CARD, DAY, DECLINED, SECURE, StripeServer, client_at

CUSTOMERS, INTENTS, REFUNDS = "POST /v1/customers", "POST /v1/payment_intents", "POST /v1/refunds"
CONFIRM, CAPTURE, CANCEL = "POST .*/confirm", "POST .*/capture", "POST .*/cancel"
NINE = {"amount": 900, "currency": "usd"}


@pytest.fixture(scope="module")
def _server():
    with StripeServer() as server:
        yield server


@pytest.fixture
def server(_server):
    _server.reset()
    return _server


class Shop:
    """Each saga's input is a payment method. `ship` is last, so that a test can fail it."""

    def __init__(self, client, **options):
        self.sagas = sagas = Sagas(Celery(set_as_current=False))
        self.steps = steps = StripeSteps(client, **{"approval": "never"} | options)
        sagas.include(steps)

        @sagas.readonly("ship")
        def ship(ctx: Ctx) -> None:
            pass

        @sagas.saga("order")
        def order(plan: Plan, card: str) -> Payment:
            customer = plan.do(steps.create_customer, email="ada@example.com")
            hold = plan.do(steps.authorize, **NINE, payment_method=card, customer=customer.id)
            paid = plan.do(steps.capture, payment=hold.id)
            plan.do(ship)
            return paid

        @sagas.saga("sale")
        def sale(plan: Plan, card: str) -> Payment:
            paid = plan.do(steps.charge, **NINE, payment_method=card)
            plan.do(ship)
            return paid

        @sagas.saga("rebate")
        def rebate(plan: Plan, card: str) -> Refund:
            customer = plan.do(steps.create_customer)
            paid = plan.do(steps.charge, **NINE, payment_method=card, customer=customer.id)
            refund = plan.do(steps.refund, payment=paid.id, amount=200)
            plan.do(ship)
            return refund

        self.ship, self.order, self.sale, self.rebate = ship, order, sale, rebate
        self.h = Harness(sagas)

    def run(self, saga, card=CARD, *, fails=False):
        if fails:
            self.h.fail(self.ship, Rejected("out of stock"))
        return self.h.run(getattr(self, saga), card)

    def wait(self, report):
        return self.h.get(report.run_id).wait()


@pytest.fixture
def shop(server):
    return Shop(server.client())


WHOLE = {
    "order": ["customer", "hold 900", "capture 900"],
    "sale": ["charge 900"],
    "rebate": ["customer", "charge 900", "refund 200"],
}


@pytest.mark.parametrize("saga", WHOLE)
def test_whatever_happens_each_effect_is_made_once_and_the_status_is_true(server, shop, saga):
    statuses = Counter()
    for case in shop.h.explore(getattr(shop, saga), CARD, reset=server.reset):
        status, counts = case.report.status, Counter(server.ledger)
        statuses[status] += 1
        assert max(counts.values(), default=1) == 1, case
        if status == "completed":
            assert server.ledger == WHOLE[saga], case
        elif status.ended:
            paid = sum(each["amount_received"] for each in server.all("payment_intent"))
            assert paid == sum(each["amount"] for each in server.all("refund")), case
            assert not server.all("payment_intent", status="requires_capture"), case
            assert not server.all("customer"), case
            assert (status == "compensated") == (paid == 0), case
        else:
            assert status == "needs_human", case
            assert case.report.reason.code in ("compensation_failed", "step_error"), case
    assert statuses["completed"] and statuses["compensated"] and statuses["partly_compensated"]


def test_outputs_are_small_and_objects_carry_the_key(server, shop):
    steps, tag = shop.steps, {"order": "7"}
    customer = steps.create_customer(Ctx(key="a"), "zoë@example.com", "Zoë", tag)
    paid = steps.charge(Ctx(key="b"), 900, "usd", CARD, customer.id, "A kettle", tag)
    refund = steps.refund(Ctx(key="c"), paid.id, metadata=tag)
    assert customer == Customer(id="cus_1")
    assert (paid, refund) == (Payment(id="pi_2", **NINE), Refund(id="re_3", **NINE))
    assert [each["metadata"] for each in server.objects.values()] == [
        {"order": "7", "saga_key": key} for key in "abc"
    ]
    assert {"name": "Zoë", "email": "zoë@example.com"}.items() <= server.get("cus_1").items()
    assert server.all("payment_intent", customer="cus_1", description="A kettle")


def test_part_of_a_hold_can_be_captured(server, shop):
    hold = shop.steps.authorize(Ctx(key="hold"), **NINE, payment_method=CARD)
    paid = shop.steps.capture(Ctx(), hold.id, amount=600)
    assert (paid.amount, server.ledger) == (600, ["hold 900", "capture 600"])


def test_a_failure_after_the_capture_refunds_it_and_passes_over_the_spent_hold(server, shop):
    report = shop.run("order", fails=True)
    assert (report.status, report.remedied) == ("partly_compensated", ["stripe.capture"])
    assert server.ledger == [*WHOLE["order"], "refund 900", "delete"]


@pytest.mark.parametrize("saga", ["order", "sale"])
def test_as_a_pivot_the_payment_is_kept(server, saga):
    report = Shop(server.client(), pivot=True).run(saga, fails=True)
    assert (report.status, server.ledger) == ("needs_human", WHOLE[saga])


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize(("saga", "step"), [("order", "authorize"), ("sale", "charge")])
@pytest.mark.parametrize("card", [DECLINED, SECURE])
def test_a_card_that_does_not_pay_needs_no_person(server, shop, card, saga, step, crash):
    if crash:
        shop.h.crash(getattr(shop.steps, step))
    report = shop.run(saga, card)
    assert report.status == "compensated"
    assert set(server.ledger) <= {"customer", "delete"}
    [intent] = server.all("payment_intent")
    assert intent["status"] in ("canceled", "requires_payment_method")


@pytest.mark.parametrize(
    ("card", "off_session", "said"),
    [
        (DECLINED, False, r"\(card_declined, generic_decline\)"),
        (SECURE, False, r"cancelled \(authentication_required\)"),
        (SECURE, True, r"\(authentication_required, "),
    ],
)
def test_a_rejection_gives_stripes_code(shop, card, off_session, said):
    with pytest.raises(Rejected, match=said):
        shop.steps.charge(Ctx(), **NINE, payment_method=card, off_session=off_session)


def test_a_payment_that_needs_the_customer_is_not_rejected_until_it_is_cancelled(server, shop):
    server.fault(CANCEL, 429)
    assert shop.run("sale", SECURE).status == "compensated"
    assert [each["status"] for each in server.all("payment_intent")] == ["canceled"]


@pytest.mark.parametrize("status", [429, 401, 403, 409, 503])
@pytest.mark.parametrize(
    ("saga", "request_"),
    [
        *(("order", each) for each in (CUSTOMERS, INTENTS, CONFIRM, CAPTURE, REFUNDS, "DELETE .*")),
        *(("rebate", each) for each in (CONFIRM, REFUNDS)),
    ],
)
def test_a_refusal_after_a_lost_reply_hides_no_effect(server, shop, saga, request_, status):
    server.fault(request_, "drop")
    server.fault(request_, status, times=2)
    assert shop.run(saga, fails=True).status == "partly_compensated"
    assert server.ledger == [*WHOLE[saga], f"refund {900 if saga == 'order' else 700}", "delete"]


@pytest.mark.parametrize(("saga", "request_"), [("sale", CONFIRM), ("order", CAPTURE)])
def test_a_lost_reply_and_then_a_lasting_rate_limit_is_settled_by_the_probe(
    server, shop, saga, request_
):
    server.fault(request_, "drop")
    server.fault(request_, 429, times=99)
    assert (shop.run(saga).status, server.ledger) == ("completed", WHOLE[saga])


def test_the_client_keeps_its_retries_for_other_callers(server):
    client = server.client()
    Shop(client).run("sale")
    server.fault(CUSTOMERS, "drop")
    assert client.v1.customers.create().id


@pytest.mark.parametrize("fault", ["drop", "500 before", "500 after", 429])
def test_an_outage_before_the_confirmation_leaves_no_doubt(server, shop, fault):
    server.fault(INTENTS, fault, times=99)
    assert (shop.run("sale").status, server.ledger) == ("compensated", [])


def test_a_refused_connection_did_nothing_but_an_older_error_proves_nothing(server):
    with StripeServer() as gone:
        steps = StripeSteps(gone.client())
    with pytest.raises(Unavailable):
        steps.create_customer(Ctx())
    server.fault(CUSTOMERS, "drop")
    try:
        raise ConnectionRefusedError
    except OSError:
        with pytest.raises(Exception, match="communicating with Stripe") as caught:
            StripeSteps(server.client()).create_customer(Ctx())
    assert not isinstance(caught.value, Unavailable)


def test_a_key_that_was_used_with_other_parameters_is_no_rejection(shop):
    shop.steps.create_customer(Ctx(), name="Ada")
    with pytest.raises(Exception, match="Stripe says") as caught:
        shop.steps.create_customer(Ctx(), name="Bob")
    assert not isinstance(caught.value, Rejected | Unavailable)


@pytest.mark.parametrize(
    ("saga", "request_"), [("sale", CONFIRM), ("order", CAPTURE), ("rebate", REFUNDS)]
)
def test_the_probe_finds_the_effect_behind_a_stored_500(server, shop, saga, request_):
    server.fault(request_, "500 after")
    assert (shop.run(saga).status, server.ledger) == ("completed", WHOLE[saga])


@pytest.mark.parametrize("saga", ["order", "sale", "rebate"])
def test_the_probe_finds_the_remedy_behind_a_stored_500(server, shop, saga):
    server.fault(REFUNDS, None, times=saga == "rebate")
    server.fault(REFUNDS, "500 after")
    assert shop.run(saga, fails=True).status == "partly_compensated"
    assert sum(each["amount"] for each in server.all("refund")) == 900


@pytest.mark.parametrize("completed", [True, False])
def test_a_500_is_not_written_off_while_stripe_may_complete_it(server, completed):
    shop = Shop(server.client(), accepts=timedelta(hours=5))
    server.fault(CONFIRM, "500 before")
    with shop.h:
        run = shop.sale.start(CARD)
        shop.h.advance(timedelta(hours=4))
        assert run.report().status == "running"
        if completed:
            server.settle("pi_1")
        status = run.wait().status
    assert (status, server.ledger) == (
        ("completed", ["charge 900"]) if completed else ("compensated", [])
    )


@pytest.mark.parametrize("fault", ["500 before", "500 after"])
def test_a_hold_behind_a_500_is_cancelled(server, shop, fault):
    server.fault(CONFIRM, fault)
    assert shop.run("order").status == "compensated"
    assert [each["status"] for each in server.all("payment_intent")] == ["canceled"]


def test_a_customer_behind_a_500_goes_to_a_person(server, shop):
    server.fault(CUSTOMERS, "500 after")
    assert (shop.run("order").reason.code, server.ledger) == ("unknown_outcome", ["customer"])


def test_after_a_day_the_probe_is_asked_and_the_key_is_not_trusted(server, shop):
    with shop.h:
        server.fault(CONFIRM, "drop")
        run = shop.sale.start(CARD)
        shop.h.advance(0.1)
        run.pause()
        assert server.ledger == ["charge 900"]
        shop.h.advance(DAY)
        server.now += DAY
        run.resume()
        assert (run.wait().status, server.ledger) == ("completed", ["charge 900"])
    assert server.requests[-1] == "GET /v1/payment_intents"


@pytest.mark.parametrize(("newer", "status"), [(250, "completed"), (1000, "needs_human")])
def test_a_probe_reads_many_pages_and_never_guesses_at_the_rest(server, shop, newer, status):
    def crowd():
        for _ in range(newer):
            server.new("pi", "payment_intent")

    server.fault(CONFIRM, "500 after")
    with shop.h:
        run = shop.sale.start(CARD)
        shop.h.advance(0.1)
        crowd()
        assert (run.wait().status, server.ledger) == (status, ["charge 900"])


@pytest.mark.parametrize(("works", "status"), [(True, "completed"), (False, "compensated")])
def test_a_bank_debit_is_waited_for(server, shop, works, status):
    report = shop.run("sale", BANK)
    assert (report.status, server.ledger) == ("running", [])
    server.settle("pi_1", works)
    assert (shop.wait(report).status, server.ledger) == (status, ["charge 900"] * works)


def test_a_webhook_can_complete_a_debit(server, shop):
    with shop.h:
        report = shop.run("sale", BANK)
        key = server.get("pi_1")["metadata"]["saga_key"]
        shop.sagas.complete(key, {"id": "pi_1", **NINE})
        assert shop.wait(report).status == "completed"


def test_a_debit_that_outlasts_accepts_goes_to_a_person(server):
    shop = Shop(server.client(), accepts=600)
    assert shop.wait(shop.run("sale", BANK)).status == "needs_human"
    assert len(server.all("payment_intent")) == 1


def test_a_hold_that_is_processing_is_read_afresh(server, shop):
    with shop.h:
        run = shop.order.start(BANK)
        shop.h.advance(5)
        server.settle("pi_2")
        assert (run.wait().status, server.ledger) == ("completed", WHOLE["order"])


@pytest.mark.parametrize(
    ("saga", "works", "status"),
    [
        ("sale", True, "partly_compensated"),
        ("sale", False, "needs_human"),
        ("order", True, "partly_compensated"),
        ("rebate", True, "completed"),
    ],
)
def test_a_pending_refund_is_waited_for(server, shop, saga, works, status):
    server.refund_status = "pending"
    report = shop.run(saga, fails=saga != "rebate")
    assert not report.status.ended and not report.remedied
    [refund] = server.all("refund")
    server.settle(refund["id"], works)
    assert shop.wait(report).status == status
    assert server.all("refund") == [refund]


def test_a_refund_that_fails_at_once_leaves_the_payment_standing(server, shop):
    server.refund_status = "failed"
    report = shop.run("sale", fails=True)
    assert (report.reason.code, report.standing) == ("compensation_failed", ["stripe.charge"])


@pytest.mark.parametrize(("by_hand", "ours"), [(300, ["refund 600"]), (900, [])])
def test_the_remedy_refunds_only_what_is_left(server, shop, by_hand, ours):
    server.fault(CONFIRM, lambda: server.create_refund("pi_1", by_hand))
    assert shop.run("sale", fails=True).remedied == ["stripe.charge"]
    assert server.ledger == ["charge 900", f"refund {by_hand}", *ours]


@pytest.mark.parametrize("crash", [False, True])
def test_an_expired_hold_fails_the_capture_and_counts_as_released(server, shop, crash):
    server.fault(CONFIRM, lambda: server.cancel("pi_2"))
    if crash:
        shop.h.crash(shop.steps.capture, when="before_effect")
    assert shop.run("order").status == "compensated"
    assert server.ledger == ["customer", "hold 900", "release", "delete"]


@pytest.mark.parametrize(
    ("crash", "code"), [(False, "compensation_failed"), (True, "unknown_outcome")]
)
def test_someone_elses_capture_is_neither_claimed_nor_refunded(server, shop, crash, code):
    server.fault(CONFIRM, lambda: server.capture("pi_2"))
    if crash:
        shop.h.crash(shop.steps.capture, when="before_effect")
    assert (shop.run("order").reason.code, server.ledger) == (code, WHOLE["order"])


def test_an_undo_succeeds_if_its_object_goes_while_it_looks(server, shop):
    shop.h.fail(shop.steps.capture, Rejected("no"))
    server.fault("GET /v1/payment_intents/.*", lambda: server.cancel("pi_2"))
    server.fault("GET /v1/subscriptions", lambda: server.delete_customer("cus_1"))
    assert shop.run("order").status == "compensated"
    assert server.ledger == ["customer", "hold 900", "release", "delete"]


@pytest.mark.parametrize("use", ["subscription", "payment_method", "balance"])
def test_a_customer_that_has_been_put_to_use_is_not_deleted(server, shop, use):
    def put_to_use():
        if use == "balance":
            server.get("cus_1")["balance"] = -500
        else:
            server.new("x", use, customer="cus_1")

    server.fault(CONFIRM, put_to_use)
    report = shop.run("order", DECLINED)
    assert (report.reason.code, server.ledger) == ("compensation_failed", ["customer"])
    assert use.replace("_", " ") in report.reason.text


@pytest.mark.parametrize(
    "wrong",
    [{"amount": each} for each in (9.0, 9.5, Decimal(900), "900", True, 0, -1)]
    + [{"customer": ""}],
    ids=str,
)
def test_an_amount_is_a_whole_number_of_minor_units_and_an_id_is_not_empty(server, shop, wrong):
    with pytest.raises(InvalidPlan, match=next(iter(wrong))):

        @shop.sagas.saga("wrong")
        def saga(plan: Plan, _: int) -> None:
            plan.do(shop.steps.charge, **NINE | wrong, payment_method=CARD)


@pytest.mark.parametrize("amount", [900.0, Decimal(900), "900"], ids=repr)
def test_an_untyped_amount_is_checked_before_the_call(server, shop, amount):
    @shop.sagas.saga("untyped")
    def saga(plan: Plan, given: dict) -> None:
        plan.do(shop.steps.charge, amount=given["amount"], currency="usd", payment_method=CARD)

    assert shop.h.run(saga, {"amount": amount}).status != "completed"
    assert server.requests == []


def test_a_rule_replaces_the_shared_approval_for_its_own_step(server):
    sagas = Sagas(Celery(set_as_current=False))
    sagas.include(steps := StripeSteps(server.client(), approval="never"))

    @steps.refund.approval(role="finance")
    def is_large(amount: int | None) -> bool:
        return amount is None or amount > 500

    @sagas.saga("rebate")
    def rebate(plan: Plan, amount: int) -> None:
        paid = plan.do(steps.charge, **NINE, payment_method=CARD)
        plan.do(steps.refund, payment=paid.id, amount=amount)

    assert Harness(sagas).run(rebate, 500).status == "completed"
    assert Harness(sagas).run(rebate, 501).status == "awaiting_approval"
    assert server.ledger == ["charge 900", "refund 500", "charge 900"]
    with pytest.raises(InvalidPlan, match="declared twice"):
        steps.refund.approval()(is_large)


def test_approval_is_asked_only_where_money_moves(server):
    assert Shop(server.client(), approval="always").run("order").status == "awaiting_approval"
    assert server.ledger == ["customer", "hold 900"]


def test_a_function_gives_each_tenant_its_client(server):
    shop = Shop(lambda ctx: client_at(ctx.meta["url"]))
    with StripeServer() as other:
        shop.h.fail(shop.ship, Rejected("no"))
        shop.h.run(shop.sale, CARD, meta={"url": other.url})
    assert (server.requests, other.ledger) == ([], ["charge 900", "refund 900"])


def test_a_forked_process_does_not_use_its_parents_connection(server):
    client = server.client()
    steps = StripeSteps(client)
    client.v1.customers.create()
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=steps.create_customer, args=[Ctx(key="child")])
    child.start()
    child.join()
    steps.create_customer(Ctx(key="parent"))
    assert server.peers[0] == server.peers[2] != server.peers[1]


def test_two_accounts_fit_in_one_app(server):
    both = Catalogue()
    both.include(StripeSteps(server.client()))
    both.include(eu := StripeSteps(server.client(), prefix="eu", queue="pay", timeout=20))
    policies = [each.settings.policy for each in eu.charge._definition.actions.values()]
    assert eu.charge.name == "eu.charge"
    assert [(each.queue, each.timeout) for each in policies] == [("pay", 20_000)] * 2


def test_wrong_options_are_explained_and_a_key_is_not_shown(server):
    with pytest.raises(InvalidPlan, match=r"takes a stripe\.StripeClient") as caught:
        StripeSteps("sk_test_dummy")
    assert "sk_test" not in str(caught.value)
    for options in ({"pivot": "yes"}, {"accepts": -1}, {"qeue": "pay"}):
        with pytest.raises(InvalidPlan, match=next(iter(options))):
            StripeSteps(server.client(), **options)


@pytest.mark.parametrize("key", ["sk_test_dummy\n", "sk_test_dummy\r\n", "sk_test_dummy\u200b"])
def test_a_key_that_no_header_can_hold_is_never_shown_and_leaves_no_doubt(server, caplog, key):
    shop = Shop(client_at(server.url, key))
    report = shop.run("order")
    assert "sk_test" not in repr([report, *shop.h.get(report.run_id).journal(), caplog.text])
    assert (report.reason.code, server.requests) == ("step_error", [])
    assert "line break" in report.reason.text


def test_the_missing_extra_is_named():
    code = "import sys; sys.modules['stripe'] = None; import sagas.contrib.stripe"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'celery-sagas[stripe]'" in done.stderr
