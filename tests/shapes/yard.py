"""The rig, with steps that take any value and tell the provider which use of them is calling."""

from typing import Any

from sagas import Ctx
from tests.support.rig import WEEK, Rig


class Yard(Rig):
    def __init__(self):
        super().__init__()
        self.given = {}
        self.hold = self._step("compensable", "hold")
        self.pay = self._step("pivot", "pay", approval="never")
        self.ask = self._step("pivot", "ask", approval="always")
        self.ship = self._step("retriable", "ship")

        @self.hold.undo()
        def release(ctx: Ctx) -> None:
            self._call(f"{ctx.step_id}.undo", ctx, False)

    def _step(self, kind, name, **options):
        def do(ctx: Ctx, what: Any = None) -> Any:
            self.given[ctx.step_id] = what
            self._call(ctx.step_id, ctx, False)
            return what

        return getattr(self.shop, kind)(name, **options)(do)

    def saga(self, function, **options):
        return self.shop.saga(f"saga-{len(self.shop._blueprints)}", **options)(function)

    def play(self, function, input=None, **options):
        run = self.saga(function, **options).start(input)
        return run, run.wait(WEEK)
