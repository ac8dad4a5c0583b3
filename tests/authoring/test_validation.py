import pytest

from sagas import InvalidPlan, Kind, Refused
from sagas.core.expressions import Constant, Expression, ListOf, Reference
from sagas.core.plan import Declaration, PlanDocument, PlanStep, RunPlan
from sagas.core.validation import validate

NOTHING = Constant(None)


def step(name: str, after: str = "", kind: str = "compensable", uses: str = "") -> PlanStep:
    args: dict[str, Expression] = {"x": ListOf((Reference(uses),))} if uses else {}
    return PlanStep(id=name, step=kind, after=tuple(after), args=args)


def plan(*steps: PlanStep, result: Expression = NOTHING) -> RunPlan:
    catalogue = {kind.value: Declaration(kind=kind) for kind in Kind}
    return validate(PlanDocument(saga="s", steps=steps, catalogue=catalogue, result=result))


def test_branches_may_join_at_the_pivot_and_fork_after_it() -> None:
    joined = plan(
        step("a"),
        step("b"),
        step("p", "ab", "pivot"),
        step("c", "p", "retriable", uses="a"),
        step("d", "p", "retriable"),
    )
    assert (joined.roots, joined.wall, joined.successors["p"]) == (("a", "b"), "p", ["c", "d"])
    assert RunPlan.decode(joined.text).hash == joined.hash


def test_with_no_pivot_the_first_retriable_step_is_the_wall() -> None:
    assert plan(step("a"), step("b", "a", "retriable"), step("c", "b", "retriable")).wall == "b"
    assert plan(step("a"), step("b", "a", "irreversible")).wall is None


@pytest.mark.parametrize(
    ("steps", "says"),
    [
        ([], "has no steps"),
        ([step("a"), step("a")], 'step 2, "a", has the id of an earlier step'),
        ([step("a", kind="nowhere")], 'step 1, "a", is not in the catalogue'),
        ([step("a", "a")], "not an earlier step"),
        ([step("a", "b"), step("b", "a")], 'step 1, "a", comes after "b"'),
        ([step("a"), step("b", uses="a")], "uses the output of a, but does not come after it"),
        ([step("a", uses="a")], "uses the output of a"),
        ([step("a", uses="z")], "uses the output of z"),
        ([step("p", "", "pivot"), step("q", "p", "pivot")], '"q", is a second pivot'),
        ([step("r", "", "retriable"), step("p", "r", "pivot")], 'Move it after "p"'),
        ([step("a"), step("p", "", "pivot")], '"a", runs beside the wall'),
        ([step("p", "", "pivot"), step("a")], '"a", runs beside the wall'),
        ([step(str(n)) for n in range(10_001)], "at most 10,000 steps"),
    ],
)
def test_a_wrong_graph_is_refused(steps: list[PlanStep], says: str) -> None:
    with pytest.raises(InvalidPlan, match=says):
        plan(*steps)


def test_the_result_refers_only_to_steps_of_the_plan() -> None:
    with pytest.raises(InvalidPlan, match="the result uses the output of z"):
        plan(step("a"), result=Reference("z"))


def test_a_plan_of_a_newer_format_is_refused() -> None:
    with pytest.raises(Refused, match="has format 2"):
        RunPlan.decode(b'{"format":2,"anything":"else"}')
