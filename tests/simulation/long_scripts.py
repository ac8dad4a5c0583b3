"""Random plans, workflows and sessions with calls that are answered later, children and limits."""

from msgspec.structs import replace

from sagas.core.context import CENTURY_SECONDS
from sagas.core.enums import Kind, Operation
from sagas.core.plan import Declaration, Policy
from tests.simulation.growing import random_busy_session, random_workflow
from tests.simulation.plans import random_habits
from tests.simulation.shapes import random_plan, random_session

LONGEST_POLL = 60_000
_ALWAYS = CENTURY_SECONDS * 1000


def _plan(rng, theme):
    return random_plan(rng, random_habits(rng, theme))


def _session(rng, theme):
    return random_session(rng, random_habits(rng, theme))


def _accepting(rng, script, share):
    for name, declared in script.catalogue.items():
        changed = {
            operation.value: replace(
                policy, accepts=rng.choice([3_000, 20_000, 90_000, 1_200_000]), cap=LONGEST_POLL
            )
            for operation in Operation
            if (policy := getattr(declared, operation)) and rng.random() < share
        }
        if changed and declared.kind is not Kind.READONLY:
            answers = {Operation(each): {"type": "string"} for each in changed}
            script.catalogue[name] = replace(declared, answers=answers, **changed)
    return script


def with_answers(rng, theme, shares=(0.4, 0.9)):
    make = rng.choice([_plan] * 3 + [random_workflow] * 3 + [_session, random_busy_session])
    return _accepting(rng, make(rng, theme), rng.choice(shares))


def with_limit(rng, theme):
    script = _accepting(rng, rng.choice([_plan, random_workflow])(rng, theme), rng.choice([0, 0.3]))
    script.crowded = True
    return script


def with_children(rng, theme, depth=0):
    """Some compensable steps become children. A child's plan is short, so that it may complete."""
    nests = depth == 0 or (depth < 3 and rng.random() < 0.25)
    make, most = rng.choice([_plan, random_workflow]), 3 if depth else 5
    while True:
        script = make(rng, theme)
        names = [name for name, each in script.catalogue.items() if each.kind is Kind.COMPENSABLE]
        if len(script.steps) <= most and (names or not nests):
            break
    _accepting(rng, script, rng.choice([0, 0, 0.3]))
    for name in rng.sample(names, min(len(names), rng.choice([1, 1, 2]))) if nests else ():
        policy = Policy(idempotent=True, key_ttl=_ALWAYS, settle=0, accepts=_ALWAYS)
        policy = replace(policy, retries=rng.choice([1, 10, 10]))
        script.catalogue[name] = Declaration(
            kind=Kind.COMPENSABLE, child=name, do=replace(policy, probe=True), undo=policy
        )
        script.children[name] = with_children(rng, theme, depth + 1)
    return script
