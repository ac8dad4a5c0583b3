"""A secret that one run of a family holds is masked in the errors and progress of the others."""

import pytest
from pydantic import SecretStr

from sagas import Accepted, Ctx, Plan, Rejected
from sagas.testing import Harness
from tests.secrets.test_errors import CARD, KEY, ONCE, parts_in
from tests.secrets.till import Till


@pytest.fixture
def shop():
    return Till().shop


@pytest.fixture
def harness(shop):
    with Harness(shop) as made:
        yield made


def store_of(harness):
    return harness._sandbox.world.memory


def all_that_is_kept(harness):
    stored = [store_of(harness).load(run.id, None) for run in harness.runs()]
    return repr([stored, [(run.export(), run.why()) for run in harness.runs()]])


def nested(declare, step, depth):
    """A run that holds no secret, and calls the step from `depth` children down."""

    def lowest(plan: Plan, _: int) -> None:
        plan.do(step)

    def above(plan: Plan, _: int) -> None:
        plan.child(below, 0)

    below = nested(declare, step, depth - 1) if depth else None
    return declare(f"{step.name}-{depth}")(above if depth else lowest)


@pytest.mark.parametrize("form", ["saga", "workflow"])
@pytest.mark.parametrize("holder", ["parent", "grandparent", "child", "sibling"])
def test_a_provider_quotes_a_secret_that_only_a_relative_holds(shop, harness, caplog, form, holder):
    @shop.readonly("fetch")
    def fetch(ctx: Ctx) -> SecretStr:
        return SecretStr(KEY)

    @shop.irreversible("capture", **ONCE)
    def capture(ctx: Ctx) -> None:
        raise Rejected(f"the hold on {CARD}, by {KEY}, has expired")

    declare = getattr(shop, form)
    fetching = nested(declare, fetch, 0)
    capturing = nested(declare, capture, int(holder == "grandparent"))

    def pay(plan: Plan, card: SecretStr) -> None:
        plan.child(fetching, 0) if holder in ("child", "sibling") else plan.do(fetch)
        plan.do(capture) if holder == "child" else plan.child(capturing, 0)

    report = harness.run(declare("it")(pay), SecretStr(CARD))
    assert "the hold on **********, by **********, has expired" in report.reason.text
    assert parts_in(all_that_is_kept(harness) + caplog.text) == []


def test_an_answer_to_a_child_quotes_its_parents_secret(shop, harness):
    keys = []

    @shop.irreversible("capture", approval="never", accepts=600)
    def capture(ctx: Ctx) -> Accepted[None]:
        keys.append(ctx.key)
        return Accepted()

    child = nested(shop.saga, capture, 0)

    @shop.saga("it")
    def pay(plan: Plan, card: SecretStr) -> None:
        plan.child(child, 0)

    run = pay.start(SecretStr(CARD))
    harness.advance(1)
    shop.reject(keys[0], f"{CARD} was declined")
    assert "********** was declined" in run.wait(60).reason.text
    assert parts_in(all_that_is_kept(harness)) == []


def test_a_parent_masks_its_copy_of_a_childs_reason(shop, harness):
    @shop.saga("nap")
    def nap(plan: Plan, _: int) -> None:
        plan.sleep(600)

    @shop.saga("it")
    def pay(plan: Plan, card: SecretStr) -> None:
        plan.child(nap, 0)

    run = pay.start(SecretStr(CARD), key="p")
    harness.advance(1)
    shop.find(key="p/child.nap").cancel(reason=f"{CARD} was stolen")
    assert "********** was stolen" in run.wait(60).reason.text
    assert parts_in(repr(store_of(harness).load(run.id, None))) == []


@pytest.mark.parametrize("source", ["argument", "input", "parent"])
def test_progress_is_masked_while_the_step_runs_and_after(shop, harness, source):
    seen = []

    @shop.irreversible("work", **ONCE)
    def work(ctx: Ctx, card: SecretStr | None = None) -> None:
        ctx.progress({"at": [f"paying by {CARD}"], CARD: int(CARD), "done": 492, "ok": True})
        seen.append(harness.get(ctx.run_id).summary().progress)

    child = nested(shop.saga, work, 0)

    @shop.saga("it")
    def pay(plan: Plan, card: SecretStr) -> None:
        if source == "parent":
            plan.child(child, 0)
        else:
            plan.do(work, card=card) if source == "argument" else plan.do(work)

    assert harness.run(pay, SecretStr(CARD)).status == "completed"
    mask = "**********"
    assert seen == [{"at": [f"paying by {mask}"], mask: mask, "done": 492, "ok": True}]
    assert parts_in(all_that_is_kept(harness)) == []


def test_a_run_with_no_secrets_reads_nothing_more_for_progress_or_an_error(shop, harness):
    @shop.irreversible("work", **ONCE)
    def work(ctx: Ctx) -> None:
        world.hook = reads.append
        ctx.progress("half")
        raise Rejected("no")

    reads, world = [], harness._sandbox.world
    assert harness.run(nested(shop.saga, work, 0), 0).progress == "half"
    assert not {"load", "journal", "payloads"} & {*reads[: reads.index("commit")]}


def test_a_later_step_quotes_a_secret_that_was_read_before_another(shop, harness):
    rotate = shop.irreversible("rotate", **ONCE)(lambda ctx: None)

    @rotate.before()
    def read(ctx: Ctx) -> SecretStr:
        return SecretStr(KEY)

    @shop.irreversible("capture", **ONCE)
    def capture(ctx: Ctx) -> None:
        raise Rejected(f"{KEY} is no longer valid")

    @shop.saga("it")
    def pay(plan: Plan, _: int) -> None:
        plan.do(rotate)
        plan.do(capture)

    assert "********** is no longer valid" in harness.run(pay, 0).reason.text
    assert parts_in(all_that_is_kept(harness)) == []
