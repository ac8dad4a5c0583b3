"""The five-step saga, with a loop and a long sleep beside it."""

import time
from datetime import timedelta

from benchmarks.contenders import PATIENCE, Saga
from sagas import Ctx, Plan

CONCURRENCY = 8


class Shapes(Saga):
    def __init__(self, url: str) -> None:
        super().__init__(url)

        @self.engine.compensable("double", idempotent=True)
        def double(ctx: Ctx, number: int) -> int:
            return 2 * number

        @double.undo(idempotent=True)
        def undo(ctx: Ctx) -> None:
            """The step changed nothing outside the run."""

        @self.engine.saga("loop", version=1)
        def loop(plan: Plan, numbers: list[int]) -> list[int]:
            return plan.map(numbers, lambda each: plan.do(double, each), concurrency=CONCURRENCY)

        @self.engine.saga("sleeper", version=1)
        def sleeper(plan: Plan, number: int) -> int:
            plan.sleep(timedelta(days=30))
            return plan.do(double, number)

        self._loop, self.sleeper = loop, sleeper

    def time_loop(self, items: int) -> float:
        """Seconds from the start of one run to its report."""
        start = time.perf_counter()
        report = self._loop.start(list(range(items))).wait(timeout=PATIENCE)
        span = time.perf_counter() - start
        if report.result != list(range(0, 2 * items, 2)):
            raise RuntimeError(f"a loop over {items} items is {report.status}, or its sums wrong")
        return span
