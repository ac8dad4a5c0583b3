"""A step that works for a while, watches `ctx.cancelled`, and marks its call."""

from sagas import Rejected
from sagas.core.enums import DO, Kind
from tests.simulation.provider import ModelStep


class Bug(Exception):
    pass


class BusyStep(ModelStep):
    def __init__(self, history, name):
        super().__init__(history, name)
        self._marks_call = history.rng.random() < 0.3 and self.declaration.kind is not Kind.READONLY
        self._works = history.rng.random() < 0.3

    def bind(self, operation, probe, args, result, before=None):
        history, call = self.history, super().bind(operation, probe, args, result)

        def step(ctx):
            cancellable = operation is DO and not probe
            if self._works and history.unlucky(0.2 if probe else 0.8):
                self._work(ctx, cancellable)
            history.promises.on_cancel_read(ctx.step_id, ctx.cancelled, cancellable)
            if probe or not self._marks_call:
                return call(ctx)
            ctx._call.began = False
            if history.unlucky(0.3):
                history.log(f"{ctx.step_id}.{operation} #{ctx.attempt} raises before its call")
                history.promises.early.add((ctx.step_id, operation, ctx.attempt))
                raise Bug
            with ctx.calling():
                return call(ctx)

        return step

    def _work(self, ctx, cancellable):
        history, clock = self.history, self.history.clock
        stops = history.rng.random() < 0.7
        for _ in range((clock.current.deadline - clock.now) // 2_500):
            clock.sleep(2_000)
            history.promises.on_cancel_read(ctx.step_id, ctx.cancelled, cancellable)
            if ctx.cancelled and stops:
                history.log(f"{ctx.step_id} sees that it is cancelled, and stops")
                raise Rejected
