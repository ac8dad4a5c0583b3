"""Which step of a plan is its wall, the point of no return.

The wall is the pivot or, in a plan with none, the first retriable step. A plan has at most one
pivot, and no retriable step before it. Steps are given as `(id, kind)`, in the plan's order.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sagas.core.enums import Kind

WALL_KINDS = (Kind.PIVOT, Kind.RETRIABLE)


class WallPlacement(NamedTuple):
    wall: str | None
    extra_pivots: list[str]
    """The pivots after the first."""
    too_early: list[str]
    """The retriable steps before the pivot."""


def would_be_wall(kind: Kind, *, after_wall: bool) -> bool:
    """Whether a step of this kind claims to be the wall, given whether an earlier step does."""
    return kind is Kind.PIVOT or (kind is Kind.RETRIABLE and not after_wall)


def place_wall(steps: Iterable[tuple[str, Kind]]) -> WallPlacement:
    """The wall, and the steps that break the rule."""
    candidates = [(step_id, kind) for step_id, kind in steps if kind in WALL_KINDS]
    ids = [step_id for step_id, _ in candidates]
    pivots = [step_id for step_id, kind in candidates if kind is Kind.PIVOT]
    if not pivots:
        return WallPlacement(ids[0] if ids else None, [], [])
    return WallPlacement(pivots[0], pivots[1:], ids[: ids.index(pivots[0])])
