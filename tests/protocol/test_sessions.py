"""A run that its caller drives."""

import asyncio

import pytest

from sagas import (
    Conflict,
    Ctx,
    InvalidInput,
    Pending,
    Refused,
    RetryPolicy,
    Session,
    StepFailed,
    StoreUnavailable,
)
from sagas.core.decide import session as rules
from sagas.engine.engine import Engine
from sagas.testing.scheduler import Process
from tests.support.rig import WEEK, Rig, states


def test_a_block_runs_its_steps_in_turn_and_closes(rig, add):
    with rig.shop.session("job") as s:
        assert isinstance(s, Session)
        assert [s.do(add), s.do(add, 2), s.do(add.named("gift"), amount=3)] == ["add output"] * 3
        assert s.run.report().status == "open"
    report = s.run.report()
    assert (report.status, report.saga, report.key) == ("completed", "session", "job")
    assert [(e.step_id, e.args["amount"]) for e in report.effects] == [
        ("add", 1),
        ("add#2", 2),
        ("gift", 3),
    ]
    assert len({call.key for call in rig.calls}) == 3
    assert s.close().version == report.version
    with pytest.raises(Refused, match="takes no more steps"):
        s.do(add)


def test_a_failed_or_denied_step_leaves_it_open_even_past_a_wall(rig, add, pay):
    large = rig.step("irreversible", "large", approval="always")
    s = rig.shop.session("job")
    s.do(pay)
    rig.script("add", "reject")
    with pytest.raises(StepFailed, match=r"add failed \(Rejected: no\)") as failed:
        s.do(add)
    assert (failed.value.step_id, failed.value.reason.code) == ("add", "step_failed")
    with pytest.raises(Pending, match="awaiting_approval") as pending:
        s.do(large)
    with pytest.raises(Refused, match="awaiting_approval"):
        s.do(add)
    assert s.run.deny(s.run.report().approvals[0].id).status == "open"
    with pytest.raises(StepFailed, match="was denied"):
        s.do(large.named(pending.value.step_id))
    s.do(add)
    report = s.close()
    assert (report.status, report.standing) == ("completed", ["pay", "add#2"])
    assert rig.effects == ["pay", "add"]


def test_an_approved_step_is_picked_up_by_its_id(rig):
    large = rig.step("pivot", "large", approval="always")
    s = rig.shop.session("job")
    for _ in range(2):
        with pytest.raises(Pending):
            s.do(large.named("m1"), 180)
    [request] = s.run.report().approvals
    assert (request.args, request.impact.irreversible) == ({"amount": 180}, ["m1"])
    s.run.approve(request.id)
    assert (s.do(large.named("m1"), 180), rig.effects) == ("large output", ["large"])


@pytest.mark.parametrize("grouped", [False, True])
def test_an_unknown_outcome_is_pending_and_unwinds_nothing(rig, add, pay, grouped):
    rig.script("pay", "land die")
    with pytest.raises((Pending, ExceptionGroup)), rig.shop.session("job") as s:
        s.do(add)
        try:
            s.do(pay)
        except Pending as pending:
            assert pending.reason.code == "unknown_outcome"
            raise ExceptionGroup("tasks", [pending]) if grouped else pending from None
    rig.advance(WEEK)
    assert (s.run.report().unknown, rig.effects) == (["pay"], ["add", "pay"])
    with pytest.raises(Refused, match="give that output too"):
        s.run.resolve("pay", landed=True)
    assert s.run.resolve("pay", landed=True, output="by hand").status == "open"
    assert s.do(pay.named("pay")) == "by hand"


def test_a_step_in_doubt_with_a_safe_undo_is_undone_alone_and_then_fails(rig, add):
    create = rig.step("compensable", "create", undo={"when_unknown": True})
    rig.script("create", "land error")
    s = rig.shop.session("job")
    s.do(add)
    with pytest.raises(StepFailed):
        s.do(create)
    assert rig.effects == ["add", "create", "create.undo"]
    s.do(add)
    assert s.close().status == "completed"


@pytest.mark.parametrize("frozen", [20, 60])
def test_a_step_counted_as_failed_stays_failed_whatever_its_worker_says_later(rig, frozen):
    create = rig.step("compensable", "create", undo={"when_unknown": True})
    rig.script("create", f"land freeze:{frozen}")
    s = rig.shop.session("job")
    with pytest.raises(StepFailed):
        s.do(create)
    rig.advance(100)
    if frozen == 60:
        s.run.resolve("create", landed=False)
    rig.advance(100)
    assert (s.run.report().status, rig.effects) == ("open", ["create", "create.undo"])


def test_a_session_is_not_completed_once_a_failed_step_needed_its_remedy(rig, add):
    create = rig.step("compensable", "create", undo={"when_unknown": True}, remedy={})
    rig.script("create", "land freeze:20")
    rig.script("create.undo", "reject")
    s = rig.shop.session("job")
    with pytest.raises(StepFailed):
        s.do(create)
    s.do(add)
    report = s.close()
    assert rig.effects == ["create", "create.remedy", "add"]
    assert (report.status, report.reason.step_id) == ("partly_compensated", "create")
    assert (report.remedied, report.standing, s.run.verify()) == (["create"], ["add"], [])
    [reopened] = (event for event in s.run.journal() if event.type == "reopened")
    assert reopened.data == {"code": "step_failed", "text": report.reason.text}


def test_a_rejoined_session_repeats_no_effect(rig, add, pay):
    look = rig.step("readonly", "look")
    first = rig.shop.session("chat")
    first.do(add), first.do(pay.named("m4"), 120)
    again = rig.shop.session("chat")
    assert again.run == first.run
    assert again.do(pay.named("m4"), amount="120") == "pay output"
    assert again.do(add.named("add")) == "add output"
    with pytest.raises(Refused, match=r'named\("msg-4"\)'):
        again.do(add)
    with pytest.raises(Conflict, match="other arguments"):
        again.do(pay.named("m4"), 121)
    with pytest.raises(Conflict, match='another step, "pay"'):
        again.do(add.named("m4"), 120)
    again.do(look), again.do(look)
    assert rig.effects == ["add", "pay", "look", "look"]


def test_callers_at_once_take_turns_and_share_a_named_step(rig, add, pay):
    rig.script("pay", "take:5 land")
    outputs = []

    def request(step):
        outputs.append(rig.shop.session("chat").do(step))

    rig.world.engine.host.idle = lambda seconds, _: rig.world.engine.host.sleep(seconds)
    for step in (pay.named("m1"), pay.named("m1"), add.named("m2")):
        rig.world.clock.spawn(Process("web"), lambda step=step: request(step))
    rig.advance(60)
    assert sorted(outputs) == ["add output", "pay output", "pay output"]
    assert (rig.effects, rig.times("add")[0] >= 5) == (["pay", "add"], True)


def test_a_call_whose_reply_was_lost_is_the_same_step_when_repeated(rig, add):
    s = rig.shop.session("job")

    def lose_replies(point):
        if point == "after_commit" and rig.world.clock.current is None:
            rig.world.store_is_up = False
            raise StoreUnavailable("the reply was lost.")

    rig.world.hook = lose_replies
    with pytest.raises(StoreUnavailable):
        s.do(add)
    rig.world.hook, rig.world.store_is_up = (lambda point: None), True
    s.do(add)
    assert rig.effects == ["add"]


def test_a_caller_that_will_not_wait_gets_pending(rig, add):
    rig.script("add", "take:20 land")
    s = rig.shop.session("job", timeout=5)
    with pytest.raises(Pending, match="no outcome after 5 s"):
        s.do(add)
    with pytest.raises(Pending, match="was not begun"):
        s.do(add)
    rig.advance(60)
    assert (s.run.report().standing, rig.effects) == (["add"], ["add"])


def test_each_step_keeps_the_declaration_that_it_ran_with(rig, add):
    rig.shop.session("chat").do(add)
    deployed = Rig()
    newer = deployed.step("irreversible", "add", retry=RetryPolicy(times=0))
    rig.shop._definitions["add"] = newer._definition
    rig.shop.session("chat").do(newer.named("later"))
    fresh = Engine(rig.world.memory, None, namespace="sagas", lease=1)
    plan = fresh.load(rig.shop.find(key="chat").id).state.plan
    assert [plan.declaration(step.id).kind for step in plan.steps] == [
        "compensable",
        "irreversible",
    ]


def test_a_long_session_loads_no_more_for_a_late_step_than_an_early_one(rig, add):
    s, sizes = rig.shop.session("chat"), []
    load = rig.world.memory.load

    def measured(*args, **options):
        stored = load(*args, **options)
        sizes.append(len(stored.header) + sum(map(len, stored.steps.values())))
        return stored

    for _ in range(200):
        s.do(add)
    rig.world.engine.store.load = measured
    s.do(add)
    assert max(sizes) < 1500
    assert s.undo(last=150).standing[-1] == "add#51"


def test_a_session_is_refused_a_step_past_the_limit(rig, add, monkeypatch):
    monkeypatch.setattr(rules, "MAX_STEPS", 2)
    s = rig.shop.session("chat")
    s.do(add), s.do(add)
    with pytest.raises(Refused, match="at most 2 steps"):
        s.do(add)


def test_async_callers_have_the_same_calls(rig, add, pay):
    async def talk():
        async with rig.shop.session("one") as s:
            assert await s.do(add) == await s.aio.do(add) == "add output"
            assert (await s.run.aio.preview_undo(last=1)).standing == ["add"]
            assert (await s.undo(last=1)).undone == ["add#2"]
        with pytest.raises(KeyError):
            async with rig.shop.aio.session("two") as s:
                await s.do(add)
                raise KeyError
        s = await rig.shop.aio.session("three")
        await s.do(pay)
        assert (await s.close()).status == "completed"
        await s.run.aio.undo()
        return await s.run.aio.wait()

    assert asyncio.run(talk()).remedied == ["pay"]
    statuses = [rig.shop.find(key=key).report().status for key in ("one", "two")]
    assert statuses == ["partly_compensated", "compensated"]


def test_a_parked_step_can_be_skipped(rig, add):
    s = rig.shop.session("chat")
    rig.code = lambda name: None
    with pytest.raises(Pending, match="no worker has add"):
        s.do(add)
    assert s.run.skip("add").status == "open"
    assert states(s.run.report()) == {"add": "skipped"}


def test_wrong_calls_store_nothing(rig, add):
    rig.start()
    rig.shop.saga("keyed")(lambda plan, _: plan.do(add)).start(None, key="taken")
    with pytest.raises(Conflict):
        rig.shop.session("taken")
    s = rig.shop.session("chat")
    version = s.run.report().version

    def plain(ctx: Ctx) -> None: ...

    for call, says in [
        (lambda: s.do(plain), "takes a step"),
        (lambda: s.do(Rig().step("readonly", "add")), "not in this catalogue"),
        (lambda: s.do(add, amont=1), 'Did you mean "amount"'),
        (lambda: s.do(add, "many"), "not valid"),
        (lambda: rig.shop.session(""), "printable text"),
        (lambda: rig.shop.session("k", idle=0), "above zero"),
        (lambda: rig.shop.session("k", timeout="soon"), "timeout takes seconds"),
        (lambda: rig.shop.session("k", on_idle="wait"), '"unwind" or "close"'),
    ]:
        with pytest.raises(InvalidInput, match=says):
            call()
    with pytest.raises(TypeError, match="idel"):
        rig.shop.session("k", idel=5)
    assert (s.run.report().version, rig.shop.find(key="k")) == (version, None)


def test_numbering_passes_over_ids_that_were_given_by_name(rig, add):
    rig.script("add", "take:20 land")
    s = rig.shop.session("job", timeout=5)
    for step, step_id in [(add.named("add"), "add"), (add, "add#2")]:
        with pytest.raises(Pending) as pending:
            s.do(step)
        assert pending.value.step_id == step_id
    rig.advance(60)
    s.do(add.named("add#2")), s.do(add)
    assert s.run.report().standing == ["add", "add#2", "add#3"]
