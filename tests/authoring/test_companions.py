"""Undos, remedies, probes and approval rules."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Any, Literal, NewType

import pytest
from pydantic import BaseModel
from typing_extensions import TypedDict

from sagas import Catalogue, Ctx, InvalidPlan, Landed, NotLanded, Operation, RetryPolicy
from sagas.authoring.annotations import accepts
from sagas.core.plan import Policy

ARGS, RESULT = b'{"sku":"tea","qty":2}', b'{"id":"h1"}'


class Hold(BaseModel):
    id: str


class Row(TypedDict):
    id: str


def reserve(ctx: Ctx, sku: str, qty: int) -> Hold:
    return Hold(id=sku)


def declare(kind: str = "compensable", **options: Any) -> Any:
    return getattr(Catalogue(), kind)("stock", **options)(reserve)


def release(ctx: Ctx, result: Hold, qty: int) -> str:
    return f"{result.id}:{qty}"


def find(ctx: Ctx, sku: str) -> Landed[Hold] | NotLanded:
    return Landed(Hold(id=sku))


def large(qty: int) -> bool:
    return qty > 1


@pytest.mark.parametrize("operation", [Operation.UNDO, Operation.REMEDY])
def test_a_compensation_inherits_only_queue_timeout_and_settle(operation: Operation) -> None:
    step = declare(
        idempotent=True, queue="q", timeout=2, settle=1, key_ttl=9, retry=RetryPolicy(times=9),
        rejects=KeyError, rate_limit="1/s",
    )  # fmt: skip
    compensation = getattr(step, operation)()(release)
    definition = step._definition
    inherited = Policy(queue="q", timeout=2000, settle=1000, takes_result=True)
    assert definition.declaration.policy(operation) == inherited
    assert definition.classify(operation, KeyError()) == "unknown"
    assert list(definition.tasks())[-1] == (f"stock.{operation}", 2, None, False)
    assert definition.bind(operation, False, ARGS, RESULT)(Ctx()) == "h1:2"
    assert compensation(Ctx(), Hold(id="x"), 1) == "x:1"


def test_an_undo_that_is_safe_when_unknown_may_get_no_result() -> None:
    step = declare(queue="q")

    @step.undo(when_unknown=True, on_failure="continue", queue="other", idempotent=True)  # type: ignore[untyped-decorator]
    def undo(ctx: Ctx, result: Hold | None) -> bool:
        return result is None

    assert step._definition.declaration.undo == Policy(
        when_unknown=True, on_failure="continue", queue="other", idempotent=True, takes_result=True
    )
    assert step._definition.bind(Operation.UNDO, False, ARGS, None)(Ctx()) is True


def test_a_step_and_its_undo_each_take_a_probe() -> None:
    step = declare()
    assert step.probe()(find) is find
    step.undo()(release).probe()(lambda ctx: NotLanded())
    definition = step._definition
    names = [task.name for task in definition.tasks()]
    assert names == ["stock", "stock.probe", "stock.undo", "stock.undo.probe"]
    assert definition.bind(Operation.DO, True, ARGS, None)(Ctx()) == Landed(Hold(id="tea"))
    assert definition.bind(Operation.UNDO, True, ARGS, None)(Ctx()) == NotLanded()


@pytest.mark.parametrize(
    ("rule", "asks"), [(large, True), (lambda qty: qty > 2, False), (lambda: None, True)]
)
def test_a_rule_sees_the_arguments_and_silence_means_ask(rule: Any, asks: bool) -> None:
    step = declare("pivot")
    step.approval(role="finance", expires=timedelta(hours=1))(rule)
    declared = step._definition.declaration
    assert (declared.approval, declared.role, declared.approval_expires) == (
        ("rule", "finance", 3_600_000)
    )
    assert step._definition.needs_approval(ARGS) is asks


def misspelt(ctx: Ctx, qtty: int) -> None: ...
def mistyped(ctx: Ctx, result: str) -> None: ...
def wrong_answer(ctx: Ctx) -> Landed[int] | NotLanded: ...  # type: ignore[empty-body]
async def slow_rule(qty: int) -> None: ...


@pytest.mark.parametrize(
    ("attach", "says"),
    [
        (lambda: declare().undo()(misspelt), 'Did you mean "qty"?'),
        (lambda: declare().remedy()(mistyped), "will be given Hold"),
        (lambda: declare().undo()(large), "`ctx: Ctx`"),
        (lambda: declare().undo(when_unknown=True)(release), "result: Hold | None"),
        (lambda: declare().undo(on_failure="skip"), "'halt' or 'continue'"),
        (lambda: declare().undo(approval="always"), "no option 'approval'"),
        (lambda: declare().remedy(when_unknown=True), "no option 'when_unknown'"),
        (lambda: declare("pivot").undo(), "give it a remedy"),
        (lambda: declare("readonly").undo(), "Declare it compensable"),
        (lambda: declare("readonly").remedy(), "nothing to remedy"),
        (lambda: declare("readonly").probe()(find), "has no effect"),
        (lambda: declare("readonly").approval()(large), "has no effect"),
        (lambda: declare("readonly", approval="always"), "no effect to approve"),
        (lambda: declare().probe()(release), "It may take: sku, qty"),
        (lambda: declare().probe()(wrong_answer), "must return Landed[Hold] | NotLanded"),
        (lambda: declare().approval()(slow_rule), "make it a plain function"),
        (lambda: declare().approval(role=""), "a name as its role"),
        (lambda: declare().approval(expires=0), "above zero"),
        (lambda: declare(approval="never").approval()(large), "Keep one of them"),
        (lambda: declare().undo(release), "@reserve.undo(), with parentheses"),
        (lambda: declare().remedy(release), "@reserve.remedy(), with parentheses"),
        (lambda: declare().probe(find), "@reserve.probe(), with parentheses"),
        (lambda: declare().approval(large), "@reserve.approval(), with parentheses"),
    ],
)
def test_a_wrong_companion_names_the_step_and_the_way_out(attach: Any, says: str) -> None:
    with pytest.raises(InvalidPlan, match='step "stock"') as caught:
        attach()
    assert says in str(caught.value)


@pytest.mark.parametrize(
    ("name", "function"),
    [("undo", release), ("remedy", release), ("probe", find), ("approval", large)],
)
def test_each_companion_is_declared_once(name: str, function: Any) -> None:
    attach = getattr(declare(), name)
    attach()(function)
    with pytest.raises(InvalidPlan, match="declared twice"):
        attach()(function)


Sku = NewType("Sku", str)


@pytest.mark.parametrize(
    ("wanted", "given", "fits"),
    [
        (float, int, True),
        (int, float, False),
        (Hold | None, Hold, True),
        (Hold, Hold | None, False),
        (Sequence[int], list[int], True),
        (list[str], list[int], False),
        (int, Annotated[int, "unit"], True),
        (str, Sku, True),
        (str, Literal["a"], True),
        (Literal["a", "b"], Literal["a"], True),
        (Literal["a"] | int, Literal["a", 1], True),
        (Literal["a"], Literal["a", "b"], False),
        (Row, Row, True),
        (Row, Hold, False),
        (Any, Hold, True),
    ],
)
def test_a_companion_may_widen_a_type_but_not_narrow_it(
    wanted: Any, given: Any, fits: bool
) -> None:
    assert accepts(wanted, given) is fits
