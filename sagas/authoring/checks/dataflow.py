"""Follows a value through assignments and returns, to see whether it gets into the plan."""

import ast
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from sagas.authoring.checks.pitfalls import ORDERLESS
from sagas.authoring.checks.source import Source, called, root_name

_BLOCKS = (ast.If, ast.While, ast.For, ast.Match, ast.ListComp, ast.GeneratorExp)


class CodeLocation(NamedTuple):
    """The expression that a frame of the user's code was running, with its variables."""

    source: Source
    node: ast.AST | None
    filename: str
    names: Mapping[str, Any]
    plans: set[str]
    """The variables that hold the `Plan`."""


class SuspectValue(NamedTuple):
    """A value that is wrong if it gets into the plan. `stack` has the innermost frame first."""

    problem: str
    stack: list[CodeLocation]
    uses: list[ast.AST]
    steers: bool = True
    """Whether a value that is chosen by it is wrong too."""
    order: bool = False
    """Whether only the order of its items is wrong."""


class _Use(NamedTuple):
    node: ast.AST
    depth: int
    """An index into the suspect value's stack."""
    field: object = None
    """The one field or key of this expression that holds the value, if it is only one."""


def reaches_plan(suspect: SuspectValue, planning: Container[ast.AST | None]) -> bool:
    """Whether the value gets into the plan. `planning` has the calls that added a step."""
    pending, seen = [_Use(node, 0) for node in suspect.uses], set()
    while pending:
        use = pending.pop()
        if use not in seen:
            seen.add(use)
            for onward in _onward(use, suspect, planning):
                if onward is None:
                    return True
                pending.append(onward)
    return False


def _onward(
    use: _Use, suspect: SuspectValue, planning: Container[ast.AST | None]
) -> Iterator[_Use | None]:
    """Where the value goes from one statement. `None` is the plan."""
    node, depth, field = use
    location = suspect.stack[depth]
    function = location.source.function_of(node)

    def effects(part: ast.AST, field: object, *, values: bool) -> Iterator[_Use | None]:
        # A call that names the plan would add a step if its branch were taken.
        if isinstance(part, ast.Call) and (
            part in planning or any(root_name(n) in location.plans for n in (part.func, *part.args))
        ):
            yield None
        for target in _targets(part) if values else ():
            uses = loads(function, root_name(target))
            if not (
                suspect.order and any(_picked(location.source.parents[n]) == "sort" for n in uses)
            ):
                yield from (_Use(n, depth, _outermost(target) or field) for n in uses)
        if values and isinstance(part, ast.Return | ast.Lambda):
            if depth + 1 == len(suspect.stack):
                yield None
            elif caller := suspect.stack[depth + 1].node:
                yield _Use(caller, depth + 1, field)

    if node in planning and isinstance(node, ast.Call):
        yield None
    for child, parent in location.source.around(node):
        # A `next(...)` is harmless if it only numbers the steps, in `step.named(...)`.
        if called(parent) in (ORDERLESS if suspect.order else () if suspect.problem else ["named"]):
            return
        is_method = getattr(location.source.parents.get(parent), "func", None) is parent
        if field and _picked(parent) and not is_method and _picked(parent) != field:
            return
        field = _field_after(child, parent, field, location.source)
        yield from effects(parent, field, values=not (suspect.order and type(parent) is ast.For))
        if isinstance(parent, _BLOCKS):
            for inner in ast.walk(parent):
                counts = suspect.steers or (suspect.order and called(inner) in ("append", "extend"))
                yield from effects(inner, None, values=counts and type(inner) is not ast.Lambda)
        if isinstance(parent, ast.stmt):
            return


def _field_after(child: ast.AST, parent: ast.AST, field: object, source: Source) -> object:
    match parent:
        case ast.keyword(name):
            maker = called(source.parents[parent]) or ""
            return name if maker == "dict" or maker[:1].isupper() else None
        case ast.Dict(keys, values):
            key = next((k for k, value in zip(keys, values, strict=True) if value is child), None)
            return key.value if isinstance(key, ast.Constant) else None
        case ast.Call():
            return field if isinstance(child, ast.keyword) else None
        case ast.Assign() | ast.AnnAssign() | ast.Return():
            return field
    return None


def _picked(node: ast.AST) -> object:
    """Return `b` for `a.b` or `a["b"]`."""
    match node:
        case ast.Attribute(attr=name):
            return name
        case ast.Subscript(slice=ast.Constant(str(key))):
            return key
    return None


def _outermost(target: ast.expr) -> object:
    """Return `b` for `a.b.c`."""
    field = None
    while isinstance(target, ast.Attribute | ast.Subscript):
        field, target = _picked(target), target.value
    return field


def _targets(node: ast.AST) -> list[ast.expr]:
    """What this binds, or adds to."""
    targets: list[ast.expr] = []
    match node:
        case ast.Assign():
            targets = node.targets
        case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() | ast.For():
            targets = [node.target]
        case ast.Call(ast.Attribute(owner, "append" | "extend" | "add" | "update" | "insert")):
            targets = [owner]
    return [part for target in targets for part in getattr(target, "elts", [target])]


def loads(function: ast.AST, name: str | None) -> list[ast.Name]:
    return [
        node
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
    ]
