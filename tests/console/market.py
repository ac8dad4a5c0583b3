"""An app on a real Redis, whose messages are worked in the test's own process."""

import secrets
import time
from collections import defaultdict, deque
from decimal import Decimal

from celery import Celery
from pydantic import BaseModel

from sagas import Client, Ctx, Landed, Menu, NotLanded, Plan, Rejected, RetryPolicy, Sagas
from sagas.core.messages import CallMessage
from sagas.engine.keeper import Keeper

ONCE = RetryPolicy(times=0)
UNSERVED = "unserved"
STATES = {
    "completed": {},
    "compensated": {"capture": "reject"},
    "approval": {},
    "unknown": {"confirm": "lose"},
    "undo_failed": {"capture": "reject", "release": "reject"},
    "past_the_wall": {"confirm": "reject"},
    "signal": {},
    "queued": {},
}


class Order(BaseModel):
    ref: str
    total: Decimal = Decimal(90)
    note: str = ""


class Charge(BaseModel):
    id: str
    amount: Decimal


class Market:
    """A test may define more steps and sagas on `shop`. Nothing runs until `work` is called."""

    def __init__(self, url, **options):
        self.url, self.namespace = url, f"t{secrets.token_hex(4)}"
        self.app = Celery("market", broker="memory://", set_as_current=False)
        options = {"lease": 2, "secret_keys": [secrets.token_urlsafe(32) + "="], **options}
        self.shop = Sagas(self.app, store=url, namespace=self.namespace, **options)
        self.client = Client(url, namespace=self.namespace, archive=options.get("archive"))
        self.ledger = defaultdict(list)
        """What the provider did for each order's `ref`: "reserve", "capture", "refund", ..."""
        self.faults = defaultdict(dict)
        """For a `ref` and an action: "reject" (and any words), "drop" the request, or "lose" the
        reply."""
        self._mail = deque()
        self.shop._publisher.send = lambda mail, receipt: self._mail.append((mail, receipt))
        self.shop._publisher.is_empty = lambda queue: False
        self._define()

    def make(self, state="completed", *, key=None, note="", **faults):
        """A run in one of `STATES`. Its `ref` is its key. An approval needs the role "finance"."""
        ref = key or f"{state}-{secrets.token_hex(3)}"
        self.faults[ref] = STATES[state] | faults
        saga = {"signal": self.preorder, "queued": self.stocktake}.get(state, self.order)
        total = 900 if state == "approval" else 90
        run = saga.start(Order(ref=ref, total=total, note=note), key=ref)
        return run if state == "queued" else self.settle(run)

    def every_state(self):
        return {state: self.make(state) for state in STATES}

    def step(self):
        """Work one message. False if there was none."""
        if not self._mail:
            return False
        mail, receipt = self._mail.popleft()
        if not isinstance(mail, CallMessage):
            self.shop._deliver(mail)
        elif receipt.queue != UNSERVED:
            self.shop._executor.handle(mail, receipt, "worker@market", secrets.token_hex(8), None)
        return True

    def work(self):
        """Do all that is due now."""
        Keeper(self.shop._backend().engine).tick()
        while self.step():
            pass

    def settle(self, run):
        """Work until the run has ended, or waits for a person or a signal."""
        deadline = time.monotonic() + 20
        while True:
            self.work()
            report = run.report()
            if report.status.settled or any(w.kind == "signal" for w in report.waits):
                return run
            assert time.monotonic() < deadline, f"the run is still {report.status}"
            time.sleep(0.005)

    def call(self, ref, action):
        fault = self.faults[ref].get(action) or ""
        if fault.startswith("reject"):
            raise Rejected(fault)
        if fault != "drop":
            self.ledger[ref].append(action)
        if fault:
            raise ConnectionResetError("the line went dead")

    def _define(self):
        shop, call = self.shop, self.call

        @shop.compensable("stock.reserve", idempotent=True, settle=0, retry=ONCE)
        def reserve(ctx: Ctx, ref: str, note: str) -> str:
            call(ref, "reserve")
            return note

        @reserve.undo(idempotent=True, when_unknown=True, retry=ONCE)
        def release(ctx: Ctx, ref: str) -> None:
            call(ref, "release")

        @shop.pivot("payment.capture", settle=0, retry=ONCE)
        def capture(ctx: Ctx, ref: str, amount: Decimal, note: str) -> Charge:
            call(ref, "capture")
            return Charge(id="ch_1", amount=amount)

        @capture.approval(role="finance")
        def is_large(amount: Decimal) -> bool:
            return amount > 150

        @capture.probe()
        def find_charge(ctx: Ctx, ref: str, amount: Decimal) -> Landed[Charge] | NotLanded:
            landed = "capture" in self.ledger[ref]
            return Landed(Charge(id="ch_found", amount=amount)) if landed else NotLanded()

        @capture.remedy(idempotent=True)
        def refund(ctx: Ctx, ref: str) -> None:
            call(ref, "refund")

        @shop.retriable("email.confirm", settle=0, retry=ONCE)
        def confirm(ctx: Ctx, ref: str, charge: str) -> None:
            call(ref, "confirm")

        @shop.readonly("stock.count", queue=UNSERVED)
        def count(ctx: Ctx, ref: str) -> int:
            return len(ref)

        @shop.saga("order")
        def order(plan: Plan, o: Order) -> Charge:
            plan.do(reserve, ref=o.ref, note=o.note)
            charge = plan.do(capture, ref=o.ref, amount=o.total, note=o.note)
            plan.do(confirm, ref=o.ref, charge=charge.id)
            return charge

        @shop.saga("preorder")
        def preorder(plan: Plan, o: Order) -> None:
            plan.wait_for("printed", timeout=3600)
            plan.do(reserve, ref=o.ref, note=o.note)

        @shop.saga("stocktake")
        def stocktake(plan: Plan, o: Order) -> int:
            return plan.do(count, ref=o.ref)

        @shop.planner("fulfilment", unknown_steps="drop")
        def fulfilment(menu: Menu, o: Order) -> None:
            menu.offer(reserve, ref=o.ref, note=menu.ask(max_length=80))
            charge = menu.offer(capture, ref=o.ref, amount=o.total, note=o.note)
            with menu.optional():
                menu.offer(confirm, ref=o.ref, charge=charge.id)

        self.reserve, self.capture, self.confirm = reserve, capture, confirm
        self.order, self.preorder, self.stocktake = order, preorder, stocktake
        self.fulfilment = fulfilment
