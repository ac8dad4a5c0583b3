"""The changes that stand in a session, and how many can be undone without disturbing another."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sagas.core.decide.unwind import reversals
from sagas.core.effects import effect_state
from sagas.core.enums import DO, Kind
from sagas.mcp.declarations import Unmapped, map_arguments
from sagas.reports.build import ReportBuilder

# Arguments that say what to write, and not where. Two calls often share these by chance.
_CONTENT = re.compile(
    r"(?i).*(contents?|text|body|message|subject|description|observations|type|encoding)"
)
_NUMBERS_A_THING = re.compile(r"(?i).*(id|key|number|no)s?")

Thing = tuple[str, ...]
"""A name, an id or a path, split at its slashes."""


class Change(NamedTuple):
    """A call whose effect stands, or may."""

    run_id: str
    step_id: str
    position: int
    tool: str
    arguments: Any
    has_undo: bool
    things: frozenset[Thing]
    """What its undo would touch or, if it has none, what the call did."""
    scope: frozenset[str]
    in_doubt: bool = False


class UndoPlan(NamedTuple):
    undo: list[Change]
    """Newest first."""
    conflict: tuple[Change, Change] | None = None
    """The change that it stops before, and the later one which that undo would disturb."""


def standing(builder: ReportBuilder, since: int = 0) -> list[Change]:
    """Return the changes from a position on, oldest first."""
    state, found = builder.state, []
    for step_id, compensation in reversed(reversals(state, None, None)):
        if (position := state.plan.position(step_id)) < since:
            continue
        call = builder.value(state.step(step_id).given) or {}
        touched = arguments = call.get("arguments")
        if compensation and (mapping := call.get("undo", {}).get("mapping")):
            with suppress(Unmapped):
                output = builder.value(state.op(step_id, DO).output)
                touched = map_arguments(mapping, arguments, output)
        where = (state.header.run_id, step_id, position)
        things, scope = frozenset(_things(touched)), state.plan.declaration(step_id).scope
        found.append(
            Change(
                *where,
                call.get("tool", ""),
                arguments,
                bool(compensation),
                things,
                frozenset(scope),
            )
        )
    return found


def in_doubt(builder: ReportBuilder) -> Iterator[Change]:
    """Yield the calls that are unknown or unconfirmed. Nothing undoes these, so they last."""
    state, plan = builder.state, builder.state.plan
    for step_id in (node.id for node in plan.steps if plan.is_step(node.id)):
        step, declared = state.step(step_id), plan.declaration(step_id)
        doubted = not step.stands and effect_state(step) in ("unknown", "unconfirmed")
        if doubted and declared.kind is not Kind.READONLY:
            call = builder.value(step.given) or {}
            where = (state.header.run_id, step_id, plan.position(step_id))
            tool, arguments = call.get("tool", ""), call.get("arguments")
            things, scope = frozenset(_things(arguments)), frozenset(declared.scope)
            yield Change(*where, tool, arguments, False, things, scope, in_doubt=True)


def plan_undo(changes: Sequence[Change]) -> UndoPlan:
    """Go back through these changes, past those with no undo, until an undo would disturb one."""
    undo: list[Change] = []
    lasting: list[Change] = []
    for change in reversed(changes):
        if not change.has_undo:
            lasting.append(change)
        elif later := next((each for each in lasting if _overlap(change, each)), None):
            return UndoPlan(undo, (change, later))
        else:
            undo.append(change)
    return UndoPlan(undo)


def _overlap(one: Change, other: Change) -> bool:
    if one.scope and other.scope and one.scope.isdisjoint(other.scope):
        return False
    return any(_holds(a, b) or _holds(b, a) for a in one.things for b in other.things)


def _holds(outer: Thing, inner: Thing) -> bool:
    """Whether `inner` is `outer` or lies in it. A relative path may start in any folder."""
    if outer[0] and not inner[0]:
        return any(inner[at : at + len(outer)] == outer for at in range(len(inner)))
    if inner[0] and not outer[0]:
        return any(inner[: len(outer) - at] == outer[at:] for at in range(len(outer)))
    return inner[: len(outer)] == outer


def _things(value: object, name: str = "") -> Iterator[Thing]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _things(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from _things(each, name)
    elif isinstance(value, str) and value and not _CONTENT.fullmatch(name):
        # Many file systems ignore case.
        yield tuple(posixpath.normpath(value.casefold()).rstrip("/").split("/"))
    elif type(value) is int and _NUMBERS_A_THING.fullmatch(name):
        yield (str(value),)
