"""The five-step saga, and beside it a loop, a long sleep, lines, workflows and children."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sagas
from benchmarks.contenders import Saga
from benchmarks.load import PATIENCE
from sagas import Accepted, Ctx, Flow, Plan

CONCURRENCY = 8


def _count(ctx: Ctx, number: int) -> int:
    return number + 1


async def _count_on_loop(ctx: Ctx, number: int) -> int:
    return number + 1


class Shapes(Saga):
    def __init__(self, url: str, lines: Sequence[int] = (), **options: Any) -> None:
        super().__init__(url, **options)

        @self.engine.compensable("double", idempotent=True)
        def double(ctx: Ctx, number: int) -> int:
            return 2 * number

        counts: Any = _count_on_loop if options.get("awaits") else _count
        count: sagas.Step[[int], int] = self.engine.compensable("count", idempotent=True)(counts)

        for step in (double, count):

            @step.undo(idempotent=True)
            def undo(ctx: Ctx) -> None:
                """The step changed nothing outside the run."""

        @self.engine.saga("loop", version=1)
        def loop(plan: Plan, numbers: list[int]) -> list[int]:
            return plan.map(numbers, lambda each: plan.do(double, each), concurrency=CONCURRENCY)

        @self.engine.saga("sleeper", version=1)
        def sleeper(plan: Plan, number: int) -> int:
            plan.sleep(timedelta(days=30))
            return plan.do(double, number)

        def line_of(steps: int) -> sagas.Saga[int, int]:
            @self.engine.saga(f"line-{steps}", version=1)
            def line(plan: Plan, number: int) -> int:
                for index in range(steps):
                    number = plan.do(count.named(f"count-{index}"), number)
                return number

            return line

        @self.engine.workflow("counting")
        def counting(flow: Flow, steps: int) -> int:
            number = 0
            for _ in range(steps):
                number = flow.do(count, number)
            return number

        @self.engine.workflow("sleeping")
        def sleeping(flow: Flow, number: int) -> int:
            flow.sleep(timedelta(days=30))
            return flow.do(double, number)

        self._declare_long_work(double)
        self._counting, self.sleeping = counting, sleeping
        self._loop, self.sleeper = loop, sleeper
        self.lines = {steps: line_of(steps) for steps in set(lines)}

    def _declare_long_work(self, double: sagas.Step[[int], int]) -> None:
        @self.engine.saga("child", version=1)
        def child(plan: Plan, number: int) -> int:
            return plan.do(double, number)

        @self.engine.saga("parent", version=1)
        def parent(plan: Plan, numbers: list[int]) -> list[int]:
            return plan.map(numbers, lambda each: plan.child(child, each), concurrency=CONCURRENCY)

        @self.engine.workflow("parent-as-workflow")
        def workflow(flow: Flow, numbers: list[int]) -> list[int]:
            return flow.map(numbers, lambda each: flow.child(child, each), concurrency=CONCURRENCY)

        @self.engine.pivot("order", approval="never", accepts=timedelta(days=30))
        def order(ctx: Ctx) -> Accepted[int]:
            return Accepted()

        @self.engine.saga("ordering", version=1)
        def ordering(plan: Plan, _: None) -> int:
            return plan.do(order)

        self.parents, self.ordering = {"saga": parent, "workflow": workflow}, ordering

    def time_children(self, parent: str, children: int) -> float:
        return _time(self.parents[parent], list(range(children)), list(range(0, 2 * children, 2)))

    def time_loop(self, items: int) -> float:
        """Seconds from the start of one run to its report."""
        return _time(self._loop, list(range(items)), list(range(0, 2 * items, 2)))

    def time_line(self, steps: int) -> float:
        return _time(self.lines[steps], 0, steps)

    def time_workflow(self, steps: int) -> float:
        return _time(self._counting, steps, steps)


def _time(saga: sagas.Saga[Any, Any], value: object, expected: object) -> float:
    start = time.perf_counter()
    report = saga.start(value).wait(timeout=PATIENCE)
    span = time.perf_counter() - start
    if report.result != expected:
        raise RuntimeError(f"a run of {report.saga} is {report.status}, or its result is wrong")
    return span
