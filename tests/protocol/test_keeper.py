from sagas import Run
from sagas.api.backend import Backend
from sagas.engine.engine import Engine
from sagas.store import memory
from tests.support.rig import WEEK


def test_rounds_that_take_longer_than_a_lease_still_expire_leases(rig):
    rig.step("pivot", "pay")
    rig.script("pay", *["land die"] * 30)
    runs = [rig.start() for _ in range(30)]
    rig.advance(1)
    clock = rig.world.clock
    rig.world.wake_keeper, rig.world.keeper, keeper = (lambda: None), Idle(), rig.world.keeper
    rig.world.hook = lambda point: point == "load" and not clock.current and clock.sleep(500)
    while rig.now < 120:
        keeper.tick()
        rig.advance(0.1)
    assert {run.report().status for run in runs} == {"needs_human"}
    assert len(rig.effects) == 30


class Idle:
    def tick(self):
        return False


def abandon_through_a_client(rig):
    """The decision's alert is left to the keeper, whose app has no handler for it."""
    run = rig.start()
    engine = Engine(
        rig.world.engine.store, None, namespace="sagas", lease=1, host=rig.world.engine.host
    )
    Run(Backend(engine), run.id, None).abandon()


def test_a_keeper_sends_an_alert_that_only_another_worker_handles(rig, monkeypatch):
    monkeypatch.setattr(memory, "TOPIC_MEMORY", 100_000)
    rig.step("pivot", "pay")
    sent = []
    rig.world.deliveries = lambda message: sent.append(getattr(message, "topic", None)) or ()
    rig.world.memory.listen(["abandoned"])
    abandon_through_a_client(rig)
    rig.advance(1)
    assert "abandoned" in sent
    assert "running" not in sent
    rig.world.deliveries = lambda message: ()
    rig.advance(60)
    assert rig.world.memory.messages
    rig.advance(600)
    assert not rig.world.memory.messages


def test_unwinding_past_many_steps_needs_few_loads(rig):
    read = rig.step("readonly", "read")
    pay = rig.step("pivot", "pay", approval="always")

    @rig.shop.saga("long")
    def long(plan, _):
        for number in range(1000):
            plan.do(read.named(str(number)))
        plan.do(pay)

    run = rig.launch(long, None)
    run.wait(WEEK)
    points = []
    rig.world.hook = points.append
    assert run.cancel().status == "compensated"
    assert points.count("load") < 15
