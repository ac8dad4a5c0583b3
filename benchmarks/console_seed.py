"""A crowded Redis, made quickly: a few real runs, and copies of them made by Redis."""

import base64
import random
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from celery import Celery

from sagas import Ctx, Plan, Rejected, RetryPolicy, Run, Sagas, Status
from sagas.core.messages import CallMessage, decode_message
from sagas.engine.keeper import Keeper
from sagas.engine.ports import SendReceipt

SPACING_MS = 1_000
SHARES = {"completed": 860, "declined": 50, "large": 40, "lost": 30, "stuck": 10, "late": 10}
"""Of 1,000 runs, so 50 are parked and 40 await approval."""
STATUSES = {
    "completed": Status.COMPLETED,
    "declined": Status.COMPENSATED,
    "large": Status.AWAITING_APPROVAL,
    "lost": Status.NEEDS_HUMAN,
    "stuck": Status.NEEDS_HUMAN,
    "late": Status.NEEDS_HUMAN,
}
_PATIENCE_SECONDS = 120
_COPY = """
local prefix = ARGV[1]
for model, id, key, at in string.gmatch(ARGV[2], '(%S+) (%S+) (%S+) (%S+)') do
  local run = prefix .. 'run:' .. id
  redis.call('COPY', prefix .. 'run:' .. model, run)
  local header, status = unpack(redis.call('HMGET', run, 'header', 'status'))
  header = header:gsub(model, id, 1):gsub('"key":"[^"]*"', '"key":"' .. key .. '"', 1)
  header = header:gsub('"started_at":%d+', '"started_at":' .. at, 1)
  redis.call('HSET', run, 'header', header)
  redis.call('HSET', prefix .. 'starts', key, id .. ' copy')
  for _, index in ipairs({'all', 'saga:order', 'status:' .. status}) do
    redis.call('ZADD', prefix .. index, 0, id)
  end
end
"""


def key_of(number: int) -> str:
    return f"order-{number}"


class Shop:
    """A run's input is one of `SHARES`, and says how it fares. A long run has `steps` steps."""

    def __init__(self, url: str, steps: int) -> None:
        app = Celery("console", broker="memory://", set_as_current=False)
        self.sagas = shop = Sagas(app, store=url, namespace="bench", durability="trust")
        once = RetryPolicy(times=0)

        @shop.compensable("stock.reserve", idempotent=True)
        def reserve(ctx: Ctx, fate: str) -> None: ...

        @reserve.undo(idempotent=True, retry=once)
        def release(ctx: Ctx, fate: str) -> None:
            if fate == "stuck":
                raise Rejected("the warehouse has no such hold")

        @shop.pivot("payment.capture", idempotent=True)
        def capture(ctx: Ctx, fate: str) -> None:
            if fate in ("declined", "stuck"):
                raise Rejected("the card was declined")

        @capture.approval(role="finance")
        def is_large(fate: str) -> bool:
            return fate == "large"

        @capture.remedy(idempotent=True)
        def refund(ctx: Ctx, fate: str) -> None: ...

        @shop.retriable("email.confirm", settle=0, retry=once)
        def confirm(ctx: Ctx, fate: str) -> None:
            if fate in ("lost", "late"):
                raise Rejected("no such address") if fate == "late" else ConnectionResetError()

        @shop.saga("order")
        def order(plan: Plan, fate: str) -> None:
            for step in (reserve, capture, confirm):
                plan.do(step, fate=fate)

        @shop.saga("bulk-order")
        def bulk(plan: Plan, fate: str) -> None:
            for index in range(steps - 2):
                plan.do(reserve.named(f"reserve-{index}"), fate=fate)
            for step in (capture, confirm):
                plan.do(step, fate=fate)

        self.order, self.bulk = order, bulk
        self._backend = shop._backend()
        assert self._backend.redis
        self._store = self._backend.redis

    def make(self, saga: Any, fate: str) -> Run[Any]:
        """A real run, worked in this process."""
        run: Run[Any] = saga.start(fate, key=f"{saga.name}-{fate}-model")
        give_up, store = time.monotonic() + _PATIENCE_SECONDS, self._store
        while run.summary().status is not STATUSES[fate]:
            if time.monotonic() > give_up:
                raise RuntimeError(f"run {run.key} is still {run.summary().status}")
            Keeper(self._backend.engine).tick()
            while owed := store.command("ZRANGE", store.keys.messages, 0, -1):
                for message in map(decode_message, owed):
                    if isinstance(message, CallMessage):
                        self.sagas._executor.handle(
                            message, SendReceipt("celery", 0), "bench", "bench"
                        )
                store.drop_messages(owed)
        return run

    def multiply(self, models: dict[str, Run[Any]], count: int) -> None:
        """The copies are older than the models. They have no journals and no timers."""
        copies, prefix = self._copies(models, count), self._store.keys.all.removesuffix("all")
        while batch := " ".join(islice(copies, 2_000)):
            self._store.command("EVAL", _COPY, 0, prefix, batch)

    def _copies(self, models: dict[str, Run[Any]], count: int) -> Iterator[str]:
        chance = random.Random(7)
        end = int(min(run.summary().started_at for run in models.values()).timestamp() * 1000)
        for number, fate in enumerate(chance.choices([*SHARES], [*SHARES.values()], k=count)):
            at = end - (count - number) * SPACING_MS
            run_id = base64.b32hexencode(at.to_bytes(6) + chance.randbytes(9)).decode().lower()
            yield f"{models[fate].id} {run_id} {key_of(number)} {at}"
