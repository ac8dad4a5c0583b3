"""Parses the user's source, to find the expression that a frame is running and its value."""

import ast
import inspect
import linecache
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from sagas.authoring.placeholder import Placeholder

UNKNOWN: Any = object()
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Source:
    """The syntax tree of one file. It is empty if the file can't be read or parsed."""

    def __init__(self, text: str) -> None:
        try:
            self._tree = ast.parse(text)
        except (SyntaxError, ValueError):
            self._tree = ast.parse("")
        self.parents: dict[ast.AST, ast.AST] = {}
        self._read: set[ast.AST] = set()
        self._ends: dict[tuple[int | None, int | None], ast.expr] = {}
        self._starts: dict[int, list[ast.expr]] = defaultdict(list)
        self._codes: dict[CodeType, tuple[list[Any], dict[int, list[ast.expr]]]] = {}

    def on_line(self, frame: FrameType) -> list[ast.expr]:
        """The expressions of this frame's own function that begin on its line."""
        return self._index(frame.f_code)[1].get(frame.f_lineno, [])

    def running(self, frame: FrameType) -> ast.expr | None:
        """The call, attribute, item or `yield` that the frame is in the middle of."""
        line, last, column, end = self._index(frame.f_code)[0][frame.f_lasti // 2]
        node = self._ends.get((last, end))
        return node if node and (line, column) >= (node.lineno, node.col_offset) else None

    def around(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each child and its parent, outwards as far as the function."""
        while parent := self.parents.get(node):
            yield node, parent
            if isinstance(parent, FUNCTIONS):
                return
            node = parent

    def function_of(self, node: ast.AST) -> ast.AST:
        return [node, *(parent for _, parent in self.around(node))][-1]

    def function_at(self, frame: FrameType) -> ast.AST | None:
        """The `def` that the frame runs."""
        self._index(frame.f_code)
        for node in self.parents:
            if isinstance(node, ast.FunctionDef):
                first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
                if first == frame.f_code.co_firstlineno:
                    return node
        return None

    def _index(self, code: CodeType) -> tuple[list[Any], dict[int, list[ast.expr]]]:
        if code not in self._codes:
            top = next((t for t in self._tree.body if _span(t)[1][0] >= code.co_firstlineno), None)
            if top and top not in self._read:
                self._take(top)
            positions: list[Any] = list(code.co_positions())
            starts = defaultdict(list)
            for line, last, column, end in positions:
                if column is not None:
                    starts[last, end].append((line, column))

            lines = {line: self._starts[line] for line, *_ in positions}
            # Several functions may share a line. This one is the outermost that has its code.
            functions = {
                self.function_of(node)
                for nodes in lines.values()
                for node in nodes
                if _span(node)[0] in starts.get(_span(node)[1], ())
            }
            function = min(functions, key=_span, default=None)
            own = {
                line: [node for node in nodes if self.function_of(node) is function]
                for line, nodes in lines.items()
            }
            self._codes[code] = positions, own
        return self._codes[code]

    def _take(self, top: ast.stmt) -> None:
        for node in ast.walk(top):
            self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            if isinstance(node, ast.expr) and not isinstance(node, ast.Lambda):
                self._starts[node.lineno].append(node)
                if isinstance(node, ast.Call | ast.Attribute | ast.Subscript | ast.Yield):
                    self._ends[node.end_lineno, node.end_col_offset] = node
        self._read.add(top)


def _span(node: ast.AST) -> tuple[tuple[int, int], tuple[int, int]]:
    names = ("lineno", "col_offset", "end_lineno", "end_col_offset")
    line, column, last, end = (getattr(node, name, 0) for name in names)
    return (line, column), (last, end)


_parsed = lru_cache(maxsize=8)(Source)


def source_of(frame: FrameType) -> Source:
    linecache.checkcache(frame.f_code.co_filename)
    return _parsed("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))


def place(filename: str, line: int) -> str:
    text = linecache.getline(filename, line).strip()
    return f"In {Path(filename).name}, line {line}" + (f": {text}" if text else ".")


def peek(node: ast.AST | None, names: Mapping[str, Any]) -> Any:
    """An expression's value, or `UNKNOWN` if finding it out would run any of the user's code."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return names.get(name, UNKNOWN)
        case ast.NamedExpr(value=inner):
            return peek(inner, names)
        case ast.Tuple(items):
            return tuple(peek(item, names) for item in items)
        case ast.BinOp(left, ast.BitOr(), right):
            return peek(left, names), peek(right, names)
        case ast.Attribute(inner, name):
            owner = peek(inner, names)
            if owner is UNKNOWN or type(owner) is Placeholder:
                return UNKNOWN
            if type(owner) is ModuleType:
                return vars(owner).get(name, UNKNOWN)
            found = inspect.getattr_static(owner, name, UNKNOWN)
            slot = type(found).__name__ in ("member_descriptor", "_tuplegetter")
            return getattr(owner, name, UNKNOWN) if slot else found
        case ast.Subscript(inner, index) | ast.Call(ast.Attribute(inner, "get"), [index]):
            owner, key = peek(inner, names), peek(index, names)
            if type(owner) is dict and type(key) in (str, int):
                return owner.get(key, UNKNOWN)
            if type(owner) in (list, tuple) and type(key) is int and key < len(owner):
                return owner[key] if key >= -len(owner) else UNKNOWN
    return UNKNOWN


def root_name(node: ast.AST) -> str | None:
    """Return `a` for `a.b[0].c`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def called(node: ast.AST) -> str | None:
    """Return `b` for `b(...)` or `a.b(...)`."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return None
