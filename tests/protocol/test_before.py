"""`@step.before()`: the state that is read before a call, and what is done with it."""

import asyncio
from datetime import datetime

import pytest
from celery import Celery
from cryptography.fernet import Fernet
from pydantic import SecretStr

from sagas import (
    Before,
    Ctx,
    InvalidPlan,
    Landed,
    NotLanded,
    Operation,
    Pending,
    Provide,
    Rejected,
    RetryPolicy,
    Sagas,
    StepFailed,
    Unavailable,
)
from sagas.core.commands import ReportDeath, Slot
from sagas.engine.encryption import Vault
from sagas.testing import Harness
from tests.support.rig import WEEK, Rig, types


class Disk:
    """`on_read` and `on_write` hold one act for each call."""

    def __init__(self, rig, **options):
        self.files, self.reads, self.writes = {"a": "old"}, 0, []
        self.on_read, self.on_write = [], []

        @rig.shop.compensable("write", **options)
        def write(ctx: Ctx, path: str, text: str) -> None:
            act = self.on_write.pop(0) if self.on_write else None
            if act != "busy":
                self.put(path, text)
            if act:
                raise Unavailable("busy", retry_after=60) if act == "busy" else OSError("cut")

        @write.before()
        def read(ctx: Ctx, path: str, text: str) -> Before[str | None]:
            self.reads += 1
            if self.on_read:
                self.on_read.pop(0)()
            old = self.files.get(path)
            return Before(old, f"-{old} +{text}", None if old else "files can't be deleted")

        @write.undo()
        def restore(ctx: Ctx, path: str, before: str | None) -> None:
            self.put(path, before)

        self.write = write

    def put(self, path, text):
        self.files[path] = text
        self.writes.append(text)


def raising(error):
    def act():
        raise error

    return act


@pytest.fixture(params=[False, True], ids=["messages", "hand-off"])
def rig(request):
    made = Rig(handoff=request.param)
    yield made
    assert made.problems() == []


def asked(session, step, **args):
    with pytest.raises(Pending):
        session.do(step, **args)
    [request] = session.run.report().approvals
    return request


def test_a_failed_saga_puts_back_what_each_step_found(rig):
    disk, last = Disk(rig), rig.step("compensable", "last")
    rig.script("last", "reject")

    @rig.shop.saga("edit")
    def edit(plan, _: int):
        plan.do(disk.write, path="a", text="one")
        plan.do(disk.write.named("again"), path="a", text="two")
        plan.do(last)

    run = rig.launch(edit, 0)
    assert run.wait(WEEK).status == "compensated"
    assert disk.writes == ["one", "two", "one", "old"]
    claim = next(event for event in run.journal() if event.type == "claimed")
    assert claim.data["before"]["state"] == "old"
    assert rig.backend.load(run.id, whole=False).state.header.format == 2


def test_a_repeat_of_a_call_in_doubt_keeps_the_first_reading(rig):
    disk = Disk(rig, idempotent=True)
    disk.on_write = ["cut"]
    session = rig.shop.session("s")
    session.do(disk.write, path="a", text="new")
    session.undo()
    assert (disk.reads, disk.writes) == (1, ["new", "new", "old"])


def test_an_attempt_that_did_nothing_is_followed_by_a_fresh_reading(rig):
    disk = Disk(rig)
    disk.on_write = ["busy"]
    session = rig.shop.session("s")
    begun = session.submit(disk.write, path="a", text="new")
    rig.advance(10)
    disk.files["a"] = "theirs"
    begun.result()
    session.undo()
    assert disk.writes == ["new", "theirs"]


def test_a_probe_tells_by_the_reading_whether_the_call_landed(rig):
    disk = Disk(rig)
    disk.on_write = ["cut"]

    @disk.write.probe()
    def look(ctx: Ctx, path: str, before: str | None) -> Landed[None] | NotLanded:
        return NotLanded() if disk.files[path] == before else Landed(None)

    rig.shop.session("s").do(disk.write, path="a", text="new")
    assert disk.writes == ["new"]


def test_an_approval_shows_the_diff_and_covers_no_other(rig):
    disk = Disk(rig, approval="always")
    session, step = rig.shop.session("s"), disk.write.named("w")
    first = asked(session, step, path="a", text="new")
    assert (first.diff, first.no_undo) == ("-old +new", None)
    disk.files["a"] = "theirs"
    session.run.approve(first.id)
    second = asked(session, step, path="a", text="new")
    assert (second.diff, disk.writes) == ("-theirs +new", [])
    session.run.approve(second.id)
    session.do(step, path="a", text="new")
    session.undo()
    assert disk.writes == ["new", "theirs"]


def test_a_retry_asks_again_if_the_diff_has_changed(rig):
    disk = Disk(rig, approval="always")
    disk.on_write = ["busy"]
    session, step = rig.shop.session("s"), disk.write.named("w")
    session.run.approve(asked(session, step, path="a", text="new").id)
    rig.advance(10)
    disk.files["a"] = "theirs"
    session.run.deny(asked(session, step, path="a", text="new").id)
    with pytest.raises(StepFailed, match="denied"):
        session.do(step, path="a", text="new")
    assert disk.writes == []


def test_a_call_with_no_undo_says_so_first_and_is_left_standing(rig):
    disk = Disk(rig)
    session, step = rig.shop.session("s"), disk.write.named("create")
    session.do(disk.write, path="a", text="new")
    request = asked(session, step, path="b", text="made")
    assert (request.no_undo, request.impact.irreversible) == ("files can't be deleted", ["create"])
    session.run.approve(request.id)
    session.do(step, path="b", text="made")
    assert "no undo or remedy for create" in session.run.preview_undo().refusal
    session.run.cancel()
    report = session.run.wait(WEEK)
    assert (report.status, report.standing) == ("partly_compensated", ["create"])
    assert [step.kind for step in report.steps] == ["compensable", "irreversible"]
    assert disk.files == {"a": "old", "b": "made"}


def test_the_steps_own_word_on_approval_holds_for_a_call_with_no_undo(rig):
    disk = Disk(rig, approval="never")
    rig.shop.session("s").do(disk.write, path="b", text="made")
    assert disk.writes == ["made"]


def test_an_approval_rule_takes_the_reading(rig):
    disk = Disk(rig)

    @disk.write.approval()
    def overwrites(before: str | None) -> bool:
        return before is not None

    session = rig.shop.session("s")
    session.do(disk.write, path="b", text="made")
    assert asked(session, disk.write, path="b", text="new").diff == "-made +new"


def test_a_read_that_fails_is_retried_and_leaves_no_doubt(rig):
    disk = Disk(rig)
    disk.on_read = [raising(OSError("cut")), raising(Unavailable(retry_after=30)), rig.world.kill]
    session = rig.shop.session("s")
    session.do(disk.write, path="a", text="new")
    assert (disk.reads, disk.writes) == (4, ["new"])
    assert rig.now > 30
    assert [types(session.run).count(kind) for kind in ("read_failed", "claimed")] == [2, 1]


@pytest.mark.parametrize(
    ("error", "reads"), [(Rejected("no"), 1), (KeyError("no"), 1), (OSError("no"), 2)]
)
def test_with_no_reading_there_is_no_call_and_nobody_is_asked(rig, error, reads):
    disk = Disk(rig, approval="always", rejects=KeyError, retry=RetryPolicy(times=1))
    disk.on_read = [raising(error)] * 5
    session = rig.shop.session("s")
    with pytest.raises(StepFailed, match=r"the read before it failed: \w+: '?no"):
        session.do(disk.write, path="a", text="new")
    assert (disk.reads, disk.writes) == (reads, [])
    assert "approval_requested" not in types(session.run)


def test_a_read_that_kills_its_pool_process_uses_up_a_try(rig):
    disk, session = Disk(rig, retry=RetryPolicy(times=0)), rig.shop.session("s")
    begun, note = session.submit(disk.write, path="a", text="new"), rig.world.engine.note("died")
    death = ReportDeath(Slot(begun.id, Operation.DO, 1), "task", note.ref)
    rig.world.engine.apply(session.run.id, death, [note])
    with pytest.raises(StepFailed, match="died"):
        begun.result()
    assert disk.writes == []


def test_a_state_that_is_too_large_to_record_stops_the_call(rig):
    disk = Disk(rig)
    disk.files["a"] = "x" * 2_000_000
    with pytest.raises(StepFailed, match="the state before"):
        rig.shop.session("s").do(disk.write, path="a", text="new")
    assert (disk.reads, disk.writes) == (1, [])


def test_a_long_diff_is_cut_and_says_so(rig):
    disk = Disk(rig, approval="always")
    diff = asked(rig.shop.session("s"), disk.write, path="a", text="x" * 30_000).diff
    assert len(diff) < 20_100
    assert diff.endswith("10,006 more characters")


def test_an_undo_is_never_given_none_for_a_reading_that_was_not_taken(rig):
    undone = []
    step = rig.shop.compensable("set")(lambda ctx: None)
    step.undo()(lambda ctx: None)
    session = rig.shop.session("s")
    session.do(step)
    later = Rig().shop.compensable("set")(lambda ctx: None)
    later.before()(lambda ctx: None)
    later.undo()(lambda ctx, before: undone.append(before))
    rig.code = lambda name: later._definition
    report = session.undo()
    assert (report.reason.code, undone) == ("invalid_record", [])
    assert "was never recorded" in report.reason.text


def test_a_worker_that_takes_no_reading_leaves_the_call_to_another(rig):
    disk, older = Disk(rig), Rig().shop.compensable("write")(lambda ctx, path, text: 1 / 0)
    older.undo()(lambda ctx: None)
    rig.code = lambda name: older._definition
    with pytest.raises(Pending, match="has no before function"):
        rig.shop.session("s").do(disk.write, path="a", text="new")


def test_the_function_may_be_async_take_a_factory_and_return_a_plain_value(rig):
    seen, moment = [], datetime.fromisoformat("2026-01-02T03:04:05+01:00")
    step = rig.shop.compensable("set")(lambda ctx: seen.append(ctx.key))

    @step.before()
    async def read(ctx: Ctx, clock: datetime = Provide(lambda: moment)) -> datetime:
        await asyncio.sleep(0)
        seen.append(ctx.key)
        return clock

    @step.undo()
    def undo(ctx: Ctx, before: datetime) -> None:
        seen.append(before)

    session = rig.shop.session("s")
    session.do(step)
    session.undo()
    assert seen == [seen[1], seen[0], moment]


def test_a_secret_state_is_stored_encrypted_and_its_diff_is_not_shown():
    shop, restored = Sagas(Celery(set_as_current=False), secret_keys=[Fernet.generate_key()]), []
    step = shop.compensable("rotate", approval="always")(lambda ctx: None)

    @step.before()
    def read(ctx: Ctx) -> Before[SecretStr]:
        return Before(SecretStr("hunter2-hunter2"), diff="-hunter2\n+x")

    @step.undo()
    def undo(ctx: Ctx, before: SecretStr) -> None:
        restored.append(before.get_secret_value())
        raise Rejected(f"no such token: {restored[0]}")

    with Harness(shop):
        session = shop.session("s")
        request = asked(session, step.named("r"))
        assert "not shown" in request.diff
        session.run.approve(request.id)
        session.do(step.named("r"))
        session.undo()
        assert restored == ["hunter2-hunter2"]
        stored = shop._backend().load(session.run.id, whole=True).stored.payloads
        assert not [text for text in stored.values() if b"hunter2" in text]


def test_wrong_declarations_are_refused():
    shop = Rig().shop
    step = shop.compensable("a")(lambda ctx, path: None)
    with pytest.raises(InvalidPlan, match=r"\.before\(\), above this one"):
        step.undo()(lambda ctx, before: None)
    with pytest.raises(InvalidPlan, match="with parentheses"):
        step.before(lambda ctx: None)
    with pytest.raises(TypeError, match="takes no options"):
        step.before(timeout=1)
    with pytest.raises(InvalidPlan, match='Did you mean "path"'):
        step.before()(lambda ctx, pth: None)

    @step.before()
    def read(ctx: Ctx) -> Before[str] | None: ...

    def undo(ctx: Ctx, before: str) -> None: ...

    with pytest.raises(InvalidPlan, match=r"before: str \| None"):
        step.undo()(undo)
    with pytest.raises(InvalidPlan, match="twice"):
        step.before()(read)
    with pytest.raises(InvalidPlan, match="changes nothing"):
        shop.readonly("b")(lambda ctx: None).before()(read)
    with pytest.raises(InvalidPlan, match="Rename the argument"):
        shop.compensable("c")(lambda ctx, before: None).before()(read)


def test_a_request_whose_reading_has_a_retired_key_does_not_hold_up_the_call():
    rig, (old, new) = Rig(), (Fernet.generate_key() for _ in range(2))
    rig.shop._vault = rig.world.engine.vault = Vault([old])
    restored = []
    step = rig.shop.compensable("rotate", approval="always")(lambda ctx: None)

    @step.before()
    def read(ctx: Ctx) -> SecretStr:
        return SecretStr("hunter2")

    @step.undo()
    def undo(ctx: Ctx, before: SecretStr) -> None:
        restored.append(before.get_secret_value())

    session = rig.shop.session("s")
    request = asked(session, step.named("r"))
    rig.world.engine.vault = Vault([new])
    session.run.approve(request.id)
    session.do(step.named("r"))
    session.undo()
    assert restored == ["hunter2"]
