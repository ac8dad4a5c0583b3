"""Where each node stands in its plan.

A node inside a loop has one *instance* for each item, with an id such as `stock.reserve[2]`. Every
instance has a position, later than all that it depends on. A loop reserves positions for the most
items that it could have, so they are worked out and never stored. Only a session's step can move:
it goes to the end if it is claimed out of turn, so that positions give the order of the claims.
"""

import copy
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from sagas.core.limits import MAX_STEPS
from sagas.core.nodes import Map, Node, bodies

Indices = tuple[int, ...]
ANY_ITEM = -1
"""In place of an index, while a loop's list is not known."""

_INSTANCE = re.compile(r"([^\[\]]+)((?:\[(?:0|[1-9][0-9]{0,3})\])*)")


class Place(NamedTuple):
    node: Node
    offset: int
    """Its position in the first item of every loop around it."""
    strides: tuple[int, ...]
    """How far apart the items of each of those loops are."""
    parent: str | None
    following: str | None


def instance(node_id: str, indices: Indices) -> str:
    if not indices:
        return node_id
    return node_id + "".join("[*]" if index == ANY_ITEM else f"[{index}]" for index in indices)


def split(step_id: str) -> tuple[str, Indices]:
    node_id, _, rest = step_id.partition("[")
    if not rest:
        return node_id, ()
    return node_id, tuple(ANY_ITEM if part == "*" else int(part) for part in rest[:-1].split("]["))


def _span(nodes: Iterable[Node]) -> int:
    return sum(
        1 + (MAX_STEPS if isinstance(node, Map) else 1) * sum(_span(b.steps) for b in bodies(node))
        for node in nodes
    )


class Layout:
    """The position, the parent and the successor of each node of a plan."""

    def __init__(self, nodes: tuple[Node, ...]) -> None:
        self.nodes = nodes
        self.places: dict[str, Place] = {}
        self.moved_from: dict[str, int] = {}
        """The first position of each step that has been moved."""
        self.end = self._place(nodes, 0, (), None)

    def extended(self, changes: Sequence[Node | str]) -> "Layout":
        """A copy with new nodes at the end, which no earlier step starts.

        An id moves that step to the end, and leaves its old position empty.
        """
        grown, nodes = copy.copy(self), list(self.nodes)
        grown.places = self.places.copy()
        for node in changes:
            if isinstance(node, str):
                node, offset, *_ = grown.places[node]
                grown.moved_from = grown.moved_from | {node.id: offset}
                del nodes[bisect_right(nodes, offset, key=grown._offset) - 1]
            nodes.append(node)
            grown.end = grown._place([node], grown.end, (), None)
        grown.nodes = tuple(nodes)
        return grown

    @property
    def start(self) -> int:
        """The first position that has a node."""
        return self._offset(self.nodes[0]) if self.nodes else 0

    def _place(
        self, nodes: Sequence[Node], offset: int, strides: tuple[int, ...], parent: str | None
    ) -> int:
        for number, node in enumerate(nodes, 1):
            following = nodes[number].id if number < len(nodes) else None
            self.places[node.id] = Place(node, offset, strides, parent, following)
            offset += 1
            if isinstance(node, Map):
                stride = _span(node.body.steps)
                self._place(node.body.steps, offset, (*strides, stride), node.id)
                offset += MAX_STEPS * stride
            else:
                for body in bodies(node):
                    offset = self._place(body.steps, offset, strides, node.id)
        return offset

    def __contains__(self, step_id: str) -> bool:
        if not _INSTANCE.fullmatch(step_id):
            return False
        node_id, indices = split(step_id)
        return node_id in self.places and len(self.places[node_id].strides) == len(indices)

    def node(self, step_id: str) -> Node:
        return (self.places.get(step_id) or self.places[step_id.partition("[")[0]]).node

    def position(self, step_id: str) -> int:
        if place := self.places.get(step_id):
            return place.offset
        node_id, indices = split(step_id)
        place = self.places[node_id]
        return place.offset + sum(map(int.__mul__, indices, place.strides))

    def within(self, node_id: str, indices: Indices) -> str:
        """The id of the node's instance that belongs to the loop items at `indices`."""
        return instance(node_id, indices[: len(self.places[node_id].strides)])

    def parent(self, step_id: str) -> str | None:
        node_id, indices = split(step_id)
        parent = self.places[node_id].parent
        return self.within(parent, indices) if parent else None

    def are_siblings(self, one: str, other: str) -> bool:
        """Whether two steps are in different items of one loop, or branches of one node."""
        branches = dict(self._branches(one))
        return any(branches.get(node, n) != n for node, n in self._branches(other))

    def _branches(self, step_id: str) -> Iterator[tuple[str, int]]:
        """Each loop or branching around a step, with the item or branch that the step is in."""
        while parent := self.parent(step_id):
            node, (own, indices) = self.node(parent), split(step_id)
            inside = [any(each.id == own for each in body.steps) for body in bodies(node)]
            yield parent, indices[-1] if isinstance(node, Map) else inside.index(True)
            step_id = parent

    def following(self, step_id: str) -> str | None:
        if place := self.places.get(step_id):
            return place.following
        node_id, indices = split(step_id)
        following = self.places[node_id].following
        return instance(following, indices) if following else None

    def last(self, position: int, begun: Callable[[str], int] = lambda _: MAX_STEPS) -> str:
        """The instance at a position or nearest before it, given how many branches have begun."""
        nodes: Sequence[Node] = self.nodes
        indices: Indices = ()
        while True:
            shift = sum(map(int.__mul__, indices, self.places[nodes[0].id].strides))
            node = nodes[bisect_right(nodes, position - shift, key=self._offset) - 1]
            step_id, inside = instance(node.id, indices), position - shift - self._offset(node) - 1
            nodes = [inner for body in bodies(node) for inner in body.steps]
            if inside < 0 or not nodes or not (count := begun(step_id)):
                return step_id
            if isinstance(node, Map):
                stride = self.places[nodes[0].id].strides[-1]
                position -= max(inside - (count * stride - 1), 0)
                indices = (*indices, min(inside // stride, count - 1))

    def _offset(self, node: Node) -> int:
        return self.places[node.id].offset
