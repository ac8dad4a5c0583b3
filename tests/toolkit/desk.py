"""A support desk on the engine in memory. `ledger` is all that its providers did."""

from decimal import Decimal
from itertools import count

from pydantic import BaseModel

from sagas import Ctx, Rejected
from tests.support.rig import Rig


class Hold(BaseModel):
    id: str


class Desk(Rig):
    def __init__(self, **options):
        super().__init__()
        self.ledger, self.faults, self._ids = [], {}, count()
        shop = self.shop

        @shop.readonly("stock.look")
        def look(ctx: Ctx) -> int:
            """Count what has been done."""
            return len(self.ledger)

        @shop.compensable("stock.reserve")
        def reserve(ctx: Ctx, sku: str, qty: int = 1) -> Hold:
            """Reserve an item."""
            if sku == "unicorn":
                raise Rejected("out of stock")
            self.do(f"reserve {sku}")
            return Hold(id=sku)

        @reserve.undo()
        def release(ctx: Ctx, result: Hold) -> None:
            self.do(f"release {result.id}")

        @shop.irreversible("refund", once_per=["order_id"])
        def refund(ctx: Ctx, order_id: str, amount: Decimal) -> None:
            self.do(f"refund {order_id} {amount}")

        @refund.approval(role="finance")
        def is_large(amount: Decimal) -> bool:
            return amount > 100

        @shop.pivot("charge")
        def charge(ctx: Ctx, amount: Decimal) -> None:
            self.do(f"charge {amount}")

        charge.approval(role="finance")(lambda amount: amount > 100)

        @charge.remedy()
        def repay(ctx: Ctx, amount: Decimal) -> None:
            self.do(f"repay {amount}")

        self.reserve = reserve
        self.kit = shop.toolkit([look, reserve, refund, charge], **{"undo": True, **options})

    def do(self, effect):
        fault = self.faults.pop(effect, None)
        if fault == "reject":
            raise Rejected("no")
        if fault == "slow":
            self.advance(20)
        self.ledger.append(effect)
        if fault == "die":
            self.world.kill()

    def call(self, tool, call_id=None, **arguments):
        return self.kit.call("chat", call_id or f"call_{next(self._ids)}", tool, arguments)

    @property
    def session_run(self):
        return self.kit.session("chat").run
