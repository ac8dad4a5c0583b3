"""An app on a real Redis, whose calls are made by the test itself, in its own process."""

import itertools
from collections import Counter

from celery import Celery

from sagas import Landed, NotLanded, Plan, Rejected, RetryPolicy, Sagas
from sagas.core.messages import CallMessage, decode_message
from sagas.engine.ports import SendReceipt
from tests.cli.desk import data, error, sagas

ONCE = RetryPolicy(times=0)
_numbers = itertools.count()


class Depot:
    def __init__(self, store, archive=None):
        namespace = f"depot{next(_numbers)}"
        app = Celery(namespace, broker="memory://", set_as_current=False)
        self.shop = shop = Sagas(
            app, store=store, namespace=namespace, archive=archive, retention=0
        )
        self.backend = shop._backend()
        self.flags = ("--store", store, "--namespace", namespace)
        self.flags += ("--archive", archive) if archive else ()
        self.faults, self.ledger = {}, Counter()

        def call(action, ref):
            fault = self.faults.get(ref, {}).get(action)
            if fault == "reject":
                raise Rejected(f"{action} said no to {ref}")
            if fault != "drop":
                self.ledger[action, ref] += 1
            if fault:
                raise ConnectionResetError("the line went dead")

        @shop.compensable("reserve", idempotent=True)
        def reserve(ctx, ref: str) -> None:
            call("reserve", ref)

        @reserve.undo(idempotent=True)
        def release(ctx, ref: str) -> None:
            call("release", ref)

        @shop.pivot("capture", approval="never", settle=0, retry=ONCE)
        def capture(ctx, ref: str) -> None:
            call("capture", ref)

        @capture.probe()
        def find_charge(ctx, ref: str) -> Landed[None] | NotLanded:
            if "probe" in self.faults.get(ref, {}):
                raise ConnectionResetError("the look-up is down")
            return Landed(None) if self.ledger["capture", ref] else NotLanded()

        @shop.retriable("confirm", settle=0, retry=ONCE)
        def confirm(ctx, ref: str) -> None:
            if "overlap" in self.faults.get(ref, {}):
                self.work()
            call("confirm", ref)

        @shop.retriable("ship", settle=0, retry=ONCE)
        def ship(ctx, ref: str) -> None:
            if "overlap" in self.faults.get(ref, {}):
                self.work()
            call("ship", ref)

        @shop.readonly("is_gift")
        def is_gift(ctx, ref: str) -> bool:
            return ref == "gift"

        @shop.saga("order")
        def order(plan: Plan, ref: str) -> None:
            for step in (reserve, capture, confirm):
                plan.do(step, ref=ref)

        @shop.saga("basket")
        def basket(plan: Plan, refs: list[str]) -> None:
            def line(ref):
                plan.choose(plan.do(is_gift, ref=ref), lambda: plan.do(reserve, ref=ref))

            plan.map(refs, line)

        @shop.saga("dispatch")
        def dispatch(plan: Plan, ref: str) -> None:
            plan.do(capture, ref=ref)
            plan.parallel(lambda: plan.do(confirm, ref=ref), lambda: plan.do(ship, ref=ref))

        self.reserve, self.basket, self.sagas = reserve, basket, {"dispatch": dispatch}
        self.sagas["order"] = order

    def start(self, key, saga="order", **faults):
        self.faults[key] = faults
        return self.sagas[saga].start(key, key=key)

    def work(self):
        """Makes every call that is owed, and those that follow."""
        redis = self.backend.redis
        while owed := redis.command("ZRANGE", redis.keys.messages, 0, -1):
            for message in map(decode_message, owed):
                if isinstance(message, CallMessage):
                    self.shop._executor.handle(message, SendReceipt("celery", 0), "worker", "task")
            redis.drop_messages(owed)

    def archive(self, run, *, remove):
        archive, engine = self.backend.archive, self.backend.engine
        (archive._move if remove else archive._save)(engine, run.id)
        assert bool(self.backend.redis.tombstones.at(run.id)) == remove

    def cli(self, *words, status=0):
        return sagas(*self.flags, *words, status=status)

    def data(self, *words, status=0):
        return data(*self.flags, *words, status=status)

    def error(self, *words, status=2):
        return error(*self.flags, *words, status=status)
