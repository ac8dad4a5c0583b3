"""A small application whose starts are rows in SQL, and whose charges are a list in Redis."""

import os

import sqlalchemy as sa
from celery import Celery
from pydantic import BaseModel, SecretStr
from redis import Redis

from sagas import Ctx, Menu, Plan, Sagas
from tests.api.processes import PATIENCE, eventually

KEY = "c2FnYXMtdGVzdC1rZXktb2YtdGhpcnR5LXR3by1ieXQ="


class Order(BaseModel):
    ref: str
    total: int = 10
    card: SecretStr = SecretStr("none")


class Counter:
    """Tests share a store, so each has a `prefix` for its keys and orders."""

    def __init__(self, store, outbox, prefix="", hints=False, **options):
        self.store, self.url, self.prefix = store, outbox, prefix
        self.app = Celery(broker=store, set_as_current=False)
        self.shop = shop = Sagas(self.app, outbox=outbox, lease=4, secret_keys=[KEY], **options)
        self.redis = redis = Redis.from_url(store, decode_responses=True)

        @shop.irreversible("charge", approval="never")
        def charge(ctx: Ctx, ref: str, total: int, card: SecretStr) -> int:
            redis.rpush("charges", f"{ref} {total} {card.get_secret_value()[::-1]}")
            return total

        @shop.saga("order")
        def order(plan: Plan, given: Order) -> int:
            return plan.do(charge, ref=given.ref, total=given.total, card=given.card)

        @order.locks
        def locks(given: Order) -> list[str]:
            return [f"order:{given.ref}"]

        @shop.planner("assist")
        def assist(menu: Menu, given: Order) -> None:
            menu.offer(charge, ref=given.ref, total=menu.ask(le=given.total), card=given.card)

        @shop.on("start_conflict")
        def page(alert):
            words = (alert.id, alert.run_id, alert.saga, alert.status, alert.reason.code)
            redis.rpush(f"alerts:{alert.key}", " ".join(words))

        self.order, self.assist = order, assist
        self.engine, self.outbox = shop._backend().engine, shop._backend().outbox
        if outbox and not hints:
            self.outbox._after_commit.schedule = lambda *_: None

    def start(self, tx, name, saga=None, **fields):
        key = self.prefix + name
        return (saga or self.order).start_on_commit(tx, Order(ref=key, **fields), key=key)

    def _ours(self, texts):
        return sorted(
            text.removeprefix(self.prefix) for text in texts if text.startswith(self.prefix)
        )

    def started(self):
        return self._ours(self.redis.hkeys("sagas:{sagas}:starts"))

    def charges(self):
        """Once every run has ended: each as its order and total."""
        for name in self.started():
            run = self.shop.find(key=self.prefix + name)
            assert run.wait(PATIENCE).status == "completed"
            assert run.verify() == []
        lines = self._ours(self.redis.lrange("charges", 0, -1))
        return [line.rpartition(" ")[0] for line in lines]

    def alerts(self, name):
        found = eventually(lambda: self.redis.lrange(f"alerts:{self.prefix}{name}", 0, -1))
        return [line.split() for line in found]

    def sql(self, text):
        with self.outbox.database.engine.begin() as connection:
            result = connection.execute(sa.text(text))
            return result.all() if result.returns_rows else None

    def rows(self):
        return self._ours(key for (key,) in self.sql("SELECT key FROM sagas_outbox"))

    def relay(self):
        """A keeper's round, once the time has passed for which others had taken rows."""
        self.sql("UPDATE sagas_outbox SET due_at = 0 WHERE due_at IS NOT NULL")
        return self.outbox.tick(self.engine)

    def close(self):
        self.outbox.database.close()
        self.engine.store.close()
        self.redis.close()


if "COUNTER_STORE" in os.environ:
    # With no outbox, so that the tests say when a row is relayed.
    app = Counter(os.environ["COUNTER_STORE"], None).app
