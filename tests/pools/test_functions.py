"""Whatever shape a user's function has, it counts as landed only if its body has run."""

import asyncio
from functools import partial, wraps

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from celery import Celery

from sagas import Ctx, InvalidPlan, Landed, NotLanded, Rejected, Sagas
from sagas.testing import Harness
from tests.support.ports import free_port

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")

ledger = []


@pytest.fixture
def shop():
    ledger.clear()
    return Sagas(Celery(set_as_current=False))


def wrapped(function, how):
    @wraps(function)
    def wrapper(*args, **named):
        return how(partial(function, *args, **named))

    return wrapper


def passed_through(function):
    return wrapped(function, lambda call: call())


def offloaded(function):
    @wraps(function)
    async def wrapper(*args, **named):
        return await asyncio.to_thread(function, *args, **named)

    return wrapper


def post(ctx: Ctx, to: str) -> str:
    ledger.append(to)
    return "sent"


async def send(ctx: Ctx, to: str) -> str:
    return post(ctx, to)


async def send_with(ctx: Ctx, to: str, *, client: object) -> str:
    return await client(ctx, to)


class Sender:
    async def __call__(self, ctx: Ctx, to: str) -> str:
        return post(ctx, to)


class Poster:
    def __call__(self, ctx: Ctx, to: str) -> str:
        return post(ctx, to)


def returns_it(ctx: Ctx, to: str) -> str:
    return send(ctx, to)


async def returns_it_async(ctx: Ctx, to: str) -> str:
    return send(ctx, to)


def forgets(ctx: Ctx, to: str) -> None:
    send(ctx, to)


async def forgets_async(ctx: Ctx, to: str) -> None:
    await asyncio.sleep(0)
    send(ctx, to)


async def lists_them(ctx: Ctx, to: str) -> list[str]:
    return [send(ctx, to)]


def yields(ctx: Ctx, to: str) -> None:
    yield post(ctx, to)


def run(shop, function):
    step = shop.pivot("send", approval="never")(function)
    return Harness(shop).run(shop.saga("s")(lambda plan, _: plan.do(step, to="ada")), None)


RUNS = {
    "passed through": passed_through(send),
    "asyncio.run": wrapped(send, lambda call: asyncio.run(call())),
    "async_to_sync": wrapped(send, lambda call: async_to_sync(call)()),
    "async over plain": offloaded(post),
    "sync_to_async": sync_to_async(post),
    "partial": partial(send_with, client=send),
    "async object": Sender(),
    "plain object": Poster(),
    "partial of an object": partial(Sender()),
    "returned": returns_it,
    "returned from async": returns_it_async,
}
DOES_NOT_RUN = {
    "dropped": forgets,
    "dropped in async": forgets_async,
    "dropped by a wrapper": wrapped(send, lambda call: call() and None),
    "in a list": lists_them,
    "hidden generator": passed_through(yields),
}


@pytest.mark.parametrize("shape", RUNS)
def test_a_step_of_any_shape_runs_once(shop, shape):
    report = run(shop, RUNS[shape])
    assert (report.status, report.result, ledger) == ("completed", "sent", ["ada"])


@pytest.mark.parametrize("shape", DOES_NOT_RUN)
def test_a_body_that_never_ran_has_not_landed(shop, shape):
    report = run(shop, DOES_NOT_RUN[shape])
    assert (report.status, report.unknown, ledger) == ("needs_human", ["send"], [])
    assert "did not run" in str(report.reason)


def test_a_coroutine_that_a_library_drops_is_its_own_affair(shop):
    def library():
        asyncio.sleep(0)

    def step(ctx: Ctx, to: str) -> None:
        library()

    assert run(shop, step).status == "completed"


def test_wrapped_probes_undos_rules_and_handlers_run(shop):
    step = shop.compensable("send")(send)

    @step.probe()
    @passed_through
    async def find(ctx: Ctx, to: str) -> Landed[str] | NotLanded:
        ledger.append("probe")
        return Landed("sent")

    async def is_risky(to: str) -> bool:
        ledger.append("rule")
        return False

    @shop.pivot("fail", approval="never")
    def fail(ctx: Ctx) -> None:
        raise Rejected("no")

    @shop.on("compensated")
    @passed_through
    async def tell(alert):
        ledger.append("alert")

    step.approval()(wrapped(is_risky, lambda call: asyncio.run(call())))
    step.undo()(partial(send_with, client=lambda ctx, to: send(ctx, "undo")))
    h = Harness(shop)
    h.crash(step)
    h.run(shop.saga("s")(lambda plan, _: [plan.do(step, to="ada"), plan.do(fail)]), None)
    h.advance(1)
    assert ledger == ["rule", "ada", "probe", "undo", "alert"]


def test_a_rule_that_hides_a_coroutine_asks_a_person(shop):
    async def is_risky() -> bool:
        return False

    step = shop.pivot("send")(send)
    step.approval()(passed_through(is_risky))
    report = Harness(shop).run(shop.saga("s")(lambda plan, _: plan.do(step, to="ada")), None)
    assert (report.status, ledger) == ("awaiting_approval", [])


def test_a_saga_that_hides_a_coroutine_is_refused(shop):
    async def plan(plan, _: None) -> None: ...

    with pytest.raises(InvalidPlan):
        shop.saga("s")(passed_through(plan))


def test_an_eager_app_starts_runs_only_in_a_harness():
    app = Celery(broker=f"redis://127.0.0.1:{free_port()}/0", set_as_current=False)
    shop = Sagas(app)
    app.conf.task_always_eager = True
    step = shop.readonly("post")(post)
    saga = shop.saga("s")(lambda plan, _: plan.do(step, to="ada"))
    planner = shop.planner("p")(lambda menu, _: menu.offer(step, to="ada"))
    starts = (
        lambda: saga.start(None),
        lambda: saga.start_many({"k": None}),
        lambda: saga.start_on_commit(None, None),
        lambda: asyncio.run(saga.aio.start(None)),
        lambda: planner.start({"steps": []}, None),
        lambda: shop.session("k"),
    )
    for start in starts:
        with pytest.raises(InvalidPlan, match=r"task_always_eager is on.*Harness"):
            start()
    with Harness(shop):
        assert saga.start(None).wait().result == "sent"
