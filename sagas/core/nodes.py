"""What a plan is made of: sequences of steps, waits, and containers of further sequences."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from msgspec import Struct

from sagas.core.expressions import Constant, Expression


class _Node(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="node"):
    id: str


class PlanStep(_Node, frozen=True, kw_only=True, tag="step"):
    step: str
    args: dict[str, Expression] = {}


class Body(Struct, frozen=True, omit_defaults=True):
    steps: tuple["Node", ...] = ()
    result: Expression = Constant(None)


class Map(_Node, frozen=True, kw_only=True, tag="map"):
    items: Expression
    body: Body
    concurrency: int = 1


class Parallel(_Node, frozen=True, kw_only=True, tag="parallel"):
    branches: tuple[Body, ...]


class Choose(_Node, frozen=True, kw_only=True, tag="choose"):
    flag: Expression
    branches: tuple[Body, Body]
    """For true, and for false."""


class Require(_Node, frozen=True, kw_only=True, tag="require"):
    flag: Expression
    reason: str


class Sleep(_Node, frozen=True, kw_only=True, tag="sleep"):
    duration: Expression
    """Seconds, or a `timedelta` as pydantic writes it."""


class WaitFor(_Node, frozen=True, kw_only=True, tag="wait_for"):
    signal: str
    timeout: int
    on_timeout: Literal["fail", "park"] = "fail"


Container: TypeAlias = Map | Parallel | Choose
Node: TypeAlias = PlanStep | Map | Parallel | Choose | Require | Sleep | WaitFor


def bodies(node: Node) -> tuple[Body, ...]:
    if isinstance(node, Map):
        return (node.body,)
    return node.branches if isinstance(node, Parallel | Choose) else ()


def inputs(node: Node) -> tuple[Expression, ...]:
    """What must have a value when the node begins."""
    match node:
        case PlanStep():
            return tuple(node.args.values())
        case Map():
            return (node.items,)
        case Choose() | Require():
            return (node.flag,)
        case Sleep():
            return (node.duration,)
    return ()


def every(nodes: Iterable[Node]) -> Iterator[Node]:
    """Each node as it was written, with a container before what it holds."""
    for node in nodes:
        yield node
        for body in bodies(node):
            yield from every(body.steps)


def weight(nodes: Iterable[Node]) -> int:
    """How many steps and waits these may come to, apart from the items of their loops."""
    total = 0
    for node in nodes:
        inner = [weight(body.steps) for body in bodies(node)]
        total += (
            sum(inner)
            if isinstance(node, Parallel)
            else max(inner)
            if isinstance(node, Choose)
            else 0
        )
        total += not isinstance(node, Container)
    return total


def item_weight(node: Map) -> int:
    """Even an item with no step takes time and room."""
    return max(weight(node.body.steps), 1)
