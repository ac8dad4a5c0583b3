import asyncio
from datetime import timedelta
from typing import Any

import pytest
from pydantic import Field

from sagas import Catalogue, Ctx, InvalidPlan, Operation, Rejected, RetryPolicy, Sagas, Unavailable
from sagas.core.plan import Policy

KINDS = ["readonly", "compensable", "irreversible", "pivot", "retriable"]


def double(ctx: Ctx, n: int = 1) -> int:
    """Twice n."""
    return 2 * n


@pytest.mark.parametrize("kind", KINDS)
def test_each_decorator_declares_its_kind_with_the_stated_defaults(kind: str) -> None:
    step = getattr(Catalogue(), kind)("a.b")(double)
    declared, do = step._definition.declaration, step._definition.declaration.do
    assert (step.name, declared.kind, declared.approval) == ("a.b", kind, "never")
    assert (do.idempotent, do.queue, do.jitter) == (False, None, False)
    assert (do.timeout, do.settle, do.key_ttl) == (30_000, 5_000, 86_400_000)
    assert (do.retries, do.backoff, do.cap) == (10 if kind == "retriable" else 3, 1000, 300_000)
    assert (step(Ctx(), 4), step.__name__, step.__doc__) == (8, "double", "Twice n.")


def test_every_option_reaches_the_declaration() -> None:
    step = Catalogue().pivot(
        "a",
        idempotent=True,
        key_ttl=timedelta(hours=1),
        queue="pay",
        timeout=0.25,
        settle=0,
        retry=RetryPolicy(times=7, backoff=0.1, cap=timedelta(seconds=2), jitter=True),
        rate_limit="10/s",
        scope=["billing"],
        approval="always",
    )(double)
    declared = step._definition.declaration
    assert declared.do == Policy(
        idempotent=True,
        key_ttl=3_600_000,
        queue="pay",
        timeout=250,
        settle=0,
        retries=7,
        backoff=100,
        cap=2000,
        jitter=True,
    )
    assert (declared.scope, declared.approval) == (("billing",), "always")
    assert list(step._definition.tasks()) == [("a", 0.25, "10/s", False)]


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (Rejected(), "rejected"),
        (Unavailable(), "unavailable"),
        (IndexError(), "rejected"),
        (KeyError(), "unavailable"),
        (ConnectionRefusedError(), "unavailable"),
        (ConnectionResetError(), "unknown"),
        (SystemExit(), "unknown"),
    ],
)
def test_the_nearest_declared_class_decides_an_outcome(error: BaseException, outcome: str) -> None:
    declare = Catalogue().retriable(
        "a", rejects=LookupError, unavailable=[KeyError, ConnectionRefusedError]
    )
    assert declare(double)._definition.classify(Operation.DO, error) == outcome


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"idempotant": True}, "Did you mean idempotent?"),
        ({"max_retries": 5}, "Write retry=RetryPolicy(times=...) instead."),
        ({"time_limit": 5}, "Write timeout= instead."),
        ({"when_unknown": True}, "has no option 'when_unknown'"),
        ({"idempotent": 1}, "idempotent takes False or True"),
        ({"timeout": 0}, "above zero"),
        ({"timeout": float("nan")}, "above zero"),
        ({"timeout": "5"}, "seconds or a timedelta"),
        ({"settle": -1}, "zero or more"),
        ({"key_ttl": float("inf")}, "at most 100 years"),
        ({"queue": ""}, "name of a Celery queue"),
        ({"retry": 3}, "RetryPolicy(times=...)"),
        ({"rejects": ValueError()}, "exception classes"),
        ({"unavailable": [KeyboardInterrupt]}, "exception classes"),
        ({"rejects": lambda: True}, "plain functions of one exception"),
        ({"rejects": asyncio.sleep}, "plain functions of one exception"),
        ({"rejects": list[OSError]}, "plain functions of one exception"),
        ({"rejects": callable, "unavailable": [callable]}, "has callable in rejects and"),
        ({"rejects": OSError, "unavailable": OSError}, "Choose one"),
        ({"rate_limit": "10/day"}, '"10/s"'),
        ({"scope": "billing"}, "a list of names"),
        ({"approval": True}, "'never' or 'always'"),
    ],
)
def test_a_wrong_option_names_the_step_and_the_way_out(options: dict[str, Any], says: str) -> None:
    with pytest.raises(InvalidPlan, match=r'step "a\.b"') as caught:
        Catalogue().pivot("a.b", **options)
    assert says in str(caught.value)


@pytest.mark.parametrize("options", [{"times": -1}, {"times": 1.5}, {"backoff": -1}, {"cap": "1"}])
def test_a_wrong_retry_policy_is_refused(options: dict[str, Any]) -> None:
    with pytest.raises(InvalidPlan, match=next(iter(options))):
        RetryPolicy(**options)


@pytest.mark.parametrize(
    ("name", "says"),
    [
        *((name, "Use 1 to 100 letters") for name in ("", "a b", "a\n", "-a", "a" * 101, None)),
        *((f"a.{end}", f'Call it "a_{end}"') for end in ("undo", "remedy", "probe")),
        (double, r'a step needs a name.*\nWrite @catalogue.readonly\("double"\)'),
    ],
)
def test_a_wrong_name_is_refused(name: Any, says: str) -> None:
    with pytest.raises(InvalidPlan, match=says):
        Catalogue().readonly(name)


class Opaque: ...


def no_ctx(n: int) -> None: ...
def star(ctx: Ctx, *rest: int) -> None: ...
def stars(ctx: Ctx, **rest: int) -> None: ...
def positional(ctx: Ctx, n: int, /) -> None: ...
def unresolved(ctx: Ctx, n: "Missing") -> None: ...  # type: ignore[name-defined]  # noqa: F821
def opaque_argument(ctx: Ctx, n: Opaque) -> None: ...
def opaque_output(ctx: Ctx) -> Opaque: ...  # type: ignore[empty-body]
def wrong_default(ctx: Ctx, n: int = Field(default=0, gt=0)) -> None: ...
def wrong_pattern(ctx: Ctx, n: str = Field(pattern="(")) -> None: ...
def generator(ctx: Ctx) -> Any:
    yield


@pytest.mark.parametrize(
    ("function", "says"),
    [
        (no_ctx, "`ctx: Ctx` as its first parameter"),
        (no_ctx, "def no_ctx(ctx: Ctx, ...)"),
        (star, "name each one"),
        (stars, "name each one"),
        (positional, "name each one"),
        (unresolved, "top level of the module"),
        (opaque_argument, "Use a pydantic model"),
        (opaque_output, "Use a pydantic model"),
        (wrong_default, 'the default of argument "n"'),
        (wrong_pattern, 'argument "n"'),
        (generator, "Use return"),
        (Opaque, "must be a function"),
    ],
)
def test_a_wrong_function_names_the_step_and_the_way_out(function: Any, says: str) -> None:
    with pytest.raises(InvalidPlan, match='step "a"') as caught:
        Catalogue().readonly("a")(function)
    assert says in str(caught.value)


def test_arguments_are_recorded_validated_and_with_their_defaults() -> None:
    @Catalogue().readonly("a")
    def step(ctx: Ctx, n: int, tags: list[str] = Field(default_factory=list), *, m: int = 2) -> int:  # noqa: B008
        return n * m

    args = step._definition.record_args({"n": "4"})
    assert args == b'{"n":4,"tags":[],"m":2}'
    assert step._definition.bind(Operation.DO, False, args, None)(Ctx()) == 8


def test_an_included_catalogue_brings_its_steps_and_those_it_gains(shop: Sagas) -> None:
    inner, outer = Catalogue(), Catalogue()
    early = inner.compensable("early")(double)
    outer.include(inner)
    shop.include(outer)
    shop.include(inner)
    inner.readonly("late")(double)
    early.undo()(double)
    tasks = {name for name in shop._app.tasks if name.startswith("sagas.")}
    assert tasks == {"sagas.early", "sagas.early.undo", "sagas.late"}


def test_a_name_is_declared_once_even_across_catalogues(shop: Sagas) -> None:
    other = Catalogue()
    other.readonly("a")(double)
    shop.readonly("a")(double)
    with pytest.raises(InvalidPlan, match=r'"a" is declared twice, first by .*double'):
        shop.include(other)
    with pytest.raises(InvalidPlan, match="declared twice"):
        shop.pivot("a")(double)
    with pytest.raises(InvalidPlan, match="include takes a Catalogue"):
        shop.include([double])  # type: ignore[arg-type]
