"""A small application. Its provider's ledger is a file, which no fault of Redis can touch."""

import json
import os
import time
from pathlib import Path
from typing import Any

from celery import Celery

from sagas import Ctx, Landed, NotLanded, Plan, RetryPolicy, Sagas
from sagas.transport.channels import ProtectStep

STEPS = ["hold", "charge", "notify"]
STUBBORN = RetryPolicy(times=40, backoff=0.1, cap=1)


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._path, self._gate = folder / "ledger", folder / "gate"
        self._path.touch()

    def write(self, what: str, ctx: Ctx) -> None:
        with self._path.open("ab", buffering=0) as file:
            file.write(f"{ctx.run_id} {what} {ctx.key}\n".encode())

    def lines(self) -> list[list[str]]:
        return [line.split() for line in self._path.read_text().split("\n")[:-1]]

    def calls(self, run_id: str) -> list[str]:
        return [what for run, what, _ in self.lines() if run == run_id]

    def has(self, key: str) -> bool:
        return key in self._path.read_text()

    def wait_at_gate(self) -> None:
        while not self._gate.exists():
            time.sleep(0.02)

    def open_gate(self) -> None:
        self._gate.touch()


class Till:
    def __init__(
        self, folder: str, broker: str, conf: dict[str, Any] | None = None, **options: Any
    ) -> None:
        self.app = Celery("till", broker=broker, set_as_current=False)
        self.app.conf.update(conf or {})
        self.shop = shop = Sagas(self.app, **{"lease": 2} | options)
        self.ledger = ledger = Ledger(Path(folder))
        policy: dict[str, Any] = {"timeout": 10, "settle": 1, "retry": STUBBORN}

        @shop.compensable("hold", idempotent=True, **policy)
        def hold(ctx: Ctx) -> None:
            ledger.write("hold", ctx)

        @hold.undo(idempotent=True)
        def release(ctx: Ctx) -> None:
            ledger.write("release", ctx)

        # The rest ignore their keys, so the ledger shows any repeat.
        @shop.pivot("charge", approval="never", **policy)
        def charge(ctx: Ctx) -> None:
            ledger.write("charge", ctx)

        @shop.pivot("slow-charge", approval="never", **policy | {"timeout": 170})
        def slow_charge(ctx: Ctx) -> None:
            ledger.write("charge", ctx)
            ledger.wait_at_gate()

        @shop.retriable("notify", **policy)
        async def notify(ctx: Ctx) -> None:
            ledger.write("notify", ctx)

        for step in (charge, slow_charge, notify):

            @step.probe()
            def find(ctx: Ctx) -> Landed[None] | NotLanded:
                return Landed(None) if ledger.has(ctx.key) else NotLanded()

        def selling(pivot: Any) -> Any:
            def sale(plan: Plan, _: None) -> None:
                for step in (hold, pivot, notify):
                    plan.do(step)

            return sale

        self.sale = shop.saga("sale")(selling(charge))
        self.slow_sale = shop.saga("slow-sale")(selling(slow_charge))


if "TILL" in os.environ:
    app = Till(**json.loads(os.environ["TILL"])).app
    if "TILL_UNPROTECTED" in os.environ:
        app.steps["worker"].remove(ProtectStep)
