"""The contenders that run on Celery: the bare chain, and this engine in each of its ways."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from celery import Celery, chain
from pydantic import BaseModel

from benchmarks import workload
from benchmarks.load import PATIENCE, Wait
from benchmarks.workload import STEPS
from sagas import Ctx, Flow, Plan, Rejected, Run, Sagas


class State(BaseModel):
    saga: int
    done: list[int] = []


class Contender(Protocol):
    app: Celery

    def submit(self, sagas: Sequence[int]) -> list[Wait]: ...


def _app(url: str, **options: Any) -> Celery:
    app = Celery("bench", broker=url, set_as_current=False, **options)
    app.conf.worker_enable_remote_control = False
    return app


class Chain:
    """It keeps no saga state, can't compensate, and stalls when a worker is killed."""

    def __init__(self, url: str, *, ack_emulation: bool = True) -> None:
        self.app = _app(url, backend=url)
        self.app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True)
        if not ack_emulation:
            self.app.conf.broker_transport_options = {"ack_emulation": False}
        self._step = self.app.task(name="step", shared=False)(workload.step)

    def submit(self, sagas: Sequence[int]) -> list[Wait]:
        return [partial(self._result, self._start(saga)) for saga in sagas]

    def _start(self, saga: int) -> str:
        tasks = [
            self._step.signature(kwargs={"index": i}, ignore_result=i < STEPS - 1)
            for i in range(STEPS)
        ]
        return chain(*tasks).apply_async((workload.initial(saga),)).id

    def _result(self, task_id: str) -> object:
        return self.app.AsyncResult(task_id).get(timeout=PATIENCE)


def _act(state: State, index: int, pause: float) -> State:
    try:
        workload.act(state.saga, index, pause=pause)
    except workload.Declined as declined:
        raise Rejected(str(declined)) from None
    return State(saga=state.saga, done=[*state.done, index])


def _step(ctx: Ctx, state: State, index: int) -> State:
    return _act(state, index, workload.PAUSE)


def _undo(ctx: Ctx, state: State, index: int) -> None:
    workload.undo(state.saga, index)


async def _async_step(ctx: Ctx, state: State, index: int) -> State:
    if workload.PAUSE:
        await asyncio.sleep(workload.PAUSE)
    return _act(state, index, 0)


async def _async_undo(ctx: Ctx, state: State, index: int) -> None:
    workload.undo(state.saga, index)


class Saga:
    """Five compensable steps. `options` are those of `Sagas`."""

    def __init__(
        self, url: str, *, as_workflow: bool = False, awaits: bool = False, **options: Any
    ) -> None:
        self.app = _app(url)
        # What is not timed goes without fsync. The server is checked just as often as by default.
        self.engine = engine = Sagas(self.app, durability="trust", **options)

        functions: Any = (_async_step, _async_undo) if awaits else (_step, _undo)
        step: Any = engine.compensable("step", idempotent=True)(functions[0])
        step.undo(idempotent=True)(functions[1])

        @engine.saga("five", version=1)
        def five(plan: Plan, state: State) -> State:
            for index in range(STEPS):
                state = plan.do(step.named(f"step-{index}"), state=state, index=index)
            return state

        @engine.workflow("five-as-workflow")
        def workflow(flow: Flow, state: State) -> State:
            for index in range(STEPS):
                state = flow.do(step, state=state, index=index)
            return state

        self.five = workflow if as_workflow else five

    def submit(self, sagas: Sequence[int]) -> list[Wait]:
        return [partial(outcome, self.five.start(State(saga=saga))) for saga in sagas]


class Bulk(Saga):
    """Each client thread starts its share of the backlog in one call."""

    def submit(self, sagas: Sequence[int]) -> list[Wait]:
        runs = self.five.start_many({f"order-{saga}": State(saga=saga) for saga in sagas})
        return [partial(outcome, runs[f"order-{saga}"]) for saga in sagas]


def outcome(run: Run[State]) -> object:
    report = run.wait(timeout=PATIENCE)
    if report.status == "compensated":
        return workload.UNWOUND
    return report.result.model_dump() if report.result else report


def _publishing(url: str) -> Saga:
    """A commit can't push a message into another database, so each is published after it."""
    return Saga(url, dedicated=True, store=url.removesuffix("/0") + "/1")


PATHS: dict[str, dict[str, Any]] = {
    "message": {"dedicated": True},
    "handoff": {"dedicated": True, "handoff": True},
    "message-async": {"dedicated": True, "awaits": True},
    "handoff-async": {"dedicated": True, "handoff": True, "awaits": True},
}
CHAINS: dict[str, Callable[[str], Contender]] = {
    "chain": Chain,
    "chain-noack": partial(Chain, ack_emulation=False),
    "chain-gevent": Chain,
}
OURS: dict[str, Callable[[str], Contender]] = {
    "publish": _publishing,
    "message-untuned": Saga,
    "message": partial(Saga, **PATHS["message"]),
    "handoff-untuned": partial(Saga, handoff=True),
    "handoff": partial(Saga, **PATHS["handoff"]),
    "bulk": partial(Bulk, **PATHS["handoff"]),
    "workflow-message": partial(Saga, as_workflow=True, **PATHS["message"]),
    "workflow-handoff": partial(Saga, as_workflow=True, **PATHS["handoff"]),
    "message-gevent": partial(Saga, **PATHS["message"]),
    "handoff-gevent": partial(Saga, **PATHS["handoff"]),
    "message-async": partial(Saga, **PATHS["message-async"]),
    "handoff-async": partial(Saga, **PATHS["handoff-async"]),
    "message-threads": partial(Saga, **PATHS["message"]),
    "handoff-threads": partial(Saga, **PATHS["handoff"]),
}
ON_CELERY = CHAINS | OURS
