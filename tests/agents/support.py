"""A support desk's steps, for the worker and for each agent's process. Effects go to a ledger."""

import os
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from celery import Celery

from sagas import Before, Ctx, Rejected, Sagas

KETTLE, MUG = ("stock_reserve", {"sku": "kettle"}), ("stock_reserve", {"sku": "mug"})
LARGE = ("payment_refund", {"order_id": "4471", "amount": 90})
OTHER = ("payment_refund", {"order_id": "4472", "amount": 60})
WRITE = ("note_write", {"text": "new"})


def ledger(folder, conversation):
    path = folder / f"{conversation}.ledger"
    return path.read_text().splitlines() if path.exists() else []


def make_desk(url, folder, *, mcp=False):
    app = Celery("desk", broker=url, set_as_current=False)
    shop = Sagas(app, dedicated=True, lease=3)

    def record(ctx, line):
        with (folder / f"{ctx.start_key}.ledger").open("a") as file:
            print(line, file=file)

    @shop.compensable("stock.reserve")
    def reserve(ctx: Ctx, sku: str) -> str:
        """Hold one item."""
        if sku == "unicorn":
            raise Rejected("out of stock")
        record(ctx, f"reserve {sku}")
        return f"held-{sku}"

    @reserve.undo()
    def release(ctx: Ctx, sku: str) -> None:
        record(ctx, f"release {sku}")

    @shop.readonly("stock.count")
    def count(ctx: Ctx) -> str:
        return f"{len(ledger(folder, ctx.start_key))} effects"

    @shop.irreversible("payment.refund", settle=0.1)
    def refund(ctx: Ctx, order_id: str, amount: int) -> str:
        record(ctx, f"refund {order_id} {amount}")
        if order_id == "fatal":
            os.kill(os.getpid(), signal.SIGKILL)
        while order_id == "slow" and not (folder / f"{ctx.start_key}.go").exists():
            time.sleep(0.02)
        return f"refunded-{amount}"

    @refund.approval()
    def is_large(amount: int) -> bool:
        return amount > 50

    @shop.irreversible("note.write", approval="always")
    def write(ctx: Ctx, text: str) -> None:
        record(ctx, f"write {text}")

    @write.before()
    def read(ctx: Ctx, text: str) -> Before[str]:
        old = (folder / f"{ctx.start_key}.note").read_text()
        return Before(old, diff=f"-{old}\n+{text}")

    @shop.pivot("order.ship", approval="never")
    def ship(ctx: Ctx, config: str = "", runtime: str = "", self: str = "") -> None:
        """Its arguments have names that the frameworks also use."""
        record(ctx, f"ship {config}{runtime}{self}".strip())

    steps = [reserve, count, refund, write, ship]
    if mcp:
        server = [sys.executable, "-m", "saga_catalogue.mcp_server"]
        server += ["--ledger", str(folder / "directory.jsonl")]
        steps += shop.mcp(server, prefix="crm.", tools=["create_user"]).values()
    return SimpleNamespace(app=app, shop=shop, steps=steps)


def desk_from_environment(**options):
    return make_desk(os.environ["DESK_URL"], Path(os.environ["DESK_FOLDER"]), **options)
