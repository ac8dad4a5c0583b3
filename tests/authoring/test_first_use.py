"""What a new user meets first: an editor's hover, and the errors of a wrong call."""

import inspect
import re
from collections.abc import Callable
from typing import Any, get_args

import pytest

from sagas import Catalogue, Ctx, InvalidPlan, Menu, Plan, Sagas, Step, barrier
from sagas.testing import Case, Harness


def reserve(ctx: Ctx, sku: str) -> None: ...
def release(ctx: Ctx, sku: str) -> None: ...


def public_callables() -> list[Any]:
    classes = [Catalogue, Step, Plan, Menu, Harness, Case, barrier.Barrier]
    methods = [getattr(cls, name) for cls in classes for name in vars(cls) if name[0] != "_"]
    functions = [barrier.migrate, barrier.probe, barrier.prune, Step.probe]
    return [Harness, Case, barrier.Barrier, *functions, *filter(callable, methods)]


@pytest.mark.parametrize("public", public_callables(), ids=lambda public: public.__qualname__)
def test_every_parameter_and_option_is_documented(public: Any) -> None:
    doc = inspect.getdoc(public)
    assert doc
    for name, parameter in inspect.signature(public).parameters.items():
        if name != "self" and not name.startswith("_"):
            assert re.search(rf"^ +\**{name}: ", doc, re.MULTILINE), name
        if name == "options":
            for option in get_args(parameter.annotation)[0].__optional_keys__:
                assert f"`{option}`" in doc


@pytest.mark.parametrize(
    ("mistake", "says"),
    [
        (lambda step, undo: step(sku="tea"), "To call it directly, write reserve(Ctx(), ...)."),
        (lambda step, undo: undo(), 'the undo of step "stock" takes a Ctx as its first'),
        (lambda step, undo: step.probe(timeout=1), 'the probe of step "stock" takes no options'),
        (lambda step, undo: Menu({}).ask() + 1, "for +: 'menu.ask(...)' and 'int'"),
    ],
)
def test_a_type_error_names_what_the_user_wrote(mistake: Callable[..., Any], says: str) -> None:
    step = Catalogue().compensable("stock")(reserve)
    with pytest.raises(TypeError, match=re.escape(says)):
        mistake(step, step.undo()(release))


def test_an_undo_given_to_a_plan_is_named(shop: Sagas) -> None:
    undo: Any = shop.compensable("stock")(reserve).undo()(release)
    with pytest.raises(InvalidPlan, match='takes a step, not the undo of step "stock"'):
        shop.saga("s")(lambda plan, sku: plan.do(undo, sku=sku))
