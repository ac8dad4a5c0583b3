"""Random plans and declarations."""

from sagas.core.expressions import Constant, Reference
from sagas.core.plan import Declaration, PlanDocument, PlanStep, Policy
from sagas.core.validation import validate
from sagas.core.words import Kind

EARLY = [Kind.COMPENSABLE] * 5 + [Kind.IRREVERSIBLE, Kind.READONLY]
LATE = [Kind.RETRIABLE] * 3 + [Kind.COMPENSABLE, Kind.IRREVERSIBLE, Kind.READONLY]


def random_plan(rng):
    early = [rng.choice(EARLY) for _ in range(rng.choice([0, 1, 2, 2, 3, 4]))]
    wall = rng.choice([Kind.PIVOT, Kind.PIVOT, Kind.RETRIABLE, None])
    late = [wall, *(rng.choice(LATE) for _ in range(rng.randint(0, 2)))] if wall else []
    kinds = early + late or [Kind.COMPENSABLE]
    branching = rng.random() < 0.3
    steps, catalogue = [], {}
    # Each plan has its own habits, so that rare combinations of declarations are not so rare.
    odds = {flag: rng.choice([0.1, 0.5, 0.9]) for flag in ("idempotent", "probe", "when_unknown")}
    odds |= {"retries": rng.choice([[0], [0, 1, 2, 3, 3], [0, 1, 2, 3, 3]])}
    for position, kind in enumerate(kinds):
        name = f"s{position}"
        after = _after(rng, position, len(early) if wall else None, branching)
        args = {"amount": Constant(rng.choice([100, 200]))}
        if after and rng.random() < 0.4:
            args["earlier"] = Reference(rng.choice(after))
        steps.append(PlanStep(id=name, step=name, after=after, args=args))
        catalogue[name] = _declaration(rng, odds, kind)
    deadline = rng.choice([None] * 9 + [3_000, 20_000, 90_000])
    return validate(
        PlanDocument(saga="random", deadline=deadline, steps=tuple(steps), catalogue=catalogue)
    )


def _after(rng, position, wall, branching):
    if not branching:
        positions = range(position)[-1:]
    elif position == wall:
        positions = range(position)
    elif wall is not None and position > wall:
        positions = [wall, *(p for p in range(wall + 1, position) if rng.random() < 0.4)]
    else:
        positions = [p for p in range(position) if rng.random() < 0.4]
    return tuple(f"s{p}" for p in positions)


def _policy(rng, odds, **fixed):
    chosen = {
        "idempotent": rng.random() < odds["idempotent"],
        "probe": rng.random() < odds["probe"],
        "key_ttl": rng.choice([25_000, 70_000, 86_400_000, 86_400_000]),
        "queue": rng.choice([None, "other"]),
        "timeout": rng.choice([2_000, 8_000, 30_000]),
        "settle": rng.choice([0, 1_000, 5_000]),
        "retries": rng.choice([0, 1, 2, 3, 3]),
        "backoff": rng.choice([0, 1_000, 10_000, 30_000]),
        "jitter": rng.random() < 0.2,
    }
    return Policy(**chosen | fixed)


def _declaration(rng, odds, kind):
    if kind is Kind.READONLY:
        return Declaration(kind=kind, do=_policy(rng, odds, probe=False))
    undo = remedy = None
    if kind is Kind.COMPENSABLE:
        undo = _policy(
            rng,
            odds,
            takes_result=rng.random() < 0.5,
            when_unknown=rng.random() < odds["when_unknown"],
            on_failure=rng.choice(["halt", "halt", "continue"]),
        )
    if rng.random() < 0.4:
        remedy = _policy(rng, odds, takes_result=rng.random() < 0.5)
    return Declaration(
        kind=kind,
        do=_policy(rng, odds, retries=rng.choice(odds["retries"])),
        undo=undo,
        remedy=remedy,
        approval=rng.choice(["never"] * 6 + ["rule", "always"]),
        approval_expires=rng.choice([5_000, 600_000]),
    )
